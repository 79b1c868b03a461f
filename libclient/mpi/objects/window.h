/*
 * A window, as the layer keeps it. mpi/windows/ has what is done with one.
 *
 * The real window spends its whole life in one epoch of MPI_Win_lock_all, and only moves data. The
 * program's epochs and locks are the layer's own work, so a round can stop a thread that waits for
 * one, and a restart finds them as they were.
 */
#pragma once

#include "libclient/mpi/objects/comm.h"
#include "libclient/resources/memory/lent_memory.h"

enum {
    EPOCH_FENCE = 1 << 0,
    EPOCH_LOCK_ALL = 1 << 1,
    EPOCH_START = 1 << 2,
    EPOCH_POST = 1 << 3,
    EPOCH_UNCHECKED = 1 << 4, /* for good, where the MPI would let any call pass */
};

enum lock_kind {
    LOCK_NONE,
    LOCK_ASSUMED, /* with MPI_MODE_NOCHECK */
    LOCK_SHARED,
    LOCK_EXCLUSIVE,
};

/* This rank's dealings with one member. */
struct target {
    uint32_t issued_in; /* the window's `period`, if an operation on it may be unfinished */
    uint8_t lock;       /* enum lock_kind */
    bool is_started;
    uint16_t posts; /* that it has made to this rank, and no MPI_Win_start has taken */
};

/* Where a member's part of an allocated or shared window lies. */
struct place {
    int unit;
    int real_rank;
    MPI_Aint real_offset; /* the real window counts in bytes */
    MPI_Aint size;
    MPI_Aint start; /* in the memory of a shared window */
};

struct window_attributes {
    void *base;
    MPI_Aint size;
    int unit;
    int flavor;
    int model;
};

struct attachment {
    struct list link;
    void *base;
    MPI_Aint size;
};

/* windows/memory.c's. */
struct window_memory {
    struct lent_memory pages;
    bool has_contents;
    bool is_shared;
    bool is_tracked;
    char *overlaid; /* the MPI's private pages that these stand in for */
};

struct window {
    struct object object;
    int size; /* zero if it is foreign */
    unsigned epochs;
    uint32_t period; /* goes up when all operations are known to be complete */
    struct target *targets;
    struct place *places; /* NULL where the real window is just like the program's */

    struct comm *comm; /* retained; NULL if that is foreign, and then the MPI does everything */
    struct collective_counter counter;
    struct window_attributes attributes;
    struct window_memory memory;
    struct list attachments;
    struct hints hints;
    struct hints later_hints; /* by MPI_Win_set_info, which an MPI may treat differently */
    bool has_later_hints;     /* on all members alike, even if some gave none */
    char *name;
    struct list link;
    bool is_reopened; /* after a restart */

    /* windows/direct.c's. */
    struct direct_member *direct_members;
    bool is_direct;
    unsigned direct_flushes;

    /* windows/locks.c's. */
    MPI_Win real_locks;
    unsigned restarts;
    int lock_count; /* by MPI_Win_lock */

    /* windows/active.c's. */
    int *started;
    int started_count;
    int awaited_completions;
    int completions;
};

/* NULL for one that the MPI is left to deal with: foreign, null or invalid. */
ALWAYS_INLINE struct window *window_of(MPI_Win handle)
{
    struct window *window = object_of(HANDLE(handle), OBJECT_WIN);
    return window && window->size > 0 ? window : NULL;
}

ALWAYS_INLINE bool window_has_rank(const struct window *window, int rank)
{
    return (unsigned)rank < (unsigned)window->size;
}

ALWAYS_INLINE int window_real_rank(const struct window *window, int rank)
{
    return window->places ? window->places[rank].real_rank : rank;
}
