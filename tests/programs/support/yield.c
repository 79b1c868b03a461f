/*
 * Preloaded into MPICH's ranks when there are more of them than processors. MPICH has no
 * setting that makes an idle rank yield, so each step of a collective would cost a whole time
 * slice.
 */
#include <dlfcn.h>
#include <sched.h>
#include <stddef.h>
#include <sys/epoll.h>

typedef unsigned progress_function(void *worker);

__attribute__((visibility("default"))) unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker)
{
    static progress_function *real_progress;
    if (real_progress == NULL) {
        /* Not RTLD_NEXT, which misses an MPI that was loaded with dlopen(). */
        void *ucp = dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD);
        real_progress = (progress_function *)dlsym(ucp, "ucp_worker_progress");
    }
    unsigned events = real_progress(worker);
    if (events == 0) {
        sched_yield();
    }
    return events;
}

/* How libfabric's TCP provider looks for work. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
__attribute__((visibility("default"))) int epoll_wait(int fd, struct epoll_event *events, int most,
                                                      int timeout_ms)
{
    int count = epoll_pwait(fd, events, most, timeout_ms, NULL);
    if (count == 0 && timeout_ms == 0) {
        sched_yield();
    }
    return count;
}
