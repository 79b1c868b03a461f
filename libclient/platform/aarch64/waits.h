/*
 * A system call that a signal interrupts loses its first argument here, and cannot be made again
 * without it. So libc's waits are interposed on, only to note that.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* False unless the calling thread is in one of them, which makes the call of that number. */
bool waits_find_first_argument(long number, uintptr_t stack, long *argument);
