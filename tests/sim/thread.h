/*
 * A rank's program thread, and the MPI beneath it. It passes the gate and waits to align by the
 * rules of libclient/rank/gate/gate.c and align.c. There is one such thread in each rank.
 */
#pragma once

#include "tests/sim/program.h"

enum activity {
    ACTIVITY_OUTSIDE,    /* it computes, or is about to call */
    ACTIVITY_AT_GATE,    /* it has called, and is not yet through */
    ACTIVITY_ADMITTED,   /* it is through, and about to act */
    ACTIVITY_ALIGNING,   /* it waits to open a collective */
    ACTIVITY_COLLECTIVE, /* it is inside a blocking one, where it cannot park */
    ACTIVITY_WAITING,    /* it polls inside a call */
    ACTIVITY_FLUSHING,   /* it waits inside the MPI for its target */
    ACTIVITY_DONE,
};

struct collective_counter {
    uint64_t context; /* zero if the rank does not count on it */
    uint64_t entered;
    uint64_t digest;
    uint64_t target;
};

struct thread {
    unsigned rank;
    uint64_t frozen_until_ns;

    /* The agent sets these, and then wakes the thread. */
    bool in_round;
    bool is_shut;
    bool is_serving;   /* parked, it still lets the MPI progress */
    bool is_abandoned; /* its collective is, so it does not return from it */
    uint64_t releases;

    enum activity activity;
    bool is_parked;
    struct collective_counter counters[MOST_COMMUNICATORS];
    uint64_t moves;
    bool has_polled_in_vain; /* the agent clears it */
    uint64_t sent[MOST_RANKS];
    uint64_t received;
    uint32_t peers; /* that it has ever talked to */
    unsigned open_starts;
    uint32_t flushers; /* the ranks that wait for its MPI to progress */

    /* What the MPI has really seen, for the oracle. */
    uint64_t true_entered[MOST_COMMUNICATORS];
    uint64_t true_digest[MOST_COMMUNICATORS];

    uint64_t iteration;
    uint64_t last_iteration;
    unsigned position; /* the body's length stands for MPI_Finalize */
    bool is_wake_due;
    bool has_moved_data;
    bool has_slipped; /* it looked for a round just before one began */
    uint64_t releases_seen;
    unsigned last_source;
};

extern struct thread threads[MOST_RANKS];

void threads_start(void);
/* Has every rank leave the loop as soon as all its partners can. */
void threads_finish_soon(void);
void threads_clear(void);

void thread_wake(struct thread *thread);
bool thread_is_behind(const struct thread *thread);
/* The communicator of a collective that it is in, and that a restart could repeat; or negative. */
int thread_abandonable(const struct thread *thread);

static inline bool is_abandoned_on(const struct thread *thread, unsigned communicator)
{
    return thread->is_abandoned && thread_abandonable(thread) == (int)communicator;
}

/* The set of ranks that its call, or its last test, names. Empty for a wildcard. */
uint32_t thread_wait_for(const struct thread *thread);
/* Takes arrived messages into the stash, and returns how many. */
uint64_t thread_drain(struct thread *thread, uint64_t quota);
/* How many messages for it are still in the MPI's hands. */
uint64_t thread_count_in_flight(const struct thread *thread);
