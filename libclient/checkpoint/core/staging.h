/*
 * The memory that a program's data is copied to, so that it can run on while the copy is written.
 * Getting fresh pages from the kernel takes longer than filling them. So that is done while the job
 * still runs, and they are kept for the next snapshot, though the kernel may take them back.
 *
 * Nothing here takes a lock or goes through a function that an MPI may have patched. Only the agent
 * calls these, except for staging_free().
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STAGING_PAGE_BYTES ((size_t)2 << 20)

struct staging {
    uint8_t *bytes; /* NULL for none */
    size_t size;
};

/* Whether the job may double its memory. It gives up what is kept, if that is in the way. */
bool staging_has_room(void);
/* The process's private memory, without what is kept here. */
uint64_t staging_program_bytes(void);
bool staging_holds(uintptr_t address);

/* Gets about as much ready as will be taken. It touches no more pages after the deadline. */
void staging_prepare(size_t size, uint64_t deadline_ns);
/* At least so much, whether prepared or not. None if there is no room for a copy. */
struct staging staging_take(size_t size);

/* Both accept none, and leave none. */
void staging_keep(struct staging *staging);
void staging_free(struct staging *staging);

/* Frees what has been kept or prepared. */
void staging_drop(void);

/* Under ulimit -v, the copy's addresses would be the program's loss. */
bool staging_addresses_are_limited(void);
