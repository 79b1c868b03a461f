/*
 * The size and layout of the processor's register state, which the next node's need not share. Two
 * things in a process depend on it: signal frames, and the area in which the dynamic loader keeps a
 * call's arguments while it binds the function. None of this touches TLS.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#include "common/error.h"

/* In the first run. Gives what the process needs of another processor, or zero for nothing. */
uint64_t register_state_prepare(void);
/* Makes the calling thread fit for a process with those needs, or refuses. This one may use TLS. */
int register_state_admit(uint64_t needs, struct error *error);

/*
 * Return addresses that are signed with the process's keys would be of no use after a restart. The
 * second is for the calling thread and those that it starts, near the bottom of its stack.
 */
bool register_state_signs_addresses(void);
void register_state_stop_signing(void);

/* Before an image is taken, and in the process restored from it while it has one thread. */
void register_state_note(void);
void register_state_wake(void);

/* Counts the restarts. A signal handler reads it as it begins, and adapts its frame as it ends. */
unsigned register_state_era(void);
void register_state_adapt(ucontext_t *context, unsigned era);
