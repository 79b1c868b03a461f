#include "libclient/resources/process/freezer.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "common/clock.h"
#include "libclient/hooks/changes.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/register_state.h"
#include "libclient/platform/watch/releases.h"
#include "libclient/rank/gate/abandon.h"
#include "libclient/rank/gate/gate_control.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/process/affinity.h"
#include "libclient/resources/process/clocks.h"
#include "libclient/resources/process/cpu_time.h"
#include "libclient/resources/process/identity.h"
#include "libclient/resources/process/interruption.h"
#include "libclient/resources/process/signals.h"

/* Each attempt waits twice as long as the last, which comes to about 13 s in all. */
#define FIRST_TIMEOUT_NS (50 * NS_PER_MS)
#define ATTEMPTS 8
#define RETRY_NS (200 * NS_PER_US)
#define WATCH_PERIOD_NS (100 * NS_PER_MS)
/* An agent that is not stuck has ended the pause by itself before this. */
#define OVERDUE_NS (500 * NS_PER_MS)
#define STAT_THREAD_COUNT 20

/* What the kernel knows of a thread. It lies on that thread's stack. */
struct thread_record {
    ucontext_t context;
    uintptr_t thread_pointer;
    pid_t tid;
    pid_t new_tid;
    bool is_main;
    long robust_list;
    size_t robust_list_size;
    char name[16];
    uint64_t blocked_signals;
    uint64_t pending_signals;
    cpu_set_t processors;
};

enum slot_state {
    SLOT_RUNNING,
    SLOT_ASKED,
    SLOT_FROZEN,
    SLOT_GONE,
};

struct slot {
    pid_t tid;
    _Atomic enum slot_state state;
    _Atomic pid_t request; /* the thread's id, until it takes the request up or that is withdrawn */
    struct blocked_call call;
    struct thread_record *record; /* NULL for a thread of the MPI's, which is not restored */
};

enum watch {
    WATCH_OFF,
    WATCH_ON,
    WATCH_LOOKING,
    WATCH_HAS_THAWED,
};

/* Static, since a signal can arrive long after its request was withdrawn. */
static struct {
    struct slot slots[MAX_THREADS];
    size_t count;
    bool takes_busy_mpi;
    _Atomic enum watch watch;
    _Atomic uint64_t deadline_ns;
    pid_t holder;
    struct kernel_action glibc_action;
    /* Futexes. */
    atomic_uint answers;
    atomic_uint thaws;
    atomic_uint unborn;
} freezer;

static void wait_for_change(atomic_uint *word, unsigned value, const struct timespec *timeout)
{
    machine_syscall(SYS_futex, (long)word, FUTEX_WAIT_PRIVATE, value, (long)timeout);
}

static void announce_change(atomic_uint *word)
{
    machine_syscall(SYS_futex, (long)word, FUTEX_WAKE_PRIVATE, INT_MAX, 0);
}

static pid_t own_tid(void)
{
    return (pid_t)machine_syscall(SYS_gettid, 0, 0, 0, 0);
}

static void describe_thread(struct thread_record *record)
{
    record->thread_pointer = machine_thread_pointer();
    record->tid = own_tid();
    record->new_tid = 0;
    record->is_main = record->tid == getpid();
    machine_syscall(SYS_get_robust_list, 0, (long)&record->robust_list,
                    (long)&record->robust_list_size, 0);
    machine_syscall(SYS_prctl, PR_GET_NAME, (long)record->name, 0, 0);
    affinity_read(&record->processors);
    cpu_time_note_thread();
}

/* The registers, the signal mask and the alternate stack come back as the handler returns. */
static void revive_thread(struct thread_record *record)
{
    identity_revive();
    glibc_register_rseq();
    clocks_revive_thread();
    cpu_time_revive_thread();
    affinity_revive_thread(&record->processors);
    machine_syscall(SYS_set_robust_list, record->robust_list, (long)record->robust_list_size, 0, 0);
    machine_syscall(SYS_prctl, PR_SET_NAME, (long)record->name, 0, 0);
    signals_raise_in_thread(record->pending_signals);
    freezer.unborn--;
    announce_change(&freezer.unborn);
}

