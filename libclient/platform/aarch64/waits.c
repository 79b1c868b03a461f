#include "libclient/platform/aarch64/waits.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "libclient/platform/interpose.h"

struct wait {
    long number;
    long first_argument;
    uintptr_t frame;
};

static __thread __attribute__((tls_model("initial-exec"))) volatile struct wait current;

bool waits_find_first_argument(long number, uintptr_t stack, long *argument)
{
    enum {
        MOST_BYTES_OF_LIBCS_FRAMES = 512
    };
    /* A wait that was left by siglongjmp() is still noted. */
    bool is_current =
        current.number == number && current.frame - stack < MOST_BYTES_OF_LIBCS_FRAMES;
    if (is_current) {
        *argument = current.first_argument;
    }
    return is_current;
}

/* A signal's handler may wait in the middle of another wait. */
#define NOTED(name, call, first, parameters, ...)                                              \
    INTERPOSE(int, name, parameters)                                                           \
    {                                                                                          \
        struct wait outer = current;                                                           \
        current = (struct wait){(call), (long)(first), (uintptr_t)__builtin_frame_address(0)}; \
        int result = NEXT(name)(__VA_ARGS__);                                                  \
        current = outer;                                                                       \
        return result;                                                                         \
    }

/* clang-format off */
NOTED(poll, SYS_ppoll, fds, (struct pollfd *fds, nfds_t count, int ms), fds, count, ms)
NOTED(__poll_chk, SYS_ppoll, fds, (struct pollfd *fds, nfds_t count, int ms, size_t room),
      fds, count, ms, room)
NOTED(ppoll, SYS_ppoll, fds,
      (struct pollfd *fds, nfds_t count, const struct timespec *span, const sigset_t *mask),
      fds, count, span, mask)
NOTED(pause, SYS_ppoll, 0, (void))
NOTED(select, SYS_pselect6, count,
      (int count, fd_set *in, fd_set *out, fd_set *odd, struct timeval *span),
      count, in, out, odd, span)
NOTED(pselect, SYS_pselect6, count,
      (int count, fd_set *in, fd_set *out, fd_set *odd, const struct timespec *span,
       const sigset_t *mask),
      count, in, out, odd, span, mask)
NOTED(epoll_wait, SYS_epoll_pwait, fd, (int fd, struct epoll_event *events, int most, int ms),
      fd, events, most, ms)
NOTED(epoll_pwait, SYS_epoll_pwait, fd,
      (int fd, struct epoll_event *events, int most, int ms, const sigset_t *mask),
      fd, events, most, ms, mask)
NOTED(sigsuspend, SYS_rt_sigsuspend, mask, (const sigset_t *mask), mask)
NOTED(sigwaitinfo, SYS_rt_sigtimedwait, set, (const sigset_t *set, siginfo_t *info), set, info)
NOTED(sigtimedwait, SYS_rt_sigtimedwait, set,
      (const sigset_t *set, siginfo_t *info, const struct timespec *span), set, info, span)
/* clang-format on */
