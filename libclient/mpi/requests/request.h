/* Requests: the program's, and those that stand behind its blocking calls. */
#pragma once

#include "libclient/mpi/core/recipe.h"
#include "libclient/mpi/objects/comm.h"

enum request_kind {
    REQUEST_SEND,
    REQUEST_RECEIVE,
    REQUEST_OPAQUE, /* a collective, file or one-sided operation, which the MPI sees through */
    REQUEST_PAIR,   /* MPI_Isendrecv */
    REQUEST_GENERALIZED,
    REQUEST_PARTITIONED,
};

enum request_state {
    REQUEST_INACTIVE,
    REQUEST_IN_MPI,
    REQUEST_IN_LAYER, /* active, with nothing left in the MPI */
    REQUEST_COMPLETE, /* and the program has not been told yet */
};

enum send_mode {
    SEND_STANDARD, /* ready sends too: after a restart their receive may not be posted yet */
    SEND_SYNCHRONOUS,
    SEND_BUFFERED,
};

/* A send's or a receive's arguments, as the program gave them. */
struct transfer {
    void *buffer;
    MPI_Count count;
    MPI_Datatype datatype;
    int peer;
    int tag;
};

struct request;

/* Of a request that a higher part of the layer carries out. */
struct request_driver {
    void (*poll)(struct request *request);
    void (*release)(struct request_driver *driver);
};

/* What few requests need. All of it is owned, and freed with the request. */
struct request_extras {
    struct recipe *recipe;
    void *packed;                    /* a copy of the data to send */
    struct message *message;         /* its real request fills this, and not the program's buffer */
    struct synchronous *synchronous; /* synchronous.c's */
    struct generalized *generalized; /* generalized.c's */
    struct request *parts[2];        /* of a pair: the receive, then the send */
    struct request_driver *driver;
    struct comm *unborn;
    struct object *op;          /* of a reduction, if it is the program's own */
    uint64_t collective_number; /* of a persistent one, among those of its communicator */
};

struct request {
    struct object object;   /* its `link` is for whoever holds the request in the program's place */
    struct list link;       /* while it is in the MPI */
    struct object *subject; /* its communicator, file or window; owned, and may be NULL */
    struct object *datatype; /* owned, if it is derived */
    struct request_extras *extras;
    struct transfer transfer;
    enum request_kind kind;
    enum request_state state;
    enum send_mode mode;
    bool is_persistent;
    bool is_freed;
    bool is_counted; /* a receive whose message has been counted already */
    bool is_holding; /* a receive whose message is counted as held */
    uint64_t serial; /* a receive's place in the order of posting */
    int result;
    MPI_Status status;
    struct request_extras extras_room; /* last, to keep it out of the way of the others */
};

struct requests {
    struct list posted;    /* receives that may have no message yet, in the order of posting */
    struct list finishing; /* all else that is in the MPI, which a drain must see through */
    uint64_t last_serial;
    struct list *spare; /* chained through link.next */
};

INTERNAL struct requests requests;

bool requests_add_spare(void);
struct request_extras *request_extras(struct request *request) __attribute__((returns_nonnull));
void request_free_extras(struct request *request);

ALWAYS_INLINE void request_make_spare(struct request *request)
{
    request->object.kind = OBJECT_NONE;
    request->link.next = requests.spare;
    requests.spare = &request->link;
}

/* Allocates only when more are in use than ever before. False if there is no memory. */
ALWAYS_INLINE bool request_reserve(void)
{
    return !UNLIKELY(!requests.spare) || requests_add_spare();
}

/* Inactive. Takes the one that was reserved, with no wait in between. */
ALWAYS_INLINE struct request *request_new(enum request_kind kind, struct object *subject)
{
    struct request *request = CONTAINER_OF(requests.spare, struct request, link);
    requests.spare = request->link.next;
    request->object.kind = OBJECT_REQUEST;
    request->subject = object_retain(subject);
    request->datatype = NULL;
    request->kind = kind;
    request->state = REQUEST_INACTIVE;
    request->is_persistent = false;
    request->is_counted = false;
    return request;
}

ALWAYS_INLINE struct request *request_for_transfer(enum request_kind kind, struct comm *comm,
                                                   struct transfer transfer)
{
    struct request *request = request_new(kind, &comm->object);
    request->transfer = transfer;
    request->datatype = object_retain(object_of(HANDLE(transfer.datatype), OBJECT_DATATYPE));
    return request;
}

/* The program is told of its outcome, or never will be. */
ALWAYS_INLINE void request_deactivate(struct request *request)
{
    if (request->is_holding) {
        message_counters_hand_over(status_bytes(&request->status));
        request->is_holding = false;
    }
    request->state = REQUEST_INACTIVE;
}

/* Not while it is in the MPI. */
ALWAYS_INLINE void request_release(struct request *request)
{
    request_deactivate(request);
    if (UNLIKELY(request->extras)) {
        request_free_extras(request);
    }
    object_release(request->datatype);
    object_release(request->subject);
    request_make_spare(request);
}

static inline struct request *request_of(MPI_Request handle)
{
    return object_of(HANDLE(handle), OBJECT_REQUEST);
}

static inline MPI_Request request_handle(const struct request *request)
{
    return (MPI_Request)request->object.handle;
}

/* For a send, a receive or a persistent collective. */
static inline struct comm *request_comm(const struct request *request)
{
    return (struct comm *)request->subject;
}

static inline void request_enter_mpi(struct request *request, struct list *list)
{
    request->state = REQUEST_IN_MPI;
    request->status = STATUS_EMPTY;
    list_append(list, &request->link);
}

static inline void request_complete(struct request *request, int result, MPI_Status status)
{
    request->state = REQUEST_COMPLETE;
    request->result = result;
    request->status = status;
}

/* A receive has its message. Until the program is told, the layer holds it. */
static inline void request_hold(struct request *request)
{
    message_counters_hold(status_bytes(&request->status));
    request->is_holding = true;
}
