#include "libclient/platform/glibc.h"

#include <linux/rseq.h>

#include "common/memory.h"
#include "libclient/platform/machine.h"

struct glibc glibc;

bool glibc_is_like_code_at(uintptr_t address)
{
    for (size_t i = 0; i < COUNT_OF(glibc.locking_code); i++) {
        if (address >= glibc.locking_code[i].start && address < glibc.locking_code[i].end) {
            return true;
        }
    }
    return false;
}

static void *fail_to_grow(ptrdiff_t bytes)
{
    (void)bytes;
    return NULL;
}

/* An older sbrk() may ask the kernel each time, whatever it has cached. */
void glibc_give_up_break(void)
{
    if (glibc.grow_heap) {
        *glibc.grow_heap = fail_to_grow;
    }
    *glibc.cached_break = (void *)UINTPTR_MAX;
}

bool glibc_has_given_up_break(void)
{
    return *glibc.cached_break == (void *)UINTPTR_MAX;
}

static long call_rseq(int flags)
{
    long area = (long)machine_thread_pointer() + glibc.rseq_offset;
    return machine_syscall(SYS_rseq, area, glibc.rseq_bytes, flags, MACHINE_RSEQ_SIGNATURE);
}

void glibc_register_rseq(void)
{
    if (glibc.rseq_bytes > 0 && call_rseq(0) < 0) {
        /* Or sched_getcpu() would go on giving the last processor of the old node. */
        struct rseq *area =
            (struct rseq *)(machine_thread_pointer() + (uintptr_t)glibc.rseq_offset);
        area->cpu_id = (uint32_t)RSEQ_CPU_ID_REGISTRATION_FAILED;
    }
}

void glibc_unregister_rseq(void)
{
    if (glibc.rseq_bytes > 0) {
        call_rseq(RSEQ_FLAG_UNREGISTER);
    }
}
