#include "libclient/resources/process/interruption.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/memory.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/procfs.h"
#include "libclient/rank/split/first_mpi.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/process/signals.h"

/* The kernel takes poll()'s timeout as 32 bits. The rest marks a call that has been repeated. */
#define REPEATED_POLL (0x636b7074L << 32)

/* Newer processors have only their successors. */
#ifdef SYS_poll
#define OLD_POLLS SYS_poll, SYS_epoll_wait
#define OLD_WAITS SYS_select, SYS_pause, OLD_POLLS
#define HAS_OLD_POLL true
#define IS_OLD_POLL(number) ((number) == SYS_poll)
#else
#define OLD_POLLS SYS_ppoll
#define OLD_WAITS
#define HAS_OLD_POLL false
#define IS_OLD_POLL(number) false
#endif

static const long interruptible_calls[] = {SYS_clock_nanosleep,
                                           SYS_nanosleep,
                                           SYS_futex,
                                           SYS_ppoll,
                                           SYS_pselect6,
                                           SYS_epoll_pwait,
                                           SYS_rt_sigsuspend,
                                           SYS_rt_sigtimedwait,
                                           SYS_semop,
                                           SYS_semtimedop,
                                           SYS_msgrcv,
                                           SYS_msgsnd,
                                           OLD_WAITS};

/* So that a long wait ends, however often it is interrupted. */
static THREAD_LOCAL struct timespec sleep_left;
static THREAD_LOCAL uint64_t poll_deadline_ns;

/* The file holds the number, six arguments, the stack pointer and the instruction pointer. */
struct blocked_call interruption_foresee(pid_t tid)
{
    char path[64];
    char text[256];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", (int)tid);
    procfs_read(path, text, sizeof text);
    char *rest = NULL;
    struct blocked_call call = {.number = strtol(text, &rest, 10)};
    for (int i = 0; i < CALL_ARGUMENTS; i++) {
        call.arguments[i] = (long)strtoull(rest, &rest, 16);
    }
    call.stack = strtoull(rest, &rest, 16);
    call.instruction = strtoull(rest, NULL, 16);
    return call;
}

static bool is_foreseen(const ucontext_t *context, const struct blocked_call *call)
{
    /* Newer glibcs make many kinds of call at one place. A processor may lose the first argument.
     */
    for (size_t i = 1; i < CALL_ARGUMENTS; i++) {
        if (call->arguments[i] != context_call_argument(context, i)) {
            return false;
        }
    }
    return call->number >= 0 && call->stack == context_stack(context) &&
           call->instruction == context_instruction(context) &&
           context_may_be_call(context, call->number);
}

/* After SIGCONT the kernel goes on under another number. Only poll() can have such arguments too.
 */
static bool is_resumed_sleep(const ucontext_t *context, const struct blocked_call *call)
{
    return !HAS_OLD_POLL && is_foreseen(context, call) && call->number == SYS_restart_syscall &&
           (unsigned long)call->arguments[0] <= CLOCK_BOOTTIME && call->arguments[1] == 0;
}

/* -1 if there is none, or if it cannot be told. */
static long interrupted_call(const ucontext_t *context, const struct blocked_call *call)
{
    if (!context_call_was_interrupted(context)) {
        return -1;
    }
    if (is_foreseen(context, call) && call->number != SYS_restart_syscall) {
        return call->number;
    }
    /* The thread began the call after it was looked at, or has been suspended in it. */
    long guess = context_guess_call(context, interruptible_calls, COUNT_OF(interruptible_calls));
    return guess < 0 && is_resumed_sleep(context, call) ? SYS_clock_nanosleep : guess;
}

bool interruption_found_idle(const ucontext_t *context, const struct blocked_call *call)
{
    long number = interrupted_call(context, call);
    if (number < 0) {
        number = context_restarting_call(context);
    }
    /* glibc waits for locks with FUTEX_WAIT, and for conditions and semaphores with this. */
    if (number == SYS_futex) {
        return (context_call_argument(context, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    }
    return number >= 0;
}

/* MPICH has one lock for all its threads, and one that polls in a collective seldom lets it go. */
static bool waits_for_lock_of_mpi(const ucontext_t *context)
{
    return context_restarting_call(context) == SYS_futex &&
           first_mpi_library_holds((uintptr_t)context_call_argument(context, 0));
}

bool interruption_found_in_mpi_alone(const ucontext_t *context, const struct blocked_call *call)
{
    /* A rank that shares its core is nearly always met in one of these. */
    static const long polls[] = {SYS_sched_yield, SYS_epoll_pwait, OLD_POLLS};
    uintptr_t instruction = context_instruction(context);
    if (!glibc_has_code_at(instruction)) {
        return !glibc_is_like_code_at(instruction);
    }
    return interruption_found_idle(context, call) || waits_for_lock_of_mpi(context) ||
           (context_call_has_returned(context) &&
            context_guess_call(context, polls, COUNT_OF(polls)) >= 0);
}

/* The argument after the span is where the kernel puts what is left of it. */
static void shorten_sleep(ucontext_t *context, size_t span_index)
{
    long left = context_call_argument(context, span_index + 1);
    if (left == 0) {
        sleep_left = *(const struct timespec *)context_call_argument(context, span_index);
        left = (long)&sleep_left;
        context_set_call_argument(context, span_index + 1, left);
    }
    context_set_call_argument(context, span_index, left);
}

static void shorten_poll(ucontext_t *context)
{
    long argument = context_call_argument(context, 2);
    int timeout_ms = (int)argument;
    if (timeout_ms <= 0) {
        return;
    }
    if (argument - timeout_ms != REPEATED_POLL) {
        poll_deadline_ns = clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    }
    context_set_call_argument(context, 2, REPEATED_POLL + deadline_poll_ms(poll_deadline_ns));
}

/* Not inlined, so that no thread-local address is worked out before it is known to be safe. */
static __attribute__((noinline)) void shorten_wait(ucontext_t *context, long number)
{
    if (IS_OLD_POLL(number)) {
        shorten_poll(context);
    } else if (number == SYS_nanosleep) {
        shorten_sleep(context, 0);
    } else if (number == SYS_clock_nanosleep &&
               !(context_call_argument(context, 1) & TIMER_ABSTIME)) {
        shorten_sleep(context, 2);
    }
}

void interruption_undo(ucontext_t *context, const struct blocked_call *call, bool is_programs)
{
    long number = interrupted_call(context, call);
    /* A signal of the program's own that has come meanwhile is entitled to its EINTR. */
    if (number < 0 || signals_will_run_handler(context)) {
        return;
    }
    bool is_in_libc = is_programs && glibc_has_code_at(context_instruction(context));
    const long *foreseen = is_foreseen(context, call) ? call->arguments : NULL;
    if (!context_recover_arguments(context, foreseen, is_in_libc)) {
        return;
    }
    /* glibc makes no further use of the arguments. Other code might. */
    if (is_in_libc) {
        shorten_wait(context, number);
    }
    context_repeat_call(context, number);
}
