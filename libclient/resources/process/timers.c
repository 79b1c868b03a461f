#include "libclient/resources/process/timers.h"

#include <gnu/libc-version.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/procfs.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/process/freezer.h"

#define TIMERS_PATH "/proc/self/timers"
#define MAX_TIMERS 256
/* How the kernel names CLOCK_PROCESS_CPUTIME_ID once a timer is on it. */
#define OWN_CPU_CLOCK (-6)

struct posix_timer {
    int id;
    clockid_t clock;
    struct sigevent event;
    struct itimerspec setting;
};

struct timer_list {
    struct posix_timer items[MAX_TIMERS];
    size_t count;
};

static const int interval_timers[] = {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF};
static struct itimerval saved_intervals[COUNT_OF(interval_timers)];
static struct timer_list saved;

static char *after(char *line, const char *label)
{
    return strncmp(line, label, strlen(label)) == 0 ? line + strlen(label) : NULL;
}

/* "ID: 1", "signal: 14/VALUE", "notify: signal/tid.12" and "ClockID: 1". True after the last. */
static bool parse_line(char *line, struct posix_timer *timer)
{
    char *rest = NULL;
    if ((rest = after(line, "ID:"))) {
        *timer = (struct posix_timer){.id = (int)strtol(rest, NULL, 10)};
    } else if ((rest = after(line, "signal:"))) {
        timer->event.sigev_signo = (int)strtol(rest, &rest, 10);
        timer->event.sigev_value.sival_ptr = (void *)strtoull(rest + 1, NULL, 16);
    } else if ((rest = after(line, "notify: signal/tid."))) {
        timer->event.sigev_notify = SIGEV_THREAD_ID;
        timer->event._sigev_un._tid = (pid_t)strtol(rest, NULL, 10);
    } else if (after(line, "notify: none")) {
        timer->event.sigev_notify = SIGEV_NONE;
    } else if ((rest = after(line, "ClockID:"))) {
        timer->clock = (clockid_t)strtol(rest, NULL, 10);
        return true;
    }
    return false;
}

static int add_timer(struct posix_timer *timer, struct error *error)
{
    if (timer->event.sigev_signo > SIGSYS && timer->event.sigev_signo < SIGRTMIN) {
        return REFUSE(error, ENOTSUP,
                      "the program has a SIGEV_THREAD timer, which cannot be restored");
    }
    if (timer->clock == CLOCK_THREAD_CPUTIME_ID ||
        (timer->clock < 0 && timer->clock != OWN_CPU_CLOCK)) {
        return REFUSE(error, ENOTSUP,
                      "the program has a timer on a thread's CPU time, which cannot be restored");
    }
    if (saved.count == MAX_TIMERS) {
        return REFUSE(error, ENOTSUP, "the program has more than %d timers", MAX_TIMERS);
    }
    machine_syscall(SYS_timer_gettime, timer->id, (long)&timer->setting, 0, 0);
    /* By id, which is the order that they must be made in. */
    size_t place = saved.count++;
    for (; place > 0 && saved.items[place - 1].id > timer->id; place--) {
        saved.items[place] = saved.items[place - 1];
    }
    saved.items[place] = *timer;
    return 0;
}

static int check_there_are_none(struct error *error)
{
    for (int id = 0; id < MAX_TIMERS; id++) {
        struct itimerspec setting;
        if (machine_syscall(SYS_timer_gettime, id, (long)&setting, 0, 0) == 0) {
            return REFUSE(error, ENOTSUP,
                          "the program has a POSIX timer, and this kernel has no " TIMERS_PATH
                          " to describe it");
        }
    }
    return 0;
}

static int scan_timers(struct scan *scan)
{
    struct error *error = scan->error;
    for (size_t i = 0; i < COUNT_OF(interval_timers); i++) {
        struct itimerval *interval = &saved_intervals[i];
        getitimer(interval_timers[i], interval);
        /* A periodic one reads as zero while its signal is pending. */
        if (!timerisset(&interval->it_value)) {
            interval->it_value = interval->it_interval;
        }
    }
    saved.count = 0;
    struct line_reader reader;
    if (line_reader_open(&reader, TIMERS_PATH, error) < 0) {
        return check_there_are_none(error);
    }
    int result = 0;
    struct posix_timer timer = {0};
    char *line = NULL;
    while (result == 0 && (line = line_reader_next(&reader))) {
        result = parse_line(line, &timer) ? add_timer(&timer, error) : 0;
    }
    int closed = line_reader_close(&reader, error);
    return result < 0 ? result : closed;
}

/* The kernel counts ids up from zero, so those in between are made and thrown away. */
static int recreate(struct posix_timer timer, struct error *error)
{
    if (timer.event.sigev_notify == SIGEV_THREAD_ID) {
        timer.event._sigev_un._tid = freezer_new_tid(timer.event._sigev_un._tid);
        if (timer.event._sigev_un._tid == 0) {
            timer.event.sigev_notify = SIGEV_NONE; /* its thread had ended */
        }
    }
    int id = -1;
    long result = 0;
    while (result == 0 && id < timer.id) {
        if (id >= 0) {
            machine_syscall(SYS_timer_delete, id, 0, 0, 0);
        }
        result = machine_syscall(SYS_timer_create, timer.clock, (long)&timer.event, (long)&id, 0);
    }
    if (id != timer.id) {
        errno = result < 0 ? (int)-result : EBUSY;
        return error_from_errno(error, "cannot make the program's timer %d again", timer.id);
    }
    machine_syscall(SYS_timer_settime, id, 0, (long)&timer.setting, 0);
    return 0;
}

/* After the threads, since a timer may be aimed at one. */
static int resume(struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(interval_timers); i++) {
        setitimer(interval_timers[i], &saved_intervals[i], NULL);
    }
    int result = 0;
    for (size_t i = 0; i < saved.count && result == 0; i++) {
        result = recreate(saved.items[i], error);
    }
    return result;
}

bool timers_describe_signal(siginfo_t *info)
{
    for (const struct posix_timer *timer = saved.items; timer < saved.items + saved.count;
         timer++) {
        if (timer->event.sigev_notify != SIGEV_NONE && timer->event.sigev_signo == info->si_signo) {
            info->si_code = SI_TIMER;
            info->si_timerid = timer->id;
            info->si_value = timer->event.sigev_value;
            return true;
        }
    }
    return false;
}

/* glibc's handle is the id, or points to a record that has it. */
static int kernel_id_of(timer_t timer)
{
    intptr_t handle = (intptr_t)timer;
    if (handle < 0) { /* of SIGEV_THREAD */
        return *(const int *)((uintptr_t)handle << 1);
    }
    bool is_record = handle > UINT16_MAX && strverscmp(gnu_get_libc_version(), "2.33") < 0;
    return is_record ? ((const int *)timer)[1] : (int)handle;
}

clockid_t timers_clock_of(timer_t timer)
{
    struct error ignored;
    struct line_reader reader;
    if (!half_restarted || line_reader_open(&reader, TIMERS_PATH, &ignored) < 0) {
        return CLOCK_REALTIME;
    }
    clockid_t clock = CLOCK_REALTIME;
    struct posix_timer listed = {0};
    for (char *line = line_reader_next(&reader); line; line = line_reader_next(&reader)) {
        if (parse_line(line, &listed) && listed.id == kernel_id_of(timer)) {
            clock = listed.clock == OWN_CPU_CLOCK ? CLOCK_PROCESS_CPUTIME_ID : listed.clock;
        }
    }
    line_reader_close(&reader, &ignored);
    return clock;
}

const struct resource_module timers_module = {
    .scan = scan_timers,
    .resume = resume,
};
