/* For interposing on a function of libc. */
#pragma once

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "config.h"

/* Defines the exported symbol `name`, whatever libc's headers make of that word. */
#define INTERPOSE(type, name, parameters)                                                    \
    __attribute__((visibility("default"))) type interposed_##name parameters __asm__(#name); \
    type interposed_##name parameters

/*
 * The same, but out of dlsym()'s sight. MPIs look some functions up in order to patch their code,
 * and must find libc's, which malloc() calls too. The version is defined in versions.map.
 */
#define INTERPOSE_UNSEEN(type, name, parameters)                            \
    __asm__(".symver interposed_" #name ", " #name "@" CKPTD_OLDEST_GLIBC); \
    __attribute__((visibility("default"))) type interposed_##name parameters

/* The function that it hides. The first use takes the dynamic loader's lock. */
#define NEXT(name) NEXT_OF_VERSION(name, NULL)

/* Where older versions of the symbol take other arguments, and dlsym() might pick one of them. */
#define NEXT_OF_VERSION(name, version)                                     \
    __extension__({                                                        \
        static void *_Atomic next_;                                        \
        (__typeof__(&interposed_##name))find_next(&next_, #name, version); \
    })

static inline void *find_next_of_version(const char *name, const char *version)
{
    void *function = dlvsym(RTLD_NEXT, name, version);
    /* A processor's first glibc stands for all versions before it. */
    return function ? function : dlvsym(RTLD_NEXT, name, CKPTD_OLDEST_GLIBC);
}

static inline void *find_next(void *_Atomic *cache, const char *name, const char *version)
{
    void *function = atomic_load_explicit(cache, memory_order_relaxed);
    if (!function) {
        function = version ? find_next_of_version(name, version) : dlsym(RTLD_NEXT, name);
        atomic_store_explicit(cache, function, memory_order_relaxed);
    }
    return function;
}

/* Whether the calling thread now works for the MPI. The imager and the restorer each define it. */
bool caller_is_mpi(void);
