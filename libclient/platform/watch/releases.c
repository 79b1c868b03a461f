#include "libclient/platform/watch/releases.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "common/memory.h"
#include "libclient/platform/direct_calls.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/watch/mapping_watch.h"

#define MAX_ERRNO 4095

static void (*notify)(uintptr_t start, size_t size);

/* Every such patch takes note before it makes the call, which the odd address then fails. */
void releases_announce(uintptr_t start, size_t size)
{
    int saved_errno = errno;
    if (size > 1) {
        munmap((void *)(start | 1), size - 1);
    }
    errno = saved_errno;
}

static long as_libc_returns(long result)
{
    if (result < 0 && result >= -MAX_ERRNO) {
        errno = (int)-result;
        return -1;
    }
    return result;
}

static int unmap(void *start, size_t size)
{
    notify((uintptr_t)start, size);
    return (int)as_libc_returns(machine_syscall(SYS_munmap, (long)start, (long)size, 0, 0));
}

static int advise(void *start, size_t size, int advice)
{
    if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE) {
        notify((uintptr_t)start, size);
    }
    return (int)as_libc_returns(machine_syscall(SYS_madvise, (long)start, (long)size, advice, 0));
}

static void *map(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_FIXED) {
        notify((uintptr_t)address, size);
    }
    return mapping_make(address, size, protection, flags, fd, offset);
}

static void *remap(void *start, size_t size, size_t new_size, int flags, void *new_start)
{
    notify((uintptr_t)start, size);
    if (flags & MREMAP_FIXED) {
        notify((uintptr_t)new_start, new_size);
    }
    /* Without a flag that asks for it, the caller has passed no last argument. */
    long place = flags & ~MREMAP_MAYMOVE ? (long)new_start : 0;
    const long arguments[] = {(long)start, (long)size, (long)new_size, flags, place, 0};
    return (void *)as_libc_returns(machine_syscall_of_six(SYS_mremap, arguments));
}

/* A segment may have been split into several mappings. */
static int notify_if_in_segment(const struct mapping *mapping, void *start)
{
    if (mapping->shared && mapping->start - mapping->offset == (uintptr_t)start) {
        notify(mapping->start, mapping->end - mapping->start);
    }
    return 0;
}

static void *attach(int id, const void *address, int flags)
{
    struct shmid_ds segment;
    if ((flags & SHM_REMAP) && shmctl(id, IPC_STAT, &segment) == 0) {
        notify((uintptr_t)address & ~(machine_page_bytes() - 1), segment.shm_segsz);
    }
    return (void *)as_libc_returns(machine_syscall(SYS_shmat, id, (long)address, flags, 0));
}

static int detach(void *start)
{
    struct error ignored;
    procfs_each_mapping(MAPPINGS_BRIEF, notify_if_in_segment, start, &ignored);
    return (int)as_libc_returns(machine_syscall(SYS_shmdt, (long)start, 0, 0, 0));
}

static int set_break(void *end)
{
    uintptr_t old_end = (uintptr_t)machine_syscall(SYS_brk, 0, 0, 0, 0);
    if (end && (uintptr_t)end < old_end) {
        notify((uintptr_t)end, old_end - (uintptr_t)end);
    }
    *glibc.cached_break = (void *)machine_syscall(SYS_brk, (long)end, 0, 0, 0);
    return (int)as_libc_returns((uintptr_t)*glibc.cached_break < (uintptr_t)end ? -ENOMEM : 0);
}

/* The first MPI may have patched this one too, and the image may hold that code. */
static void *move_break(intptr_t increment)
{
    intptr_t old_end = machine_syscall(SYS_brk, 0, 0, 0, 0);
    intptr_t end = 0;
    if (glibc_has_given_up_break() || __builtin_add_overflow(old_end, increment, &end) ||
        end <= 0) {
        return (void *)as_libc_returns(-ENOMEM);
    }
    return increment == 0 || set_break((void *)end) == 0 ? (void *)old_end : (void *)-1;
}

static struct {
    const char *name;
    const void *replacement;
    void *code;
} functions[] = {
    {"munmap", unmap, NULL},    {"madvise", advise, NULL}, {"mmap", map, NULL},
    {"mremap", remap, NULL},    {"shmdt", detach, NULL},   {"brk", set_break, NULL},
    {"sbrk", move_break, NULL}, {"shmat", attach, NULL},
};

void releases_prepare(void)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        functions[i].code = direct_calls_find(functions[i].name);
    }
}

bool releases_would_overwrite(uintptr_t instruction)
{
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        uintptr_t start = (uintptr_t)functions[i].code;
        if (instruction > start && instruction < start + MACHINE_REDIRECT_BYTES) {
            return true;
        }
    }
    return false;
}

bool releases_redirect(void (*listener)(uintptr_t start, size_t size))
{
    notify = listener;
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (!functions[i].code || !machine_redirect(functions[i].code, functions[i].replacement)) {
            return false;
        }
    }
    return true;
}
