/* Sends and receives one message, in any mode, style and layout. */
#include "tests/programs/random/message.h"

#include "tests/programs/support/check.h"
#include "tests/programs/support/payload.h"

#include <stdlib.h>

typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int requested_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

/* Every payload is a slice of this, so a send whose request was freed needs no cleaning up. */
static int payloads[MESSAGE_SEEDS + MAX_MESSAGE_INTS];

void messages_prepare(void)
{
    for (int i = 0; i < MESSAGE_SEEDS + MAX_MESSAGE_INTS; i++) {
        payloads[i] = payload_value(0, i);
    }
}

void message_send(struct message *message)
{
    static blocking_send *const blocking[] = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    static requested_send *const nonblocking[] = {MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend};
    static requested_send *const persistent[] = {MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init,
                                                 MPI_Rsend_init};
    const int *values = &payloads[message->seed];
    MPI_Datatype type = MPI_INT;
    int count = message->count;
    if (message->derived_send_type) {
        MPI_Type_contiguous(count, MPI_INT, &type);
        MPI_Type_commit(&type);
        count = 1;
    }
    if (message->send_style == STYLE_BLOCKING) {
        blocking[message->mode](values, count, type, message->destination, message->tag,
                                message->comm);
    } else {
        (message->send_style == STYLE_PERSISTENT ? persistent : nonblocking)[message->mode](
            values, count, type, message->destination, message->tag, message->comm,
            &message->send_request);
    }
    if (message->send_style == STYLE_PERSISTENT) {
        MPI_Start(&message->send_request);
    }
    if (message->derived_send_type) {
        MPI_Type_free(&type);
    }
}

static void check_status(const struct message *message, const MPI_Status *status)
{
    int count = 0;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK_EQUAL(status->MPI_SOURCE, message->source);
    CHECK_EQUAL(status->MPI_TAG, message->tag);
    CHECK_EQUAL(count, message->count);
}

static int wanted_source(const struct message *message)
{
    return message->any_source ? MPI_ANY_SOURCE : message->source;
}

static int wanted_tag(const struct message *message)
{
    return message->any_tag ? MPI_ANY_TAG : message->tag;
}

void message_look(struct message *message, enum lookout lookout)
{
    int source = wanted_source(message);
    int tag = wanted_tag(message);
    MPI_Status status;
    if (lookout == LOOK_PROBE) {
        MPI_Probe(source, tag, message->comm, &status);
    } else if (lookout == LOOK_MPROBE) {
        MPI_Mprobe(source, tag, message->comm, &message->match, &status);
    } else if (lookout == LOOK_IPROBE) {
        for (int found = 0; !found;) {
            MPI_Iprobe(source, tag, message->comm, &found, &status);
        }
    } else {
        for (int found = 0; !found;) {
            MPI_Improbe(source, tag, message->comm, &found, &message->match, &status);
        }
    }
    check_status(message, &status);
}

static int room(const struct message *message)
{
    return message->count + message->spare;
}

/* Two integers for each that there is room for, and a guard. */
static int buffer_length(const struct message *message)
{
    return 2 * room(message) + 2;
}

static int position(const struct message *message, int index)
{
    if (message->layout == LAYOUT_REVERSED) {
        return index < room(message) / 2 ? room(message) + index : index - room(message) / 2;
    }
    return message->layout == LAYOUT_PLAIN ? index : 2 * index;
}

static MPI_Datatype layout_type(const struct message *message, int *count)
{
    MPI_Datatype type = MPI_INT;
    *count = room(message);
    if (message->layout == LAYOUT_PLAIN) {
        return type;
    }
    if (message->layout == LAYOUT_RESIZED) {
        MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &type);
    } else if (message->layout == LAYOUT_VECTOR) {
        MPI_Type_vector(*count, 1, 2, MPI_INT, &type);
        *count = 1;
    } else {
        const int lengths[] = {*count / 2, *count - *count / 2};
        const int offsets[] = {*count, 0};
        MPI_Type_indexed(2, lengths, offsets, MPI_INT, &type);
        *count = 1;
    }
    MPI_Type_commit(&type);
    return type;
}

void message_receive(struct message *message, MPI_Status *status)
{
    int source = wanted_source(message);
    int tag = wanted_tag(message);
    int count = 0;
    MPI_Datatype type = layout_type(message, &count);
    MPI_Request *request = &message->receive_request;
    int *values = message->values = untouched_new(buffer_length(message));
    bool blocking = message->receive_style == STYLE_BLOCKING;
    if (message->match != MPI_MESSAGE_NULL && blocking) {
        MPI_Mrecv(values, count, type, &message->match, status);
    } else if (message->match != MPI_MESSAGE_NULL) {
        MPI_Imrecv(values, count, type, &message->match, request);
    } else if (blocking) {
        MPI_Recv(values, count, type, source, tag, message->comm, status);
    } else if (message->receive_style == STYLE_NONBLOCKING) {
        MPI_Irecv(values, count, type, source, tag, message->comm, request);
    } else {
        MPI_Recv_init(values, count, type, source, tag, message->comm, request);
        MPI_Start(request);
    }
    if (type != MPI_INT) {
        MPI_Type_free(&type);
    }
}

uint64_t message_verify(struct message *message, const MPI_Status *status)
{
    check_status(message, status);
    uint64_t hash = (uint64_t)status->MPI_TAG;
    for (int i = 0; i < message->count; i++) {
        int *value = &message->values[position(message, i)];
        if (*value != payloads[message->seed + i]) {
            CHECK_FAIL("value %d of %d from %d with tag %d is %d, not %d", i, message->count,
                       message->source, message->tag, *value, payloads[message->seed + i]);
        }
        hash = hash * 31 + (uint64_t)*value;
        *value = UNTOUCHED;
    }
    CHECK_UNTOUCHED(message->values, buffer_length(message));
    free(message->values);
    message->values = NULL;
    return hash;
}
