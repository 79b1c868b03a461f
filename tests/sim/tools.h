/* Runs of ckptctl: triggers of every kind, from any node, with their holds and resumes. */
#pragma once

#include "tests/sim/world.h"

void tools_reset(void);
/* A random request, some time from now. */
void tools_start_any(uint64_t after_ns);
/* A plain trigger, now. */
void tools_start_trigger(void);

bool tools_are_done(void);
/* By when the last hold that a dead tool may have left is over. */
uint64_t tools_last_hold_ends_ns(void);
void tools_kill_one(void);
