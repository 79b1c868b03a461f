#include "libclient/mpi/requests/message.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/values/size.h"
#include "libclient/mpi/core/span.h"

/* Enough to keep a network busy, and few enough to test one by one. */
enum {
    MOST_PULLS_AT_ONCE = 32,
    MOST_PULLS_PER_TURN = 4096
};

struct messages messages = {
    .matched = LIST_INIT(messages.matched),
    .pulling = LIST_INIT(messages.pulling),
};

void messages_open(void)
{
    void *const *matching_transport = half_mpi_symbol("ompi_mtl");
    messages.has_faulty_matching = matching_transport && *matching_transport &&
                                   half_library_symbol("libfabric.so.1", "fi_version");
}

/* Made beforehand: a message that has been matched cannot be put back. */
static struct message *spare;

static bool reserve(void)
{
    spare = spare ? spare : try_alloc(1, sizeof *spare);
    return spare != NULL;
}

static struct message *count_in(struct comm *comm, MPI_Status status, struct list *list)
{
    struct message *message = spare;
    spare = NULL;
    message->comm = comm;
    message->status = status;
    list_append(list, &message->link);

    int sender = comm_world_rank(comm, status.MPI_SOURCE);
    if (sender >= 0) {
        message_counters_add_receive(sender);
    }
    message_counters_hold(status_bytes(&status));
    return message;
}

int message_probe(struct comm *comm, int source, int tag, struct message **message)
{
    *message = NULL;
    if (!reserve()) {
        return MPI_ERR_NO_MEM;
    }
    int found = 0;
    MPI_Message real;
    MPI_Status status = STATUS_EMPTY;
    int result = REAL(Improbe, source, tag, comm->object.real.comm, &found, &real, &status);
    if (result == MPI_SUCCESS && found) {
        *message = count_in(comm, status, &messages.matched);
        (*message)->real = real;
    }
    return result;
}

int message_peek(struct comm *comm, int *found, MPI_Status *status)
{
    *status = STATUS_EMPTY;
    return REAL(Iprobe, MPI_ANY_SOURCE, MPI_ANY_TAG, comm->object.real.comm, found, status);
}

int message_take_plainly(struct comm *comm, MPI_Status status, struct message **message)
{
    uint64_t bytes = status_bytes(&status);
    void *payload = reserve() ? malloc(bytes ? bytes : 1) : NULL;
    if (!payload) {
        return MPI_ERR_NO_MEM;
    }
    MPI_Request pull;
    struct span span = span_of((MPI_Count)bytes, PREDEFINED(MPI_PACKED));
    int result = REAL(Irecv, payload, span.count, span.datatype, status.MPI_SOURCE, status.MPI_TAG,
                      comm->object.real.comm, &pull);
    span_release(span);
    if (result != MPI_SUCCESS) {
        free(payload);
        return result;
    }
    *message = count_in(comm, status, &messages.pulling);
    (*message)->state = MESSAGE_PULLING;
    (*message)->pull = pull;
    (*message)->payload = payload;
    messages.stored_bytes += bytes;
    return MPI_SUCCESS;
}

int message_take_any(struct comm *comm, struct message **message)
{
    if (!messages.has_faulty_matching) {
        return message_probe(comm, MPI_ANY_SOURCE, MPI_ANY_TAG, message);
    }
    *message = NULL;
    int found = 0;
    MPI_Status status;
    int result = message_peek(comm, &found, &status);
    return result == MPI_SUCCESS && found ? message_take_plainly(comm, status, message) : result;
}

struct message *message_from_payload(struct comm *comm, MPI_Status status, const void *payload)
{
    uint64_t bytes = status_bytes(&status);
    struct message *message = try_alloc(1, sizeof *message);
    void *copy = try_copy(payload, bytes, 1);
    if (!message || !copy) {
        free(message);
        free(copy);
        return NULL;
    }
    message->comm = comm;
    message->status = status;
    message->state = MESSAGE_STORED;
    message->payload = copy;
    list_init(&message->link);
    messages.stored_bytes += bytes;
    message_counters_hold(bytes);
    return message;
}

static void free_message(struct message *message)
{
    uint64_t bytes = status_bytes(&message->status);
    if (message->payload) {
        messages.stored_bytes -= bytes;
    }
    message_counters_hand_over(bytes);
    list_remove(&message->link);
    free(message->payload);
    free(message);
}

static int start_pull(struct message *message, struct error *error)
{
    uint64_t bytes = status_bytes(&message->status);
    void *payload = malloc(bytes ? bytes : 1);
    if (!payload) {
        return FAIL(error, ENOMEM, "has no memory to stash a message of %s",
                    size_format(bytes).text);
    }
    struct span span = span_of((MPI_Count)bytes, PREDEFINED(MPI_PACKED));
    int result = REAL(Imrecv, payload, span.count, span.datatype, &message->real, &message->pull);
    span_release(span);
    if (result != MPI_SUCCESS) {
        free(payload);
        return FAIL(error, EIO, "could not stash a message: MPI_Imrecv gave error %d", result);
    }
    message->payload = payload;
    message->state = MESSAGE_PULLING;
    messages.stored_bytes += bytes;
    list_remove(&message->link);
    list_append(&messages.pulling, &message->link);
    return 0;
}

