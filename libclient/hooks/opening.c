/* The calls that open a file, and so may create or truncate it. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

#include "libclient/hooks/hook.h"
#include "libclient/hooks/places/marks.h"
#include "libclient/hooks/reading.h"
#include "libclient/hooks/shared_names.h"
#include "libclient/platform/watch/descriptor_watch.h"

struct open_call {
    int (*open)(const char *path, int flags, ...); /* the one of these two that was called */
    int (*open_at)(int at, const char *path, int flags, ...);
    int at;
    const char *path;
    mode_t mode;
};

static int pass_on(const struct open_call *call, int flags)
{
    return call->open ? call->open(call->path, flags, call->mode)
                      : call->open_at(call->at, call->path, flags, call->mode);
}

static int open_with_change(const struct open_call *call, int flags)
{
    enum opening opening = change_note_open(call->at, call->path, flags & O_CREAT, flags & O_TRUNC);
    if (opening == OPENING_SPECIAL) {
        change_end();
        return pass_on(call, flags);
    }
    int fd = pass_on(call, flags);
    if (fd >= 0 && opening == OPENING_NEW) {
        change_note_created(fd);
    }
    if (fd >= 0 && (opening == OPENING_NEW || (flags & O_ACCMODE) != O_RDONLY)) {
        marks_note_opened(fd, call->at, call->path, opening == OPENING_NEW);
    }
    change_end();
    return fd;
}

/* For a call that changes nothing by itself. */
static int open_existing(const struct open_call *call, int flags)
{
    int fd = pass_on(call, flags);
    bool may_write = (flags & O_ACCMODE) != O_RDONLY && (flags & O_TMPFILE) != O_TMPFILE;
    if (fd >= 0 && may_write && change_begin()) {
        marks_note_opened(fd, call->at, call->path, false);
        change_end();
    }
    return fd;
}

static int open_watched(struct open_call call, int flags)
{
    TRANSLATE(call.path);
    reading_note_open(call.open ? AT_FDCWD : call.at, call.path, flags);
    /* A file that is there already, as a log mostly is, then costs no look-up of our own. */
    bool merely_may_create = (flags & (O_CREAT | O_EXCL | O_TRUNC)) == O_CREAT;
    if (merely_may_create && (flags & O_ACCMODE) != O_RDONLY && changes_are_recorded()) {
        int saved_errno = errno;
        int fd = open_existing(&call, flags & ~O_CREAT);
        if (fd >= 0 || errno != ENOENT) {
            return fd;
        }
        errno = saved_errno;
    }
    bool is_change = (flags & (O_CREAT | O_TRUNC)) && !(flags & O_PATH) && change_begin();
    return is_change ? open_with_change(&call, flags) : open_existing(&call, flags);
}

/* An open may block, so a snapshot can come after its path was translated. */
static int open_at_present_place(const struct open_call *call, int flags)
{
    int fd = -1;
    unsigned generation = 0;
    do {
        generation = translation_generation();
        fd = open_watched(*call, flags);
    } while (fd < 0 && errno == ENOENT && generation != translation_generation());
    if (fd >= 0 && (flags & O_CREAT)) {
        shared_names_note_made(call->path);
    }
    return fd;
}

#define HOOK_OPEN(name, member, directory, parameters)                                    \
    FIND_EARLY(int, name, parameters)                                                     \
    INTERPOSE(int, name, parameters)                                                      \
    {                                                                                     \
        struct open_call call = {.member = next_##name(), .at = directory, .path = path}; \
        va_list rest;                                                                     \
        va_start(rest, flags);                                                            \
        call.mode = open_takes_mode(flags) ? va_arg(rest, mode_t) : 0;                    \
        va_end(rest);                                                                     \
        return descriptor_note_from(open_at_present_place(&call, flags),                  \
                                    __builtin_return_address(0));                         \
    }

/* clang-format off */
HOOK_OPEN(open, open, AT_FDCWD, (const char *path, int flags, ...))
HOOK_OPEN(open64, open, AT_FDCWD, (const char *path, int flags, ...))
HOOK_OPEN(openat, open_at, at, (int at, const char *path, int flags, ...))
HOOK_OPEN(openat64, open_at, at, (int at, const char *path, int flags, ...))
/* clang-format on */

int hooks_open(const char *path, int flags, mode_t mode)
{
    return interposed_open(path, flags, mode);
}

/* The rest are other spellings of those. The first four come from _FORTIFY_SOURCE. */
#define SPELLING(name, parameters, ...)        \
    INTERPOSE(int, name, parameters)           \
    {                                          \
        return interposed_openat(__VA_ARGS__); \
    }

/* clang-format off */
SPELLING(__open_2, (const char *path, int flags), AT_FDCWD, path, flags, 0)
SPELLING(__open64_2, (const char *path, int flags), AT_FDCWD, path, flags, 0)
SPELLING(__openat_2, (int at, const char *path, int flags), at, path, flags, 0)
SPELLING(__openat64_2, (int at, const char *path, int flags), at, path, flags, 0)
SPELLING(creat, (const char *path, mode_t mode), AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode)
SPELLING(creat64, (const char *path, mode_t mode), AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode)
/* clang-format on */
