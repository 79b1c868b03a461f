/* What the imager and the restorer need to know of the processor's registers, code and features. */
#pragma once

#include <stddef.h>
#include <ucontext.h>

#include "libclient/platform/machine.h"

bool machine_sets_thread_pointer_directly(void);

/* The names of the instruction sets that code may have chosen to use here. Returns their count. */
#define MACHINE_MAX_FEATURES 64
size_t machine_list_features(const char *names[MACHINE_MAX_FEATURES]);

/* Makes the function at `from` a jump to `to`. No thread may be within so many bytes of its start,
 * which also hold any MPI's own such jump. False if forbidden. */
#define MACHINE_REDIRECT_BYTES 24
bool machine_redirect(void *from, const void *to);

/* Calls `function` so that its return address lies in no library. NULL if that is forbidden. */
void *machine_call_from_nowhere(void *(*function)(const char *, int), const char *text, int number);

/* What a signal's handler should return to, or NULL if libc sees to that. */
extern void (*const machine_signal_return)(void);

/* The rest is about the context that a signal handler is given. None of it touches TLS. */

uintptr_t context_instruction(const ucontext_t *context);
uintptr_t context_stack(const ucontext_t *context);

/* The signal has made a system call fail with EINTR. */
bool context_call_was_interrupted(const ucontext_t *context);
/* The number of the system call that the kernel will make again after the handler, or -1. */
long context_restarting_call(const ucontext_t *context);
/* The thread has just come back from a system call, with whatever result. */
bool context_call_has_returned(const ucontext_t *context);
/* The number of the interrupted call, if the code before it names one of these; otherwise -1. */
long context_guess_call(const ucontext_t *context, const long *numbers, size_t count);
/* False if the interrupted call is known to have another number. */
bool context_may_be_call(const ucontext_t *context, long number);

long context_call_argument(const ucontext_t *context, size_t index);
void context_set_call_argument(ucontext_t *context, size_t index, long value);
/*
 * Puts back what the interrupted call has lost of its arguments, and returns whether it is to be
 * made again. `foreseen` are those of a call that was seen at this very place, or NULL. With
 * `is_in_libc`, which is that of the present thread pointer, it may touch TLS.
 */
#define CALL_ARGUMENTS 6
bool context_recover_arguments(ucontext_t *context, const long *foreseen, bool is_in_libc);
/* Has the interrupted call made again. */
void context_repeat_call(ucontext_t *context, long number);
/* After the handler the thread calls the function, and never goes back to what it was doing. */
void context_divert(ucontext_t *context, void (*function)(void *), void *argument);
