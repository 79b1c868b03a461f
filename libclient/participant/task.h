/* Delegated tasks: the parts of a round that a parked thread of the program's carries out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum task_kind {
    TASK_ANNOUNCE, /* send whatever must be counted in the bookmark */
    TASK_DRAIN,
    TASK_TELL,  /* runs the program's callback; never given to the transport */
    TASK_SERVE, /* the gate's own, until the drain: let other ranks' calls finish */
};

struct delegated_task {
    enum task_kind kind;
    uint64_t round;
    uint64_t quota;
    uint64_t snapshot;
    bool saving;
    bool is_in_collective; /* a thread keeps the transport busy, in one that was abandoned */
    /* Results. */
    uint64_t drained_messages;
    uint64_t drained_bytes;
    struct error error;
};

enum task_state {
    TASK_PENDING,
    TASK_DONE,
    TASK_FAILED,
    TASK_IMPOSSIBLE, /* because of that thread */
};
