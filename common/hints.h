/* Hints to the compiler, for the fast path of an MPI call. */
#pragma once

#include <stdbool.h>

#define LIKELY(condition) __builtin_expect(!!(condition), true)
#define UNLIKELY(condition) __builtin_expect(!!(condition), false)
/* In a file of hundreds of wrappers, the compiler stops inlining by itself. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))
/* On a variable's declaration, it spares each use the look-up of the address. */
#define INTERNAL extern __attribute__((visibility("hidden")))
