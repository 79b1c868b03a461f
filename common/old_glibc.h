/* What glibc has gained since 2.28. The build includes this in every file, where glibc is older. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#if !__GLIBC_PREREQ(2, 30)

static inline pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

static inline ssize_t getdents64(int fd, void *entries, size_t size)
{
    return syscall(SYS_getdents64, fd, entries, size);
}

/* Every caller waits in a loop, so a wall clock that is set meanwhile only moves one wake-up. */
static inline int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                         clockid_t clock, const struct timespec *deadline)
{
    const long ns_per_s = 1000000000;
    struct timespec now;
    struct timespec until;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &until);
    long ns = until.tv_nsec + deadline->tv_nsec - now.tv_nsec + ns_per_s;
    until.tv_sec += deadline->tv_sec - now.tv_sec - 1 + ns / ns_per_s;
    until.tv_nsec = ns % ns_per_s;
    return pthread_cond_timedwait(condition, mutex, &until);
}

#endif

#if !__GLIBC_PREREQ(2, 32)

/* strerror() may take locks, to translate. These tables are there until the functions are. */
static inline const char *strerrordesc_np(int number)
{
    extern const char *const old_glibc_errors[] __asm__("sys_errlist");
    extern const int old_glibc_error_count __asm__("sys_nerr");
    return number >= 0 && number < old_glibc_error_count ? old_glibc_errors[number] : NULL;
}

static inline const char *sigabbrev_np(int number)
{
    extern const char *const sys_sigabbrev[];
    return number > 0 && number < NSIG ? sys_sigabbrev[number] : NULL;
}

#endif

static inline int close_range(unsigned first, unsigned last, int flags)
{
    return (int)syscall(SYS_close_range, first, last, flags);
}

static inline void closefrom(int first)
{
    struct rlimit limit = {0};
    if (close_range((unsigned)first, ~0U, 0) < 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        for (rlim_t fd = (rlim_t)first; fd < limit.rlim_cur; fd++) {
            close((int)fd);
        }
    }
}
