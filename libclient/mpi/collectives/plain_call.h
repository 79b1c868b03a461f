/*
 * A short cut to a repeatable collective, for a plain call: in a first run, between rounds, from
 * the program itself, with predefined handles and no input to keep.
 *
 * In a function with __builtin_setjmp(), the compiler keeps on the stack whatever outlives any
 * call, and a small reduction notices that. So the usual way has no call on it but the MPI's.
 */
#pragma once

#include "libclient/mpi/collectives/repeatable.h"

enum {
    /* No error code: the call counts as not entered, and the full wrapper is to make it. */
    PLAIN_CALL_AGAIN = -1
};

/* Passes the gate and counts the collective; or gives NULL, with nothing done. */
ALWAYS_INLINE struct comm *plain_call_begin(struct abandonable_call *call, const char *function,
                                            MPI_Comm handle)
{
    if (UNLIKELY(!gate_thread.enrolled || half_thread.inside_mpi || gate_current_function())) {
        return NULL;
    }
    atomic_store_explicit(&gate_thread.function, function, memory_order_relaxed);
    bool is_calm = !gate_needs_attention() && !half_restarted;
    struct comm *context = LIKELY(is_calm) ? comm_of(handle) : NULL;
    if (UNLIKELY(!context)) {
        /* No word to the agent: the full wrapper is about to mark the thread again. */
        gate_mark(NULL);
        return NULL;
    }
    call->counter = &context->counter;
    call->must_repeat = false;
    align_show_wait(&context->counter);
    align_count(&context->counter, true);
    return context;
}

/* With the entry set. The MPI is the first one, so the crossing is only a flag. */
ALWAYS_INLINE void plain_call_descend(struct abandonable_call *call)
{
    abandon_offer(call);
    half_thread.inside_mpi = true;
    atomic_signal_fence(memory_order_seq_cst);
}

int plain_call_end_slowly(struct abandonable_call *call, int result);
void plain_call_leave_slowly(void);

/* Leaves the gate. Gives the call's result, with any error raised, or PLAIN_CALL_AGAIN. */
ALWAYS_INLINE int plain_call_end(struct abandonable_call *call, int result)
{
    half_ascend(0);
    abandon_offer(NULL);
    if (UNLIKELY(gate_needs_attention() || result != MPI_SUCCESS || call->must_repeat)) {
        return plain_call_end_slowly(call, result);
    }
    atomic_store_explicit(&gate_thread.in_collective, false, memory_order_relaxed);
    gate_end_wait();
    atomic_store_explicit(&gate_thread.function, NULL, memory_order_release);
    if (UNLIKELY(gate_needs_attention())) {
        plain_call_leave_slowly();
    }
    return MPI_SUCCESS;
}
