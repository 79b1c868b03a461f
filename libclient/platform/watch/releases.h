/*
 * On RDMA networks an MPI keeps buffers registered from one message to the next. To hear when their
 * pages go, it patches its libc's munmap() and the like. After a restart the program has another
 * libc than the MPI, so that one's functions are made to pass the news down.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Tells whoever has patched this libc that the range is about to lose its pages. It does nothing.
 */
void releases_announce(uintptr_t start, size_t size);

/* In the first run. It may allocate. */
void releases_prepare(void);

/* Whether a thread that is saved there could not go on once the functions are redirected. */
bool releases_would_overwrite(uintptr_t instruction);

/* From now on, `listener` is called before this libc gives up any pages. False if forbidden. */
bool releases_redirect(void (*listener)(uintptr_t start, size_t size));
