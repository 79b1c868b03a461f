/*
 * Small messages from the layer in one rank to the layer in another, on a private communicator.
 * Those between two ranks arrive in order. Nothing here blocks.
 */
#pragma once

#include "libclient/mpi/core/job.h"

enum control_kind {
    /* These count in the bookmarks, so a drain waits for them. */
    CONTROL_NOTICE,
    CONTROL_RELEASE,
    CONTROL_VOID,
    CONTROL_POSTED,
    CONTROL_COMPLETED,
    CONTROL_FLUSH_NOTICE,
    CONTROL_PARTITIONED,
    /* These do not. A drain sees its own handshakes through, and tokens can be sent again. */
    CONTROL_HELD,
    CONTROL_HELD_SEEN,
    CONTROL_TOKEN,
    CONTROL_FLUSH_READY,
    CONTROL_KINDS,
};

struct control_message {
    enum control_kind kind;
    unsigned step;
    uint64_t key;
    uint64_t number;
    uint64_t round;
};

/* Returns false if it has no memory. That poll fails, and the next brings the same message again.
 */
typedef bool control_handler(const struct control_message *message, int sender);

void control_set_handler(enum control_kind kind, control_handler *handler);

/* After job_open(), in a restored process too. */
void control_open(void);
void control_close(void);

int control_send(int world_rank, struct control_message message);

/* Lets the MPI progress, and handles at most one message. */
int control_poll(bool *handled);
/* The same, for one who awaits a message: it tries for a while, in one crossing to the MPI. */
int control_spin(bool *handled);
/* A send, and such a try for the answer, in the same crossing. */
int control_send_and_spin(int world_rank, const struct control_message *message);
void control_poll_all(void);
bool control_is_flushed(void);

/* Lets the MPI progress, and no more. */
void control_let_progress(void);

/*
 * A drain trusts that its quota names exactly the messages sent before the bookmarks. A rank that
 * runs on after a failed round, while a peer has yet to hear of the failure, would break that. So
 * from its bookmark until the job is quiescent, a rank voids the round at each peer before it sends
 * that peer anything more.
 */

INTERNAL uint64_t control_unsettled_round; /* zero if there is none */

void control_set_unsettled_round(uint64_t round);
void control_void_round_at(int world_rank);
bool control_is_void(uint64_t round);

/* Before any message that will be counted. */
static inline void control_precede_send(int world_rank)
{
    if (UNLIKELY(control_unsettled_round)) {
        control_void_round_at(world_rank);
    }
}
