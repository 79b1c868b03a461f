/*
 * Tells the descriptors of the MPI and the launcher from the program's. An MPI opens sockets and
 * files long after MPI_Init, so this interposes on the calls that make them. One that it does
 * not see counts as the program's, which may refuse an image but never spoils one.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>

/* It is not the program's, for as long as it refers to the same file. */
void descriptor_claim(int fd);
void descriptor_disclaim(int fd);
bool descriptor_is_claimed(int fd);

void descriptor_forget_claims(void);
/* For an interposer: claims or disclaims a new descriptor, by who is calling, and returns it. */
int descriptor_note(int fd);

/* The same, given where the interposer was called from: see load_time.h. */
int descriptor_note_from(int fd, const void *caller);

#define WATCH(name, parameters, ...)                                                       \
    INTERPOSE(int, name, parameters)                                                       \
    {                                                                                      \
        return descriptor_note_from(NEXT(name)(__VA_ARGS__), __builtin_return_address(0)); \
    }

static inline bool open_takes_mode(int flags)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}