static void answer(struct slot *slot, enum slot_state state)
{
    slot->state = state;
    freezer.answers++;
    announce_change(&freezer.answers);
}

static void wait_for_thaw(unsigned thaws)
{
    while (freezer.thaws == thaws) {
        wait_for_change(&freezer.thaws, thaws, NULL);
    }
}

/* The main thread's way to wait. Twice in a row, since a lock may change hands at the first look.
 */
static __attribute__((noinline)) void wait_and_watch(unsigned thaws)
{
    unsigned looks_stuck = 0;
    while (freezer.thaws == thaws) {
        wait_for_change(&freezer.thaws, thaws, &(struct timespec){0, WATCH_PERIOD_NS});
        enum watch expected = WATCH_ON;
        if (freezer.thaws != thaws ||
            !atomic_compare_exchange_strong(&freezer.watch, &expected, WATCH_LOOKING)) {
            continue;
        }
        looks_stuck =
            interruption_foresee(freezer.holder).number == SYS_futex ? looks_stuck + 1 : 0;
        bool is_overdue = clock_now_ns() >= deadline_after(freezer.deadline_ns, OVERDUE_NS);
        if (is_overdue) {
            gate_cut_lease();
        }
        bool gives_up = looks_stuck == 2 || is_overdue;
        if (gives_up) {
            freezer.thaws++;
            announce_change(&freezer.thaws);
        }
        freezer.watch = gives_up ? WATCH_HAS_THAWED : WATCH_ON;
    }
}

/* Returns whether the process is a restored one by now. */
static __attribute__((noinline)) bool freeze_program_thread(struct slot *slot,
                                                            const ucontext_t *interrupted)
{
    int saved_errno = errno;
    unsigned thaws = freezer.thaws;
    struct thread_record record = {.blocked_signals = signals_blocked_in(interrupted)};
    describe_thread(&record);
    slot->record = &record;
    getcontext(&record.context);
    bool is_restored = *(volatile pid_t *)&record.new_tid != 0;
    if (is_restored) {
        revive_thread(&record);
    } else {
        answer(slot, SLOT_FROZEN);
    }
    (record.is_main ? wait_and_watch : wait_for_thaw)(thaws);
    errno = saved_errno;
    /* NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): a thaw empties the slots. */
    return is_restored;
}

/* It is dropped at a restart, so it must not be holding one of libc's locks. */
static void freeze_mpi_thread(struct slot *slot, const ucontext_t *context)
{
    unsigned thaws = freezer.thaws;
    bool is_safe = interruption_found_idle(context, &slot->call) ||
                   (freezer.takes_busy_mpi && !glibc_has_code_at(context_instruction(context)));
    answer(slot, is_safe ? SLOT_FROZEN : SLOT_RUNNING);
    if (is_safe) {
        wait_for_thaw(thaws);
    }
}

/*
 * A thread inside the MPI is saved only in a collective that has been abandoned. Returns that call
 * in a restored process, where its MPI is dead. Not inlined, so that no thread-local data is
 * touched before it is known to be this half's.
 */
static __attribute__((noinline)) struct abandonable_call *
freeze_upper_thread(struct slot *slot, const ucontext_t *context)
{
    if (identity_is_mpis()) {
        freeze_mpi_thread(slot, context);
        return NULL;
    }
    struct abandonable_call *call = abandon_call_under_way();
    bool is_safe =
        call ? half_thread.inside_mpi && interruption_found_in_mpi_alone(context, &slot->call)
             : !half_thread.inside_mpi;
    uintptr_t instruction = context_instruction(context);
    if (!is_safe || clocks_are_being_read(instruction) || releases_would_overwrite(instruction)) {
        answer(slot, SLOT_RUNNING);
        return NULL;
    }
    if (!freeze_program_thread(slot, context)) {
        return NULL;
    }
    half_thread.inside_mpi = false;
    return call;
}

