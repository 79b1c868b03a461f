/*
 * Abandoned collectives. A thread that waits inside one for a rank that computes cannot park. But
 * while no member has returned from the call, a snapshot may hold each as it stood at the entry,
 * and a restart makes the call anew. The running job goes on with the call that it is in.
 *
 * The thread offers its call before it enters the transport. Once the agent has taken the offer,
 * the call counts as not entered, and the thread does not return from it until the gate opens.
 */
#pragma once

#include "libclient/rank/gate/align.h"

/* It lies on the stack of the thread that makes the call. */
struct abandonable_call {
    struct collective_counter *counter;
    bool must_repeat; /* the agent of a restored process sets it */
    /* For __builtin_setjmp(), which costs a small collective less than libc's would. */
    void *entry[5];
};

/* After align_admit(), and with `entry` set. */
ALWAYS_INLINE void abandon_offer(struct abandonable_call *call)
{
    atomic_store_explicit(&gate_thread.offered, call, memory_order_release);
}

void abandon_wait_if_taken(struct abandonable_call *call);

/* Without the transport's lock. The thread may park here. Afterwards, look at `must_repeat`. */
ALWAYS_INLINE void abandon_withdraw(struct abandonable_call *call)
{
    atomic_store_explicit(&gate_thread.offered, NULL, memory_order_relaxed);
    if (UNLIKELY(gate_needs_attention() & (GATE_IN_ROUND | GATE_FENCING))) {
        abandon_wait_if_taken(call);
    }
}

/* The calling thread's call, if that is abandoned and the thread has not parked. For a handler. */
struct abandonable_call *abandon_call_under_way(void);

/* For such a thread in a restored process, in place of whatever it was doing. */
_Noreturn void abandon_return_to_entry(void *call);
