/*
 * Messages that the layer has taken out of the MPI's matching, for a drain or for MPI_Mprobe. From
 * then on they count as received. Their payload stays with the MPI until a drain pulls it.
 */
#pragma once

#include "libclient/mpi/requests/request.h"

enum message_state {
    MESSAGE_MATCHED,
    MESSAGE_PULLING,
    MESSAGE_STORED,
};

/* stash.c's. A receive may name the source, the tag, both or neither, and finds a queue for each.
 */
enum {
    BY_ENVELOPE,
    BY_SOURCE,
    BY_TAG,
    BY_ARRIVAL,
    QUEUE_KINDS
};

struct stash_place {
    struct list links[QUEUE_KINDS];
    struct queue *queues[QUEUE_KINDS];
    uint64_t number;      /* among the arrivals with its envelope */
    uint64_t last_serial; /* of the receives that were posted before it arrived */
    uint64_t overtaken_by;
};

struct message {
    struct comm *comm;
    MPI_Status status;
    enum message_state state;
    MPI_Message real;
    MPI_Request pull;
    void *payload;
    struct list link;   /* until it is stored */
    uint64_t held_send; /* if not zero, a synchronous send that waits for a release */
    struct stash_place place;
};

struct messages {
    struct list matched;
    struct list pulling;
    uint64_t stored_bytes; /* of payloads, those being pulled included */
    /*
     * Over libfabric, Open MPI's matched receives can lose their message, or leave its sender
     * waiting. So there the layer makes none that the program has not asked for.
     */
    bool has_faulty_matching;
};

extern struct messages messages;

/* Once each MPI runs. */
void messages_open(void);

/* Like MPI_Improbe, for a source that is not MPI_PROC_NULL. Gives NULL if there is none. */
int message_probe(struct comm *comm, int source, int tag, struct message **message);
/* The next of any source and tag, for the layer itself. With faulty matching its pull begins. */
int message_take_any(struct comm *comm, struct message **message);
/* The two steps of that, with faulty matching. */
int message_peek(struct comm *comm, int *found, MPI_Status *status);
int message_take_plainly(struct comm *comm, MPI_Status status, struct message **message);

/* One that an earlier run saved. Its sender has not counted it, so neither does this. NULL if there
 * is no memory. */
struct message *message_from_payload(struct comm *comm, MPI_Status status, const void *payload);

/* Moves payloads into the layer's memory, a few at a time. Never blocks. */
int messages_pull(struct error *error);

static inline bool messages_are_stored(void)
{
    return list_is_empty(&messages.matched) && list_is_empty(&messages.pulling);
}

/* Whether the receive's arguments are valid. A receive that is not must leave the message be. */
int message_check_receive(const struct message *message, const struct transfer *transfer);

/*
 * Makes the message the receive's, and frees it when that is complete. Take it out of the stash
 * first.
 */
void message_deliver(struct message *message, struct request *receive);
/* For a receive that took over a pull, when that is complete. */
void message_finish_delivery(struct request *receive);

/* For one that nobody will receive, and whose send is complete. */
void message_discard(struct message *message);
