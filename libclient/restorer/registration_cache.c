#include "libclient/restorer/registration_cache.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/watch/releases.h"

static const char *const without_cache[][2] = {
    {"OMPI_MCA_memory", "^patcher"},
    {"OMPI_MCA_mpi_leave_pinned", "0"},
    {"OMPI_MCA_mpi_leave_pinned_pipeline", "0"},
    {"OMPI_MCA_opal_common_ucx_opal_mem_hooks", "0"},
    {"UCX_MEM_EVENTS", "no"},
    {"UCX_MEM_MMAP_HOOK_MODE", "none"},
    {"UCX_MEM_MALLOC_HOOKS", "no"},
    {"UCX_RCACHE_ENABLE", "no"},
    {"UCX_IB_REG_METHODS", "direct"},
    {"UCX_WARN_UNUSED_ENV_VARS", "no"},
    {"FI_MR_CACHE_MAX_COUNT", "0"},
    {"FI_MR_CACHE_MONITOR", "disabled"},
};

/* Any thread may unmap memory, even as it ends, so they take turns on one thread pointer. */
static struct {
    atomic_flag busy;
    uintptr_t thread_pointer;
    bool switches_directly;
    pid_t pid;
} visit;

static SWITCHES_TLS void note_release(uintptr_t start, size_t size)
{
    /* A child has no use for the MPI, whose locks it may have inherited shut. */
    if (machine_syscall(SYS_getpid, 0, 0, 0, 0) != visit.pid) {
        return;
    }
    while (atomic_flag_test_and_set(&visit.busy)) {
        machine_syscall(SYS_sched_yield, 0, 0, 0, 0);
    }
    uintptr_t own = machine_thread_pointer();
    machine_set_thread_pointer(visit.thread_pointer, visit.switches_directly);
    releases_announce(start, size);
    machine_set_thread_pointer(own, visit.switches_directly);
    atomic_flag_clear(&visit.busy);
}

bool registration_cache_allow(struct lower_half *lower)
{
    /* UCX's own allocator would grow the heap that is the program's. */
    setenv("UCX_MEM_MALLOC_HOOKS", "no", 1);
    setenv("UCX_MEM_MALLOC_RELOC", "no", 1);
    visit.thread_pointer = lower->new_thread_pointer();
    visit.switches_directly = lower->switches_directly;
    visit.pid = getpid();
    lower->note_release = visit.thread_pointer ? note_release : NULL;
    return lower->note_release != NULL;
}

void registration_cache_forbid(void)
{
    for (size_t i = 0; i < COUNT_OF(without_cache); i++) {
        setenv(without_cache[i][0], without_cache[i][1], 1);
    }
}

/* A UCX that is loaded later must not put in its sbrk(), and so does without a cache. */
void registration_cache_settle(void)
{
    if (!dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD)) {
        setenv("UCX_MEM_EVENTS", "no", 1);
    }
}
