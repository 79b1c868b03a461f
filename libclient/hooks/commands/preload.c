/*
 * libckptclient-journal.so, which the commands that a rank runs have in the layer's place. No
 * snapshot is taken while one runs, so it only adds to the journals that it finds at its start.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "libclient/hooks/hook.h"
#include "libclient/hooks/places/briefing.h"
#include "libclient/platform/io.h"
#include "libclient/platform/watch/descriptor_watch.h"
#include "libclient/platform/watch/mapping_watch.h"

bool caller_is_mpi(void)
{
    return false;
}

int descriptor_note_from(int fd, const void *caller)
{
    (void)caller;
    return fd;
}

void mapping_note_semaphore(void *start, size_t size)
{
    (void)start;
    (void)size;
}

/*
 * Tells the rank that this process lives, even once it is no descendant: see
 * resources/process/children.c. The mapping holds the lock, whatever descriptors it closes.
 */
static void sign_in(void)
{
    const char *path = setting_text(SETTING_COMMAND_LOCKS);
    AUTO_CLOSE int fd = path ? open(path, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    struct flock lock = {.l_type = F_RDLCK, .l_start = getpid(), .l_len = 1};
    /* Only a file in memory has seals. The path may have outlived its rank. */
    if (fd >= 0 && fcntl(fd, F_GET_SEALS) >= 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0) {
        (void)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
        briefing_read(fd, path);
    }
}

static __attribute__((constructor)) void load(void)
{
    int saved_errno = errno;
    sign_in();
    struct error error;
    hooks_start(&error);
    errno = saved_errno;
}

#define HOOK_MAPPING(name)                                                                       \
    INTERPOSE(void *, name,                                                                      \
              (void *address, size_t size, int protection, int flags, int fd, off_t offset))     \
    {                                                                                            \
        change_note_mapping(flags, fd, (uint64_t)offset);                                        \
        /* Not through dlsym(), which allocates: an allocator may be the caller. */              \
        return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd, \
                               offset);                                                          \
    }

HOOK_MAPPING(mmap)
HOOK_MAPPING(mmap64)
