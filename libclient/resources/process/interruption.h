/*
 * Undoes what a freeze does to a system call. Sleeps, polls and timed waits fail with EINTR after
 * any handler, SA_RESTART or not, so they are made again by hand.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <ucontext.h>

#include "libclient/platform/processor.h"

/* The kernel overwrites the call's number with its result, so it is noted before the signal. */
struct blocked_call {
    long number;
    long arguments[CALL_ARGUMENTS];
    uintptr_t stack;
    uintptr_t instruction;
};

struct blocked_call interruption_foresee(pid_t tid);

/* The rest is for the handler. */

/* Whether the thread was waiting for something other than a lock. */
bool interruption_found_idle(const ucontext_t *context, const struct blocked_call *call);

/* Whether a thread inside the MPI holds no lock but the MPI's, so that its call can be dropped. */
bool interruption_found_in_mpi_alone(const ucontext_t *context, const struct blocked_call *call);

/* `is_programs` says that the thread is in the program's half, so that its TLS can be used. */
void interruption_undo(ucontext_t *context, const struct blocked_call *call, bool is_programs);
