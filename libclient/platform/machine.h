/*
 * Everything that depends on the processor. Each that has process images has a folder here, with a
 * primitives.h and the functions of processor.h and register_state.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "config.h"

/* For a function that returns with another thread pointer, and so with another stack canary. */
#if __has_attribute(no_stack_protector)
#define SWITCHES_TLS __attribute__((no_stack_protector, noinline))
#else /* before GCC 11 */
#define SWITCHES_TLS __attribute__((optimize("no-stack-protector"), noinline))
#endif

#ifdef CKPTD_MACHINE_PRIMITIVES

#include CKPTD_MACHINE_PRIMITIVES

#else

#define MACHINE_CYCLE_SOURCE "none"

static inline uint64_t machine_cycles(void)
{
    abort();
}

/* Only a restored process switches halves, and without images there is none. */
static inline uintptr_t machine_thread_pointer(void)
{
    abort();
}

static inline void machine_set_thread_pointer(uintptr_t pointer, bool directly)
{
    (void)pointer;
    (void)directly;
    abort();
}

#endif
