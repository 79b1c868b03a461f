#include "libclient/resources/process/signals.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/register_state.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/process/freezer.h"
#include "libclient/resources/process/timers.h"

#define LAST_SIGNAL 64
#define HAS_RESTORER 0x04000000
#define BIT(number) (UINT64_C(1) << ((number)-1))
#define STOP_SIGNALS                                                                         \
    (BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM) | BIT(SIGUSR1) | BIT(SIGUSR2) | \
     BIT(SIGXCPU))

static struct disposition {
    signal_handler *_Atomic handler; /* the program's, behind the trampoline */
    bool wants_info;
    /* The first MPI's handler dies with it, and the action that it displaced comes back. */
    signal_handler *mpi_handler;
    struct kernel_action displaced;
    struct kernel_action saved;
} dispositions[LAST_SIGNAL + 1];

static bool is_watching;
static atomic_bool was_prompted;
static uint64_t saved_pending;

struct kernel_action signals_get_action(int number)
{
    struct kernel_action action = {0};
    machine_syscall(SYS_rt_sigaction, number, 0, (long)&action, sizeof action.mask);
    return action;
}

void signals_set_action(int number, const struct kernel_action *action)
{
    struct kernel_action own = *action;
    if (machine_signal_return) {
        own.flags |= HAS_RESTORER;
        own.restorer = machine_signal_return;
    }
    machine_syscall(SYS_rt_sigaction, number, (long)&own, 0, sizeof own.mask);
}

bool signals_is_handler(signal_handler *handler)
{
    return (uintptr_t)handler != (uintptr_t)SIG_DFL && (uintptr_t)handler != (uintptr_t)SIG_IGN;
}

struct delivery {
    int number;
    siginfo_t *info;
    void *context;
};

static void deliver(void *pointer)
{
    const struct delivery *delivery = pointer;
    dispositions[delivery->number].handler(delivery->number, delivery->info, delivery->context);
}

static void trampoline(int number, siginfo_t *info, void *context)
{
    unsigned era = register_state_era();
    if ((BIT(number) & STOP_SIGNALS) && info->si_code != SI_TIMER &&
        info->si_pid != machine_syscall(SYS_getpid, 0, 0, 0, 0)) {
        was_prompted = true;
    }
    half_call_up(deliver, &(struct delivery){number, info, context});
    register_state_adapt(context, era);
}

/* Puts the trampoline in front of a handler that was installed without it. */
static void adopt(int number, struct kernel_action *action)
{
    bool is_glibcs = number > SIGSYS && number <= SIGNAL_OF_GLIBC;
    if (!is_glibcs && signals_is_handler(action->handler) && action->handler != trampoline) {
        dispositions[number].handler = action->handler;
        dispositions[number].wants_info = action->flags & SA_SIGINFO;
        action->handler = trampoline;
        action->flags |= SA_SIGINFO;
    }
}

static void note_mpi_handler(int number, signal_handler *handler)
{
    struct disposition *disposition = &dispositions[number];
    struct kernel_action current = signals_get_action(number);
    /* It may be putting back what it found. */
    if (handler == disposition->handler || handler == disposition->displaced.handler) {
        return;
    }
    if (!disposition->mpi_handler || current.handler != disposition->mpi_handler) {
        disposition->displaced = current;
    }
    disposition->mpi_handler = handler;
}

INTERPOSE(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old))
{
    if (!is_watching || number < 1 || number > LAST_SIGNAL) {
        return NEXT(sigaction)(number, action, old);
    }
    struct disposition *disposition = &dispositions[number];
    signal_handler *old_handler = disposition->handler;
    bool old_wants_info = disposition->wants_info;

    struct sigaction wrapped;
    if (action && signals_is_handler(action->sa_sigaction) && action->sa_sigaction != trampoline) {
        if (caller_is_mpi()) {
            note_mpi_handler(number, action->sa_sigaction);
        } else {
            disposition->handler = action->sa_sigaction;
            disposition->wants_info = action->sa_flags & SA_SIGINFO;
            wrapped = *action;
            wrapped.sa_sigaction = trampoline;
            wrapped.sa_flags |= SA_SIGINFO;
            wrapped.sa_flags |= machine_signal_return ? HAS_RESTORER : 0;
            wrapped.sa_restorer = machine_signal_return;
            action = &wrapped;
        }
    }
    int result = NEXT(sigaction)(number, action, old);
    if (result == 0 && old && old->sa_sigaction == trampoline) {
        old->sa_sigaction = old_handler;
        old->sa_flags &= old_wants_info ? ~0 : ~SA_SIGINFO;
    }
    return result;
}

