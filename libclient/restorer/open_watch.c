/* The restorer's part of descriptor_watch.h. The layer's open() is among the hooks. */
#include <stdarg.h>

#include "libclient/platform/interpose.h"
#include "libclient/platform/watch/descriptor_watch.h"

#define WATCH_OPEN(name, parameters, ...)                                \
    INTERPOSE(int, name, parameters)                                     \
    {                                                                    \
        va_list rest;                                                    \
        va_start(rest, flags);                                           \
        mode_t mode = open_takes_mode(flags) ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                                    \
        return descriptor_note(NEXT(name)(__VA_ARGS__, mode));           \
    }

/* clang-format off */
WATCH_OPEN(open, (const char *path, int flags, ...), path, flags)
WATCH_OPEN(open64, (const char *path, int flags, ...), path, flags)
WATCH_OPEN(openat, (int at, const char *path, int flags, ...), at, path, flags)
WATCH_OPEN(openat64, (int at, const char *path, int flags, ...), at, path, flags)
WATCH(__open_2, (const char *path, int flags), path, flags)
WATCH(__open64_2, (const char *path, int flags), path, flags)
WATCH(mkstemp, (char *pattern), pattern)
WATCH(mkstemp64, (char *pattern), pattern)
WATCH(shm_open, (const char *name, int flags, mode_t mode), name, flags, mode)
/* clang-format on */