/* Returns 1 if it is stored now. */
static int test_pull(struct message *message, struct error *error)
{
    int is_done = 0;
    int result = REAL(Test, &message->pull, &is_done, MPI_STATUS_IGNORE);
    if (result != MPI_SUCCESS || is_done) {
        message->state = MESSAGE_STORED;
        message->status.MPI_ERROR = result;
        list_remove(&message->link);
        counter_add(&message_counters.moves, 1);
    }
    if (result != MPI_SUCCESS) {
        return FAIL(error, EIO, "could not stash a message: the MPI gave error %d", result);
    }
    return is_done;
}

int messages_pull(struct error *error)
{
    int in_progress = 0;
    LIST_FOR_EACH (link, &messages.pulling) {
        int stored = test_pull(CONTAINER_OF(link, struct message, link), error);
        if (stored < 0) {
            return stored;
        }
        in_progress += !stored;
    }
    for (int i = 0; i < MOST_PULLS_PER_TURN && in_progress < MOST_PULLS_AT_ONCE; i++) {
        if (list_is_empty(&messages.matched)) {
            break;
        }
        struct message *message = CONTAINER_OF(messages.matched.next, struct message, link);
        int stored = start_pull(message, error);
        if (stored == 0) {
            stored = test_pull(message, error);
        }
        if (stored < 0) {
            return stored;
        }
        in_progress += !stored;
    }
    return 0;
}

int message_check_receive(const struct message *message, const struct transfer *transfer)
{
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result = REAL(Recv, transfer->buffer, span.count, span.datatype, MPI_PROC_NULL, 0,
                      message->comm->object.real.comm, MPI_STATUS_IGNORE);
    span_release(span);
    return result;
}

/*
 * A send to self lays the bytes out by the receiver's datatype, also when they end in the middle of
 * one. It is given no more than fits, because Open MPI would write past the buffer.
 */
static int unpack(const struct message *message, const struct transfer *transfer,
                  MPI_Status *status)
{
    MPI_Datatype datatype = real_datatype(transfer->datatype);
    MPI_Count element_size = 0;
    REAL(Type_size_x, datatype, &element_size);
    uint64_t room = (uint64_t)element_size * (uint64_t)transfer->count;
    uint64_t bytes = status_bytes(&message->status);
    bool fits = bytes <= room;

    struct span from = span_of((MPI_Count)(fits ? bytes : room), PREDEFINED(MPI_PACKED));
    struct span to = span_of(transfer->count, datatype);
    int result = REAL(Sendrecv, message->payload, from.count, from.datatype, 0, 0, transfer->buffer,
                      to.count, to.datatype, 0, 0, job.alone, MPI_STATUS_IGNORE);
    span_release(from);
    span_release(to);

    *status = message->status;
    if (!fits) {
        status_truncate(status, room);
        return MPI_ERR_TRUNCATE;
    }
    return result;
}

static void complete_from_payload(struct message *message, struct request *receive, int result)
{
    MPI_Status status = message->status;
    if (result == MPI_SUCCESS) {
        result = unpack(message, &receive->transfer, &status);
    }
    request_complete(receive, result, status);
    request_hold(receive);
    free_message(message);
}

static void receive_directly(struct message *message, struct request *receive)
{
    const struct transfer *transfer = &receive->transfer;
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result = REAL(Imrecv, transfer->buffer, span.count, span.datatype, &message->real,
                      &receive->object.real.request);
    span_release(span);
    if (result == MPI_SUCCESS) {
        request_enter_mpi(receive, &requests.finishing);
    } else {
        request_complete(receive, result, message->status);
    }
    free_message(message);
}

void message_deliver(struct message *message, struct request *receive)
{
    counter_add(&message_counters.moves, 1);
    receive->is_counted = true;
    if (message->state == MESSAGE_MATCHED) {
        receive_directly(message, receive);
    } else if (message->state == MESSAGE_STORED) {
        complete_from_payload(message, receive, message->status.MPI_ERROR);
    } else {
        list_remove(&message->link);
        receive->object.real.request = message->pull;
        request_extras(receive)->message = message;
        request_enter_mpi(receive, &requests.finishing);
    }
}

void message_finish_delivery(struct request *receive)
{
    struct message *message = receive->extras->message;
    receive->extras->message = NULL;
    complete_from_payload(message, receive, receive->result);
}

void message_discard(struct message *message)
{
    struct error ignored;
    if (message->state == MESSAGE_MATCHED) {
        start_pull(message, &ignored);
    }
    if (message->state == MESSAGE_PULLING) {
        REAL(Wait, &message->pull, MPI_STATUS_IGNORE);
    }
    free_message(message);
}