/* The same for one of the program's that is in the lower half. An image has it in the upper. */
static SWITCHES_TLS struct abandonable_call *
freeze_descended_thread(struct slot *slot, const ucontext_t *context, uintptr_t upper)
{
    uintptr_t lower = machine_thread_pointer();
    machine_set_thread_pointer(upper, half_lower()->switches_directly);
    struct abandonable_call *call = freeze_upper_thread(slot, context);
    if (!call) {
        machine_set_thread_pointer(lower, half_lower()->switches_directly);
    }
    return call;
}

static long send_request(pid_t tid, int slot_index)
{
    siginfo_t info = {.si_signo = SIGNAL_OF_GLIBC, .si_code = SI_QUEUE};
    info.si_value.sival_int = slot_index;
    pid_t pid = (pid_t)machine_syscall(SYS_getpid, 0, 0, 0, 0);
    return machine_syscall(SYS_rt_tgsigqueueinfo, pid, tid, SIGNAL_OF_GLIBC, (long)&info);
}

static void repeat_request(int slot_index)
{
    send_request(own_tid(), slot_index);
}

/* A thread that is changing a file finishes that first. Not inlined, like freeze_upper_thread(). */
static __attribute__((noinline)) bool puts_off(const struct slot *slot)
{
    return changes_defer(repeat_request, (int)(slot - freezer.slots));
}

static SWITCHES_TLS void on_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_QUEUE) {
        if (signals_is_handler(freezer.glibc_action.handler)) {
            freezer.glibc_action.handler(number, info, context);
        }
        return;
    }
    struct slot *slot = &freezer.slots[(unsigned)info->si_value.sival_int % MAX_THREADS];
    uintptr_t upper = half_upper_thread_pointer();
    bool is_upper = upper == machine_thread_pointer();
    pid_t tid = own_tid();
    bool is_put_off = is_upper && slot->request == tid && puts_off(slot);
    bool is_asked = !is_put_off && atomic_compare_exchange_strong(&slot->request, &tid, 0);
    struct blocked_call call = slot->call;
    unsigned era = register_state_era();
    struct abandonable_call *abandoned = NULL;
    if (is_asked && is_upper) {
        abandoned = freeze_upper_thread(slot, context);
    } else if (is_asked && !upper) {
        freeze_mpi_thread(slot, context);
    } else if (is_asked) {
        abandoned = freeze_descended_thread(slot, context, upper);
    }
    if (abandoned) {
        context_divert(context, abandon_return_to_entry, abandoned);
    } else {
        interruption_undo(context, &call, is_upper);
    }
    register_state_adapt(context, era);
}

/* glibc has installed its handler by now, since the caller is a second thread. */
static void install_handler(void)
{
    struct kernel_action action = signals_get_action(SIGNAL_OF_GLIBC);
    if (action.handler != on_signal) {
        freezer.glibc_action = action;
        action.handler = on_signal;
        action.flags = (action.flags | SA_SIGINFO | SA_RESTART) & ~(unsigned long)SA_ONSTACK;
        action.mask = UINT64_MAX;
        signals_set_action(SIGNAL_OF_GLIBC, &action);
    }
}

static void ask(struct slot *slot)
{
    slot->call = interruption_foresee(slot->tid);
    slot->state = SLOT_ASKED;
    slot->request = slot->tid;
    if (send_request(slot->tid, (int)(slot - freezer.slots)) == -EAGAIN &&
        atomic_exchange(&slot->request, 0) != 0) {
        slot->state = SLOT_RUNNING;
    }
}

