#include "libclient/platform/watch/descriptor_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "libclient/platform/direct_calls.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/io.h"
#include "libclient/platform/watch/load_time.h"

#define MAX_CLAIMED_FD 65535

static _Atomic uint64_t identities[MAX_CLAIMED_FD + 1];

static uint64_t claimed_identity(int fd)
{
    return fd >= 0 && fd <= MAX_CLAIMED_FD ? identities[fd] : 0;
}

void descriptor_claim(int fd)
{
    if (fd >= 0 && fd <= MAX_CLAIMED_FD) {
        identities[fd] = io_identity(fd);
    }
}

bool descriptor_is_claimed(int fd)
{
    uint64_t identity = claimed_identity(fd);
    return identity != 0 && identity == io_identity(fd);
}

/* Looks first, so that the table's pages stay untouched and out of images. */
void descriptor_disclaim(int fd)
{
    if (claimed_identity(fd) != 0) {
        identities[fd] = 0;
    }
}

void descriptor_forget_claims(void)
{
    for (int fd = 0; fd <= MAX_CLAIMED_FD; fd++) {
        descriptor_disclaim(fd);
    }
}

int descriptor_note(int fd)
{
    if (caller_is_mpi()) {
        descriptor_claim(fd);
    } else {
        descriptor_disclaim(fd);
    }
    return fd;
}

int descriptor_note_from(int fd, const void *caller)
{
    if (fd >= 0 && !caller_is_mpi() && load_time_code_is_mpis(caller)) {
        descriptor_claim(fd);
        return fd;
    }
    return descriptor_note(fd);
}

static int note_pair(int result, const int fds[2], const void *caller)
{
    if (result == 0) {
        descriptor_note_from(fds[0], caller);
        descriptor_note_from(fds[1], caller);
    }
    return result;
}

/* Only the MPI's own close counts: the child of a vfork() closes everything, in this memory. */
FIND_EARLY(int, close, (int fd))
INTERPOSE(int, close, (int fd))
{
    if (caller_is_mpi()) {
        descriptor_disclaim(fd);
    }
    return next_close()(fd);
}

#define WATCH_PAIR(name, parameters, ...)                                            \
    INTERPOSE(int, name, parameters)                                                 \
    {                                                                                \
        return note_pair(NEXT(name)(__VA_ARGS__), fds, __builtin_return_address(0)); \
    }

/* clang-format off */
WATCH(memfd_create, (const char *name, unsigned flags), name, flags)
WATCH(dup, (int fd), fd)
WATCH(socket, (int domain, int type, int protocol), domain, type, protocol)
WATCH(accept, (int fd, struct sockaddr *peer, socklen_t *size), fd, peer, size)
WATCH(accept4, (int fd, struct sockaddr *peer, socklen_t *size, int flags), fd, peer, size, flags)
WATCH(eventfd, (unsigned count, int flags), count, flags)
WATCH(epoll_create, (int size), size)
WATCH(epoll_create1, (int flags), flags)
WATCH(timerfd_create, (int clock, int flags), clock, flags)
WATCH(signalfd, (int fd, const sigset_t *signals, int flags), fd, signals, flags)
WATCH(inotify_init, (void), )
WATCH(inotify_init1, (int flags), flags)
WATCH_PAIR(pipe, (int fds[2]), fds)
WATCH_PAIR(pipe2, (int fds[2], int flags), fds, flags)
WATCH_PAIR(socketpair, (int domain, int type, int protocol, int fds[2]), domain, type, protocol, fds)
/* clang-format on */
