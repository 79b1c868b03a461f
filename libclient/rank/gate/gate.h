/*
 * The gate, as the program's threads meet it. Every call into the transport passes through it, and
 * it is where a round stops them. gate_control.h is the agent's side.
 *
 * Between rounds a call costs two stores and two loads. The thread marks itself inside and then
 * looks at `gate_attention`; the agent sets that word and then looks at the marks. The ordering
 * that this needs is paid for by the agent alone, with membarrier().
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/hints.h"
#include "common/list.h"
#include "libclient/rank/gate/message_counters.h"
#include "libclient/rank/split/half.h"

enum {
    GATE_IN_ROUND = 1 << 0,
    /* Threads may call at once, so each holds the transport's one lock while it is inside. */
    GATE_LOCKING = 1 << 1,
    /* The kernel has no membarrier(), so each call fences for itself. */
    GATE_FENCING = 1 << 2,
    /* A thread is at a task, with no lock to keep the others out. */
    GATE_AT_TASK = 1 << 3,
    /* Calls are counted and timed: see `gate_hooks`. */
    GATE_PROFILING = 1 << 8,
};

enum {
    WAIT_FOR_ANY = -1,
    WAIT_FOR_NONE = -2
};

enum {
    /* Some tens of microseconds, after which a system call no longer shows in the latency. */
    GATE_POLLS_BEFORE_YIELD = 1000
};

/* What a thread waits for, for `ckptctl status`. */
struct gate_wait {
    uint64_t context; /* zero for none */
    int peer;
    int tag;
};

/* Its own thread writes it, and the agent reads it. */
struct gate_thread {
    _Atomic(const char *) function; /* the call that it is inside, or NULL */
    _Atomic bool in_collective;
    _Atomic uint64_t wait_context;
    _Atomic int wait_peer;
    _Atomic int wait_tag;
    /* See abandon.h. The agent sets the second. */
    struct abandonable_call *_Atomic offered;
    struct abandonable_call *_Atomic abandoned;

    bool enrolled;
    bool parked;
    bool aligning;    /* it waits to open a collective */
    unsigned upcalls; /* how many callbacks deep it is in the MPI, where it must not park */
    unsigned lock_depth;
    unsigned idle_streak; /* polls in vain since it last yielded or moved */
    struct list link;
};

/* Where the profile attaches, as the library is loaded. Each is called on the thread concerned. */
struct gate_hooks {
    /* Only while GATE_PROFILING is set: a call begins, and the thread's current call has changed.
     */
    void (*count_call)(const char *function, uint64_t bytes);
    void (*switch_call)(void);
    /* Around a wait for a round. These nest. */
    void (*begin_pause)(void);
    void (*end_pause)(void);
};

extern struct gate_hooks gate_hooks;
extern THREAD_LOCAL struct gate_thread gate_thread;
INTERNAL _Atomic unsigned gate_attention;

/* Once in each thread, before its first gate_enter(). */
void gate_enrol(void);
/* From outside the gate, while no other thread is inside. It starts out on. */
void gate_set_locking(bool locking);

void gate_enter_slowly(bool nested);
/* The same, for a call that goes without the lock. It may still take it, with gate_lock(). */
void gate_enter_unlocked(bool nested);
void gate_lock(void);
void gate_leave_slowly(void);
void gate_idle_slowly(void);

ALWAYS_INLINE unsigned gate_needs_attention(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    return atomic_load_explicit(&gate_attention, memory_order_acquire);
}

/* There is no round, and no other thread to make way for. Touches no thread-local data. */
ALWAYS_INLINE bool gate_is_calm(void)
{
    return (gate_needs_attention() & ~GATE_PROFILING) == 0;
}

static inline bool gate_is_profiling(void)
{
    return atomic_load_explicit(&gate_attention, memory_order_relaxed) & GATE_PROFILING;
}

/* The first half of gate_enter(), for a caller that has more to do on the slow path. */
ALWAYS_INLINE const char *gate_mark(const char *function)
{
    const char *outer = atomic_load_explicit(&gate_thread.function, memory_order_relaxed);
    atomic_store_explicit(&gate_thread.function, function, memory_order_relaxed);
    return outer;
}

/* Parks while the gate is shut. Returns what gate_leave() needs: the call that this one is in. */
static inline const char *gate_enter(const char *function)
{
    const char *outer = gate_mark(function);
    if (UNLIKELY(!gate_is_calm())) {
        gate_enter_slowly(outer != NULL);
    }
    return outer;
}

ALWAYS_INLINE void gate_leave(const char *outer)
{
    atomic_store_explicit(&gate_thread.function, outer, memory_order_release);
    if (UNLIKELY(gate_needs_attention())) {
        gate_leave_slowly();
    }
}

static inline const char *gate_current_function(void)
{
    return atomic_load_explicit(&gate_thread.function, memory_order_relaxed);
}

ALWAYS_INLINE void gate_begin_wait(struct gate_wait wait)
{
    atomic_store_explicit(&gate_thread.wait_peer, wait.peer, memory_order_relaxed);
    atomic_store_explicit(&gate_thread.wait_tag, wait.tag, memory_order_relaxed);
    atomic_store_explicit(&gate_thread.wait_context, wait.context, memory_order_relaxed);
}

ALWAYS_INLINE void gate_end_wait(void)
{
    atomic_store_explicit(&gate_thread.wait_context, 0, memory_order_relaxed);
    gate_thread.idle_streak = 0;
}

/* For a call that polled once in vain, and returns. */
static inline void gate_note_idle_poll(void)
{
    counter_add(&message_counters.idle_polls, 1);
}

/*
 * Between the polls of a call that waits. The thread may park here, other threads may run, and the
 * process may even be a restored one afterwards: keep no handle of the MPI's across it.
 */
static inline void gate_idle(void)
{
    gate_note_idle_poll();
    if (UNLIKELY(!gate_is_calm())) {
        gate_idle_slowly();
    }
    if (UNLIKELY(++gate_thread.idle_streak > GATE_POLLS_BEFORE_YIELD)) {
        gate_thread.idle_streak = 0;
        sched_yield();
    }
}

unsigned gate_drop_lock(void);
void gate_retake_lock(unsigned depth);

/* Around a call to the MPI that may block. The thread stays inside, so a round waits for it. */
ALWAYS_INLINE unsigned gate_unlock(void)
{
    return UNLIKELY(gate_thread.lock_depth) ? gate_drop_lock() : 0;
}

ALWAYS_INLINE void gate_relock(unsigned depth)
{
    if (UNLIKELY(depth)) {
        gate_retake_lock(depth);
    }
}
