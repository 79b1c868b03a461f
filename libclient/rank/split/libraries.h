/* The libraries that the dynamic loader has loaded, in the order that it did. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct library_extent {
    uintptr_t start;
    uintptr_t end;
};

size_t libraries_count(void);

/* Of the code and data of the library that holds `address`. Empty if none does. */
struct library_extent libraries_extent_of(const void *address);

/*
 * Takes away the destructors of the libraries that only the MPI needs. Those from `first` up to
 * `end` were loaded by MPI_Init. They all stay mapped, since the loader searches them for symbols.
 */
void libraries_silence_mpi(size_t first, size_t end);

/* Has the loader work out the program's $ORIGIN, while /proc/self/exe still names the program. */
void libraries_pin_origin(void);
