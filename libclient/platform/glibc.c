#include "libclient/platform/glibc.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <linux/rseq.h>
#include <pthread.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/platform/machine.h"

#define SMALLEST_RSEQ_BYTES 32U

struct glibc glibc;

/* glibc describes its structures to debuggers, as each field's bits, count and offset. */
static size_t field_offset(const char *name)
{
    const uint32_t *description = dlsym(RTLD_DEFAULT, name);
    return description && description[0] == 32 ? description[2] : 0;
}

/* The range starts as one address, and becomes the segment that holds it. */
static int widen_to_segment(struct dl_phdr_info *object, size_t size, void *pointer)
{
    (void)size;
    struct code_range *range = pointer;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && range->start - start < segment->p_memsz) {
            *range = (struct code_range){start, start + segment->p_memsz};
            return 1;
        }
    }
    return 0;
}

static struct code_range find_code_of(const void *function)
{
    struct code_range range = {(uintptr_t)function, 0};
    dl_iterate_phdr(widen_to_segment, &range);
    return range;
}

bool glibc_is_like_code_at(uintptr_t address)
{
    for (size_t i = 0; i < COUNT_OF(glibc.locking_code); i++) {
        if (address >= glibc.locking_code[i].start && address < glibc.locking_code[i].end) {
            return true;
        }
    }
    return false;
}

static const char *find_missing(void)
{
    uintptr_t self = machine_thread_pointer();
    if (self != (uintptr_t)pthread_self() || glibc.descriptor_bytes == 0 ||
        glibc.descriptor_bytes > MAX_THREAD_DESCRIPTOR_BYTES) {
        return "thread descriptors";
    }
    if (glibc.tid_offset == 0 || *glibc_tid(self) != gettid()) {
        return "thread ids";
    }
    if (glibc.cancel_state_offset == 0) {
        return "cancellation state";
    }
    if (!glibc.cached_break) {
        return "program break";
    }
    return glibc.code.end == 0 || machine_libc_identity() == 0 ? "code and pointer guard" : NULL;
}

int glibc_probe(struct error *error)
{
    const uint32_t *descriptor_bytes = dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread");
    const ptrdiff_t *rseq_offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    const unsigned *rseq_bytes = dlsym(RTLD_DEFAULT, "__rseq_size");
    glibc = (struct glibc){
        .descriptor_bytes = descriptor_bytes ? *descriptor_bytes : 0,
        .tid_offset = field_offset("_thread_db_pthread_tid"),
        .cancel_state_offset = field_offset("_thread_db_pthread_cancelhandling"),
        .cached_break = dlsym(RTLD_DEFAULT, "__curbrk"),
        .code = find_code_of(gnu_get_libc_version),
        .locking_code = {find_code_of((void *)_r_debug.r_brk),
                         find_code_of(dlsym(RTLD_DEFAULT, "malloc")), find_code_of(glibc_probe)},
    };
    if (rseq_offset && rseq_bytes && *rseq_bytes > 0) {
        glibc.rseq_offset = *rseq_offset;
        glibc.rseq_bytes = *rseq_bytes > SMALLEST_RSEQ_BYTES ? *rseq_bytes : SMALLEST_RSEQ_BYTES;
    }

    const char *missing = find_missing();
    if (missing) {
        return FAIL(error, ENOTSUP,
                    "glibc %s does not show its %s, which process images need; 2.34 and later do",
                    gnu_get_libc_version(), missing);
    }
    return 0;
}

void glibc_give_up_break(void)
{
    *glibc.cached_break = (void *)UINTPTR_MAX;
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
