#include "libclient/resources/process/identity.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/register_state.h"
#include "libclient/platform/watch/load_time.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/process/affinity.h"

/* Above every id that the kernel gives. */
#define FIRST_INVENTED_TID (1 << 22)
#define SIGNAL_OF_CANCELLATION 32
/* In glibc's cancellation state. */
#define EXITING_BIT 0x10

struct identity {
    pid_t kernel_tid; /* zero if that is the one in the descriptor */
    bool is_mpis;
};

struct start {
    void *(*function)(void *);
    void *argument;
    bool is_mpis;
    bool stops_signing;
};

static THREAD_LOCAL struct identity identity;
static atomic_uint unsettled;
static atomic_bool wants_inheriting_locks;

/* The ids that restored threads go by, which the kernel may well give to new ones. */
static pid_t kept_tids[MAX_THREADS];
static atomic_size_t kept_count;
static atomic_int invented_count;

bool caller_is_mpi(void)
{
    return half_thread.inside_mpi;
}

bool identity_is_mpis(void)
{
    return identity.is_mpis;
}

bool identity_is_unsettled(void)
{
    return unsettled > 0;
}

void identity_begin_generation(void)
{
    kept_count = 0;
}

void identity_revive(void)
{
    /* pthread_join() waits for the kernel to clear it. */
    long exit_word = (long)glibc_exit_word(pthread_self());
    identity.kernel_tid = (pid_t)machine_syscall(SYS_set_tid_address, exit_word, 0, 0, 0);
    kept_tids[kept_count++] = *glibc_tid(pthread_self());
}

static void after_fork_in_child(void)
{
    identity.kernel_tid = 0;
}

