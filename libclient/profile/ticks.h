/*
 * The clock for MPI calls. Two readings of clock_gettime() would add a quarter to a short message's
 * latency, so where the kernel trusts the processor's own counter, that is read directly.
 */
#pragma once

#include <stdbool.h>

#include "common/clock.h"
#include "libclient/platform/machine.h"

extern bool ticks_are_cycles;

static inline uint64_t ticks_now(void)
{
    if (__builtin_expect(ticks_are_cycles, true)) {
        return machine_cycles();
    }
    return clock_now_ns();
}

/* While no MPI meter runs: at the start, and again in a restored process. */
void ticks_choose(void);

/* Measures the length of a tick, over all the time since the choice. One thread at a time. */
void ticks_calibrate(void);
uint64_t ticks_to_ns(uint64_t ticks);
