/*
 * A short cut to a repeatable collective, for a plain call: in a first run, between rounds, from
 * the program itself, with predefined handles and no input to keep. The full wrapper has so much
 * more to remember across its __builtin_setjmp() that a small reduction would notice.
 */
#pragma once

#include "libclient/mpi/collectives/repeatable.h"

/* Passes the gate and counts the collective; or gives NULL, with nothing done. */
ALWAYS_INLINE struct comm *plain_call_begin(const char *function, MPI_Comm handle)
{
    if (UNLIKELY(!gate_thread.enrolled || half_thread.inside_mpi || gate_current_function())) {
        return NULL;
    }
    gate_mark(function);
    struct comm *context =
        UNLIKELY(gate_needs_attention() || half_restarted) ? NULL : comm_of(handle);
    if (UNLIKELY(!context)) {
        /* No word to the agent: the full wrapper is about to mark the thread again. */
        gate_mark(NULL);
        return NULL;
    }
    align_show_wait(&context->counter);
    align_count(&context->counter, true);
    return context;
}

/* In a restored process, where the call counts as not entered. The full wrapper makes it anew. */
static inline void plain_call_give_up(void)
{
    align_finish();
    gate_leave(NULL);
}
