#include "libclient/platform/thread.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (failure == 0) {
        pthread_setname_np(*thread, name);
    }
    return failure;
}

uint64_t thread_cpu_ns(void)
{
    struct timespec time = {0};
    syscall(SYS_clock_gettime, (long)CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

uint64_t process_system_ns(void)
{
    struct rusage usage = {0};
    syscall(SYS_getrusage, (long)RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_stime.tv_sec * NS_PER_S + (uint64_t)usage.ru_stime.tv_usec * 1000;
}