static void prepare(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static void avoid_kept_tids(void)
{
    pid_t *tid = glibc_tid(pthread_self());
    for (size_t i = 0; i < kept_count && identity.kernel_tid == 0; i++) {
        if (kept_tids[i] == *tid) {
            identity.kernel_tid = gettid();
            atomic_signal_fence(memory_order_seq_cst);
            *tid = FIRST_INVENTED_TID + invented_count++;
        }
    }
}

static void *start_thread(void *pointer)
{
    struct start start = *(struct start *)pointer;
    if (start.stops_signing) {
        register_state_stop_signing();
    }
    if (start.is_mpis) {
        identity.is_mpis = true;
        half_thread.inside_mpi = true;
        unsettled--;
    } else {
        avoid_kept_tids();
    }
    free(pointer);
    return start.function(start.argument);
}

INTERPOSE(int, pthread_create,
          (pthread_t * thread, const pthread_attr_t *attributes, void *(*function)(void *),
           void *argument))
{
    bool is_mpis = caller_is_mpi() || load_time_code_is_mpis(function);
    /* A library's constructor may come before ours. */
    bool stops_signing = register_state_signs_addresses() && setting_text(SETTING_DIR);
    if (!is_mpis && !half_restarted && !stops_signing) {
        return NEXT(pthread_create)(thread, attributes, function, argument);
    }
    struct start *start = malloc(sizeof *start);
    if (!start) {
        return EAGAIN;
    }
    *start = (struct start){function, argument, is_mpis, stops_signing};
    unsettled += is_mpis;
    int failure = NEXT(pthread_create)(thread, attributes, start_thread, start);
    if (failure) {
        unsettled -= is_mpis;
        free(start);
    }
    return failure;
}

/* Zero if the descriptor can be trusted, which includes a thread that has ended. */
static pid_t hidden_tid(pthread_t thread)
{
    if (!half_restarted || *glibc_exit_word(thread) == 0 || *glibc_tid(thread) <= 0) {
        return 0;
    }
    uintptr_t offset = (uintptr_t)&identity - (uintptr_t)pthread_self();
    return ((const struct identity *)(thread + offset))->kernel_tid;
}

struct stand_in {
    _Alignas(64) char descriptor[MAX_THREAD_DESCRIPTOR_BYTES];
};

/* The thread itself, or a copy of its descriptor that holds its true id. */
static pthread_t with_true_tid(pthread_t thread, struct stand_in *stand_in)
{
    pid_t tid = hidden_tid(thread);
    if (tid == 0) {
        return thread;
    }
    pthread_t copy = (pthread_t)memcpy(stand_in, (const void *)thread, glibc.descriptor_bytes);
    *glibc_tid(copy) = tid;
    return copy;
}

#define BY_TRUE_TID(name, version, parameters, ...)                                           \
    INTERPOSE(int, name, parameters)                                                          \
    {                                                                                         \
        struct stand_in stand_in;                                                             \
        return NEXT_OF_VERSION(name, version)(with_true_tid(thread, &stand_in), __VA_ARGS__); \
    }

/* clang-format off */
BY_TRUE_TID(pthread_getaffinity_np, "GLIBC_2.3.4", (pthread_t thread, size_t size, cpu_set_t *set),
            size, set)
BY_TRUE_TID(pthread_getattr_np, NULL, (pthread_t thread, pthread_attr_t *attributes), attributes)
BY_TRUE_TID(pthread_getcpuclockid, NULL, (pthread_t thread, clockid_t *clock), clock)
BY_TRUE_TID(pthread_getname_np, NULL, (pthread_t thread, char *name, size_t size), name, size)
BY_TRUE_TID(pthread_setname_np, NULL, (pthread_t thread, const char *name), name)
BY_TRUE_TID(pthread_getschedparam, NULL,
            (pthread_t thread, int *policy, struct sched_param *parameters), policy, parameters)
BY_TRUE_TID(pthread_setschedparam, NULL,
            (pthread_t thread, int policy, const struct sched_param *parameters), policy, parameters)
BY_TRUE_TID(pthread_setschedprio, NULL, (pthread_t thread, int priority), priority)
BY_TRUE_TID(pthread_sigqueue, NULL, (pthread_t thread, int number, union sigval value),
            number, value)
/* clang-format on */

INTERPOSE(int, pthread_setaffinity_np, (pthread_t thread, size_t size, const cpu_set_t *wanted))
{
    struct stand_in stand_in;
    cpu_set_t room;
    const cpu_set_t *set = affinity_translate(size, wanted, &room);
    return NEXT_OF_VERSION(pthread_setaffinity_np, "GLIBC_2.3.4")(
        with_true_tid(thread, &stand_in), set == wanted ? size : sizeof room, set);
}

/* No copy here: this may be called from a signal handler, and the copy's lock may be held. */
INTERPOSE(int, pthread_kill, (pthread_t thread, int number))
{
    pid_t tid = hidden_tid(thread);
    bool is_glibcs_own = number > SIGSYS && number < SIGRTMIN;
    if (tid == 0 || is_glibcs_own) {
        return NEXT(pthread_kill)(thread, number);
    }
    long result = machine_syscall(SYS_tgkill, getpid(), tid, number, 0);
    return result == -ESRCH ? 0 : (int)-result;
}

static atomic_int *cancel_state(pthread_t thread)
{
    return (atomic_int *)(thread + glibc.cancel_state_offset);
}

/*
 * Cancels a copy, and carries over what that did, unless the thread has moved on meanwhile. A
 * signal must not come before the new state, so the copy's goes astray, and is sent again.
 */
INTERPOSE(int, pthread_cancel, (pthread_t thread))
{
    pid_t tid = 0;
    while (thread != pthread_self() && (tid = hidden_tid(thread)) != 0) {
        struct stand_in stand_in;
        pthread_t copy = (pthread_t)memcpy(&stand_in, (const void *)thread, glibc.descriptor_bytes);
        /* An ending thread takes a lock, which nobody would open in the copy. */
        if (*cancel_state(thread) & EXITING_BIT) {
            return 0;
        }
        *glibc_tid(copy) = FIRST_INVENTED_TID;
        int before = *cancel_state(copy);
        bool has_signalled = NEXT(pthread_cancel)(copy) == ESRCH;
        if (atomic_compare_exchange_strong(cancel_state(thread), &before, *cancel_state(copy))) {
            if (has_signalled) {
                machine_syscall(SYS_tgkill, getpid(), tid, SIGNAL_OF_CANCELLATION, 0);
            }
            return 0;
        }
    }
    return NEXT(pthread_cancel)(thread);
}

INTERPOSE(int, pthread_mutexattr_setprotocol, (pthread_mutexattr_t * attributes, int protocol))
{
    if (protocol == PTHREAD_PRIO_INHERIT && !caller_is_mpi()) {
        wants_inheriting_locks = true;
    }
    return NEXT(pthread_mutexattr_setprotocol)(attributes, protocol);
}

/* The kernel would not recognise the owners of such locks after a restart. */
static int refuse_inheriting_locks(struct scan *scan)
{
    if (wants_inheriting_locks) {
        return SCAN_REFUSE(
            scan, "the program uses priority-inheritance mutexes, which cannot be restored");
    }
    return 0;
}

const struct resource_module identity_module = {
    .prepare = prepare,
    .scan = refuse_inheriting_locks,
};