static int add_thread(int tid, void *error)
{
    for (size_t i = 0; i < freezer.count; i++) {
        if (freezer.slots[i].tid == tid && freezer.slots[i].state != SLOT_GONE) {
            return 0;
        }
    }
    if (freezer.count == MAX_THREADS) {
        return REFUSE(error, ENOTSUP, "the process has more than %d threads", MAX_THREADS);
    }
    struct slot *slot = &freezer.slots[freezer.count++];
    slot->tid = tid;
    slot->record = NULL;
    slot->state = tid == own_tid() ? SLOT_FROZEN : SLOT_RUNNING;
    return 0;
}

/* Returns how many threads are frozen, and gives one that is not. */
static size_t ask_all(pid_t *straggler)
{
    size_t frozen = 0;
    *straggler = 0;
    for (struct slot *slot = freezer.slots; slot < freezer.slots + freezer.count; slot++) {
        if (slot->state == SLOT_RUNNING) {
            ask(slot);
        }
        if (slot->state == SLOT_ASKED &&
            machine_syscall(SYS_tgkill, getpid(), slot->tid, 0, 0) == -ESRCH) {
            slot->request = 0;
            slot->state = SLOT_GONE;
        }
        enum slot_state state = slot->state;
        frozen += state == SLOT_FROZEN;
        *straggler = state == SLOT_FROZEN || state == SLOT_GONE ? *straggler : slot->tid;
    }
    return frozen;
}

/* Returns 1 if all are frozen, 0 if one is not in time, or an error. */
static int attempt_freeze(uint64_t deadline_ns, pid_t *straggler, struct error *error)
{
    freezer.count = 0;
    do {
        unsigned answers = freezer.answers;
        size_t frozen = ask_all(straggler);
        if (*straggler != 0) {
            wait_for_change(&freezer.answers, answers, &(struct timespec){0, RETRY_NS});
            continue;
        }
        /* Counted apart, because a listing can miss a thread while others come and go. */
        if (frozen > 0 && frozen == procfs_stat().fields[STAT_THREAD_COUNT]) {
            return !identity_is_unsettled();
        }
        int result = procfs_each_number("/proc/self/task", add_thread, error, error);
        if (result < 0) {
            return result;
        }
    } while (clock_now_ns() < deadline_ns);
    return 0;
}

static int blame(pid_t tid, struct error *error)
{
    char path[64];
    char name[32];
    snprintf(path, sizeof path, "/proc/self/task/%d/comm", (int)tid);
    procfs_read(path, name, sizeof name);
    return FAIL(error, ETIMEDOUT, "thread %d (%.*s) does not stop for an image", (int)tid,
                (int)strcspn(name, "\n"), name);
}

/* A thread of the MPI's may be waiting for a lock that a frozen one holds, hence the attempts. */
int freezer_freeze(struct error *error)
{
    install_handler();
    pid_t straggler = 0;
    for (int attempt = 0;
         attempt < ATTEMPTS && (attempt == 0 || clock_now_ns() < freezer.deadline_ns); attempt++) {
        freezer.takes_busy_mpi = attempt > 1;
        int result =
            attempt_freeze(clock_now_ns() + (FIRST_TIMEOUT_NS << attempt), &straggler, error);
        if (result > 0) {
            return 0;
        }
        freezer_thaw();
        if (result < 0) {
            return result;
        }
        usleep(1000U << attempt);
    }
    return blame(straggler, error);
}

void freezer_set_deadline(uint64_t deadline_ns)
{
    freezer.deadline_ns = deadline_ns;
}

uint64_t freezer_deadline_ns(void)
{
    return freezer.deadline_ns;
}

void freezer_watch_holder(void)
{
    freezer.holder = own_tid();
    freezer.watch = WATCH_ON;
}

bool freezer_stop_watching(void)
{
    enum watch seen = WATCH_ON;
    while (!atomic_compare_exchange_strong(&freezer.watch, &seen, WATCH_OFF) &&
           seen == WATCH_LOOKING) {
        seen = WATCH_ON;
        sched_yield();
    }
    return seen != WATCH_HAS_THAWED;
}

bool freezer_is_holding(void)
{
    while (freezer.watch == WATCH_LOOKING) {
        sched_yield();
    }
    return freezer.watch != WATCH_HAS_THAWED;
}

