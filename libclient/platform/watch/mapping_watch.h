/*
 * Marks the shared memory that the MPI maps, so that images leave it out. The mark is a piece of
 * harmless advice (lower_half.h), which the program is therefore kept from giving.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Touches no thread-local data. */
void mapping_mark(uintptr_t start, size_t size);

/* libc maps a named semaphore by itself, past the watch. */
void mapping_note_semaphore(void *start, size_t size);

/* mmap() as the kernel has it, past every hook. */
void *mapping_make(void *address, size_t size, int protection, int flags, int fd, off_t offset);
/* Called after each mmap() that succeeds, unless it is NULL. */
extern void (*mapping_observer)(int flags, int fd, uint64_t offset);

/* Gives the kernel's id for the one that shmat() is called with, unless it is NULL. */
extern int (*mapping_segment_translator)(int id);

/* Whether the process has asked for MADV_WIPEONFORK. */
extern bool mapping_may_be_wiped;
