/*
 * What the agent needs from whatever carries the program's messages. The MPI layer implements it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* One step of a round that takes calls to the MPI. */
enum chore_kind {
    CHORE_ANNOUNCE, /* send whatever must be counted in the bookmark */
    CHORE_DRAIN,
};

struct chore {
    enum chore_kind kind;
    uint64_t round;
    uint64_t quota;
    bool saving;
    /* Results. */
    uint64_t drained_messages;
    uint64_t drained_bytes;
    struct error error;
};

enum chore_state {
    CHORE_PENDING,
    CHORE_DONE,
    CHORE_FAILED,
};

struct transport {
    /*
     * Collectives over all ranks, used to join a job: from the thread that initialises the MPI, or
     * from the agent after a restart.
     */
    void (*broadcast)(void *bytes, size_t size, int root);
    void (*maximum)(uint64_t *values, size_t count);

    /* Whether the chore is done with no call to the MPI. From the agent, while no thread is in it.
     */
    bool (*is_needless)(const struct chore *chore);
    /*
     * Does a little of the chore, and never blocks. From a parked thread, again and again until the
     * next order, even once it is done: peers may need this rank to make progress.
     */
    enum chore_state (*advance)(struct chore *chore);

    /* From the agent: every rank has drained, and no thread is at a chore. */
    void (*conclude)(void);

    /* From a thread that waits for the others to align: lets its pending operations move. */
    void (*progress)(void);

    /* From the agent of a restored process, with the gate shut: recreate everything in the new MPI.
     */
    int (*rebuild)(struct error *error);
};