static sighandler_t install_simply(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags};
    struct sigaction old;
    return interposed_sigaction(number, &action, &old) < 0 ? SIG_ERR : old.sa_handler;
}

INTERPOSE(sighandler_t, signal, (int number, sighandler_t handler))
{
    return is_watching ? install_simply(number, handler, SA_RESTART)
                       : NEXT(signal)(number, handler);
}

/* What signal() means in a program compiled as strict ISO C. */
INTERPOSE(sighandler_t, __sysv_signal, (int number, sighandler_t handler))
{
    return install_simply(number, handler, SA_RESETHAND | SA_NODEFER);
}

void signals_begin_watching(void)
{
    is_watching = true;
}

bool signals_prompted_stop(void)
{
    return was_prompted;
}

static uint64_t all_pending(void)
{
    uint64_t pending = 0;
    machine_syscall(SYS_rt_sigpending, (long)&pending, sizeof pending, 0, 0);
    return pending;
}

static void note(struct scan *scan)
{
    (void)scan;
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct disposition *disposition = &dispositions[number];
        disposition->saved = signals_get_action(number);
        if (disposition->mpi_handler && disposition->saved.handler == disposition->mpi_handler) {
            disposition->saved = disposition->displaced;
        }
    }
    /* A request to stop was meant for this run, unless the program itself is holding it back. */
    bool is_held_for_ckptd = setting_text(SETTING_ON_SIGNAL) != NULL;
    uint64_t kept = ~STOP_SIGNALS | (is_held_for_ckptd ? 0 : freezer_blocked_everywhere());
    saved_pending = all_pending() & kept;
}

/* What came with a pending signal cannot be read without taking it, but a timer's can be told. */
static siginfo_t describe(int number, int code)
{
    siginfo_t info = {.si_signo = number, .si_code = code};
    if (!timers_describe_signal(&info)) {
        info.si_pid = getpid();
        info.si_uid = getuid();
    }
    return info;
}

/* Before the threads raise their pending signals, since setting an action can discard those. */
static void wake(void)
{
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct disposition *disposition = &dispositions[number];
        disposition->mpi_handler = NULL;
        adopt(number, &disposition->saved);
        signals_set_action(number, &disposition->saved);
        if (saved_pending & BIT(number)) {
            siginfo_t info = describe(number, SI_USER);
            machine_syscall(SYS_rt_sigqueueinfo, getpid(), number, (long)&info, 0);
        }
    }
}

uint64_t signals_blocked_in(const ucontext_t *context)
{
    return context->uc_sigmask.__val[0];
}

bool signals_will_run_handler(const ucontext_t *context)
{
    uint64_t due = all_pending() & ~signals_blocked_in(context) & ~BIT(SIGNAL_OF_GLIBC);
    for (int number = 1; due != 0 && number <= LAST_SIGNAL; number++) {
        if ((due & BIT(number)) && signals_is_handler(signals_get_action(number).handler)) {
            return true;
        }
    }
    return false;
}

uint64_t signals_pending_for_thread(pid_t tid)
{
    static const char label[] = "\nSigPnd:";
    char path[64];
    char status[8192];
    snprintf(path, sizeof path, "/proc/self/task/%d/status", (int)tid);
    procfs_read(path, status, sizeof status);
    const char *field = strstr(status, label);
    return field ? strtoull(field + strlen(label), NULL, 16) & ~BIT(SIGNAL_OF_GLIBC) : 0;
}

void signals_raise_in_thread(uint64_t signals)
{
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        if (signals & BIT(number)) {
            siginfo_t info = describe(number, SI_TKILL);
            machine_syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, (long)&info);
        }
    }
}

const struct resource_module signals_module = {
    .note = note,
    .wake = wake,
};
