/*
 * The layer calls the program's callbacks from outside the gate. They may then use MPI, block and
 * be checkpointed like any other code, so keep no real handle across one.
 */
#pragma once

#include "libclient/rank/gate/gate.h"

/* Which interface the program gave a callback or an attribute through. */
enum language {
    LANGUAGE_C,
    LANGUAGE_CXX,     /* operations and error handlers only */
    LANGUAGE_CLOSURE, /* the same, as MPICH's bindings give them since 4.3 */
    LANGUAGE_FORTRAN,
    LANGUAGE_OLD_FORTRAN, /* MPI-1's calls, whose attributes are INTEGERs and not addresses */
};

typedef void any_function(void);

/* Its function takes handles and numbers by value, and the state after them. */
struct closure {
    any_function *function;
    void *state;
    void (*release)(void *state); /* may be NULL */
};

static inline const char *callback_begin(void)
{
    const char *function = gate_current_function();
    gate_leave(gate_thread.upcalls > 0 ? function : NULL);
    return function;
}

static inline void callback_end(const char *function)
{
    gate_enter(function);
    if (gate_is_profiling()) {
        gate_hooks.switch_call();
    }
}