void freezer_thaw(void)
{
    freezer_stop_watching();
    freezer.watch = WATCH_OFF;
    for (struct slot *slot = freezer.slots; slot < freezer.slots + freezer.count; slot++) {
        bool is_withdrawn = atomic_exchange(&slot->request, 0) != 0;
        while (!is_withdrawn && slot->state == SLOT_ASKED) {
            sched_yield();
        }
    }
    freezer.count = 0;
    freezer.thaws++;
    announce_change(&freezer.thaws);
}

#define FOR_EACH_RECORD(record)                                                              \
    for (struct slot *slot_ = freezer.slots; slot_ < freezer.slots + freezer.count; slot_++) \
        for (struct thread_record *record = slot_->record; record; record = NULL)

static void set_own_record(struct thread_record *record)
{
    pid_t tid = own_tid();
    for (size_t i = 0; i < freezer.count; i++) {
        if (freezer.slots[i].tid == tid) {
            freezer.slots[i].record = record;
        }
    }
}

/* Only now, since threads that froze later may have signalled those that froze first. */
static void note_pending_signals(void)
{
    FOR_EACH_RECORD (record) {
        record->pending_signals = signals_pending_for_thread(record->tid);
    }
}

bool freezer_run_resumable(void (*take_image)(void *), void *argument)
{
    static struct thread_record record;
    record.blocked_signals = UINT64_MAX;
    describe_thread(&record);
    set_own_record(&record);
    note_pending_signals();
    getcontext(&record.context);
    if (record.new_tid == 0) {
        take_image(argument);
        return false;
    }
    revive_thread(&record);
    for (unsigned unborn = freezer.unborn; unborn > 0; unborn = freezer.unborn) {
        wait_for_change(&freezer.unborn, unborn, NULL);
    }
    return true;
}

uint64_t freezer_blocked_everywhere(void)
{
    uint64_t blocked = UINT64_MAX;
    FOR_EACH_RECORD (record) {
        blocked &= record->blocked_signals;
    }
    return blocked;
}

void freezer_add_processors(cpu_set_t *processors)
{
    FOR_EACH_RECORD (record) {
        CPU_OR(processors, processors, &record->processors);
    }
}

pid_t freezer_new_tid(pid_t old_tid)
{
    FOR_EACH_RECORD (record) {
        if (record->tid == old_tid) {
            return record->new_tid;
        }
    }
    return 0;
}

static struct thread_record *main_record(void)
{
    FOR_EACH_RECORD (record) {
        if (record->is_main) {
            return record;
        }
    }
    abort();
}

uintptr_t freezer_main_thread_pointer(void)
{
    return main_record()->thread_pointer;
}

static int resume(void *pointer)
{
    struct thread_record *record = pointer;
    record->new_tid = own_tid();
    return setcontext(&record->context);
}

/* A new thread starts on its old stack, below all that is in use there. */
static void start_thread(struct thread_record *record)
{
    enum {
        CLEARANCE_BYTES = 256,
        FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
                CLONE_SETTLS
    };
    uintptr_t stack = (context_stack(&record->context) - CLEARANCE_BYTES) & ~(uintptr_t)15;
    if (clone(resume, (void *)stack, FLAGS, record, NULL, record->thread_pointer, NULL) < 0) {
        static const char complaint[] = "ckptd: cannot continue from the snapshot: this process "
                                        "may not start as many threads as the program had\n";
        machine_syscall(SYS_write, STDERR_FILENO, (long)complaint, sizeof complaint - 1, 0);
        _exit(EXIT_FAILURE);
    }
}

void freezer_revive_threads(void)
{
    identity_begin_generation();
    freezer.unborn = 0;
    FOR_EACH_RECORD (record) {
        freezer.unborn++;
    }
    FOR_EACH_RECORD (record) {
        if (!record->is_main) {
            start_thread(record);
        }
    }
    resume(main_record());
    abort();
}
