/*
 * What the agent needs from whatever carries the program's messages. The MPI layer implements it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "libclient/participant/task.h"

/* As a snapshot of regions has it; see proto/snapshot.proto. */
struct stashed_message {
    uint32_t communicator;
    uint32_t peers;
    int source;
    int tag;
    uint64_t bytes;
    const void *payload;
};

typedef int stash_visitor(const struct stashed_message *message, void *context,
                          struct error *error);

struct transport {
    /*
     * Collectives over all ranks, used to join a job: from the thread that initialises the MPI, or
     * from the agent after a restart.
     */
    int (*broadcast)(void *bytes, size_t size, int root, struct error *error);
    int (*maximum)(uint64_t *value, struct error *error);
    /* Fills in the other ranks' values, which are zero before and below 2^63. May be NULL. */
    int (*gather)(uint64_t *by_rank, int ranks, struct error *error);

    /* Whether the task is done with no call to the MPI. From the agent, while no thread is in it.
     */
    bool (*is_needless)(const struct delegated_task *task);
    /*
     * Does a little of the task, and never blocks. From a parked thread, again and again until the
     * next order, even once it is done: peers may need this rank to make progress.
     */
    enum task_state (*advance)(struct delegated_task *task);

    /*
     * Whether the agent may call advance() now, beside threads that compute: it would run none of
     * the program's code. May be NULL, for never.
     */
    bool (*allows_stand_in)(void);

    /* From the agent: every rank has drained, and no thread is at a task. */
    void (*conclude)(void);

    /* From a thread that waits for the others to align: lets its pending operations move. */
    void (*progress)(void);

    /*
     * Whether other ranks may be in calls that end only if this one lets its transport progress.
     * From the agent. May be NULL.
     */
    bool (*must_serve)(void);

    /*
     * From the agent of a restored process, while the program's threads are still frozen, so with
     * no allocation: brings back the memory that they may touch at once. May be NULL.
     */
    int (*reconnect)(struct error *error);

    /* From the agent of a restored process, with the gate shut: recreate everything in the new MPI.
     */
    int (*rebuild)(struct error *error);

    /* The rest is for regions, from inside the gate. */

    /* Describes an operation that the program has begun and not finished, or gives NULL. */
    const char *(*find_live_operation)(void);
    /* At ckpt_restore(). Messages can be saved on the communicators that exist now. */
    void (*number_communicators)(void);
    /* From the agent, at quiescence. Refuses a message that could not be restored. */
    int (*list_stash)(stash_visitor *visit, void *context, struct error *error);
    bool (*can_stash)(const struct stashed_message *message);
    /* Copies the payload. */
    int (*stash)(const struct stashed_message *message, struct error *error);
};
