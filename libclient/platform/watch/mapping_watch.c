#include "libclient/platform/watch/mapping_watch.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "libclient/include/lower_half.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/machine.h"

#define MAX_ERRNO 4095

typedef void *mmap_function(void *, size_t, int, int, int, off_t);

/* An allocator may map memory before anything is initialised, and from inside dlsym(). */
static mmap_function *next_mmap = mapping_make;

static __attribute__((constructor)) void find_next_mmap(void)
{
    next_mmap = (mmap_function *)dlsym(RTLD_NEXT, "mmap");
}

void (*mapping_observer)(int flags, int fd, uint64_t offset);

int (*mapping_segment_translator)(int id);

bool mapping_may_be_wiped;

void mapping_mark(uintptr_t start, size_t size)
{
    machine_syscall(SYS_madvise, (long)start, (long)size, LOWER_HALF_ADVICE, 0);
}

void *mapping_make(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    const long arguments[] = {(long)address, (long)size, protection, flags, fd, offset};
    long result = machine_syscall_of_six(SYS_mmap, arguments);
    if (result < 0 && result >= -MAX_ERRNO) {
        errno = (int)-result;
        return MAP_FAILED;
    }
    return (void *)result;
}

INTERPOSE_UNSEEN(void *, mmap,
                 (void *address, size_t size, int protection, int flags, int fd, off_t offset))
{
    void *start = next_mmap(address, size, protection, flags, fd, offset);
    if (start != MAP_FAILED && (flags & MAP_SHARED) && caller_is_mpi()) {
        mapping_mark((uintptr_t)start, size);
    }
    if (start != MAP_FAILED && mapping_observer) {
        mapping_observer(flags, fd, (uint64_t)offset);
    }
    return start;
}

INTERPOSE_UNSEEN(void *, mmap64,
                 (void *address, size_t size, int protection, int flags, int fd, off_t offset))
{
    return interposed_mmap(address, size, protection, flags, fd, offset);
}

INTERPOSE_UNSEEN(void *, shmat, (int id, const void *address, int flags))
{
    id = mapping_segment_translator ? mapping_segment_translator(id) : id;
    void *start = NEXT(shmat)(id, address, flags);
    struct shmid_ds segment;
    if (start != MAP_FAILED && caller_is_mpi() && shmctl(id, IPC_STAT, &segment) == 0) {
        mapping_mark((uintptr_t)start, segment.shm_segsz);
    }
    return start;
}

/* Open MPI has one for each file that a node's ranks share. */
void mapping_note_semaphore(void *start, size_t size)
{
    if (caller_is_mpi()) {
        mapping_mark((uintptr_t)start, size);
    }
}

static int without_mark(int advice)
{
    return advice == LOWER_HALF_ADVICE && !caller_is_mpi() ? MADV_NORMAL : advice;
}

INTERPOSE_UNSEEN(int, madvise, (void *start, size_t size, int advice))
{
    if (advice == MADV_WIPEONFORK) {
        mapping_may_be_wiped = true;
    }
    return NEXT(madvise)(start, size, without_mark(advice));
}

INTERPOSE_UNSEEN(int, posix_madvise, (void *start, size_t size, int advice))
{
    return NEXT(posix_madvise)(start, size, without_mark(advice));
}
