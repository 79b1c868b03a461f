#include "libclient/mpi/p2p/partitioned.h"

#include <stdlib.h>

#include "common/memory.h"
#include "libclient/mpi/collectives/collective.h"
#include "libclient/mpi/objects/errhandler.h"
#include "libclient/mpi/p2p/transfer.h"
#include "libclient/mpi/requests/freed_requests.h"
#include "libclient/mpi/requests/progress.h"

#if FAMILY_HAS_MPI_4

enum {
    NO_TAG = -1
};

/* Requests with the same envelope are matched in the order in which they were made. */
struct envelope {
    uint64_t context;
    int world_rank; /* of the peer */
    int tag;
};

/* One end of a matched pair, or a sender's announcement that has yet to find its receive. */
struct channel {
    struct request_driver driver;
    struct list link; /* while it is unmatched */
    struct envelope envelope;
    int private_tag;
    bool sends;
    bool is_orphaned; /* its request was freed unmatched, and must still use up an announcement */
    bool has_sent;
    int partitions;
    int ready_count;
    struct request *message; /* while that is under way */
};

#define CHANNEL_AT(entry) CONTAINER_OF(entry, struct channel, link)

static struct {
    struct comm *comm;
    struct list announcements;
    struct list receives;
    struct map senders; /* by their private tags */
    int last_tag;
} channels = {
    .announcements = LIST_INIT(channels.announcements),
    .receives = LIST_INIT(channels.receives),
};

static struct channel *channel_of(const struct request *request)
{
    return (struct channel *)request->extras->driver;
}

static struct channel *take_first(struct list *list, struct envelope envelope)
{
    LIST_FOR_EACH (link, list) {
        const struct envelope *own = &CHANNEL_AT(link)->envelope;
        if (own->context == envelope.context && own->world_rank == envelope.world_rank &&
            own->tag == envelope.tag) {
            list_remove(link);
            return CHANNEL_AT(link);
        }
    }
    return NULL;
}

static bool take_announcement(const struct control_message *message, int sender)
{
    struct envelope envelope = {message->key, sender, (int)message->step};
    struct channel *channel = take_first(&channels.receives, envelope);
    if (!channel) {
        channel = try_alloc(1, sizeof *channel);
        if (!channel) {
            return false;
        }
        channel->envelope = envelope;
        list_append(&channels.announcements, &channel->link);
    }
    channel->private_tag = (int)message->number;
    if (channel->is_orphaned) {
        free(channel);
    }
    return true;
}

int partitioned_open(void)
{
    control_set_handler(CONTROL_PARTITIONED, take_announcement);
    MPI_Comm real;
    int result = REAL(Comm_dup, job.everyone, &real);
    if (result != MPI_SUCCESS) {
        return result;
    }
    channels.comm = comm_of(comm_adopt_duplicate(real, &comms.world));
    if (!channels.comm) {
        return MPI_ERR_NO_MEM;
    }
    channels.comm->is_private = true;
    collective_counter_rename(&channels.comm->counter, "partitioned communication");
    return MPI_SUCCESS;
}

static int announce(struct channel *channel)
{
    if (!map_reserve(&channels.senders, 1) || channels.senders.count >= (size_t)job_highest_tag()) {
        return MPI_ERR_NO_MEM;
    }
    do {
        channels.last_tag = channels.last_tag % job_highest_tag() + 1;
    } while (map_get(&channels.senders, (uint64_t)channels.last_tag));
    struct control_message announcement = {
        .kind = CONTROL_PARTITIONED,
        .step = (unsigned)channel->envelope.tag,
        .key = channel->envelope.context,
        .number = (uint64_t)channels.last_tag,
    };
    int result = control_send(channel->envelope.world_rank, announcement);
    if (result == MPI_SUCCESS) {
        channel->private_tag = channels.last_tag;
        map_put_reserved(&channels.senders, (uint64_t)channel->private_tag, channel);
    }
    return result;
}

static void seek_announcement(struct channel *channel)
{
    struct channel *announcement = take_first(&channels.announcements, channel->envelope);
    if (announcement) {
        channel->private_tag = announcement->private_tag;
        free(announcement);
    } else {
        list_append(&channels.receives, &channel->link);
    }
}

static int start_message(const struct request *request, struct channel *channel)
{
    if (!request_reserve()) {
        return MPI_ERR_NO_MEM;
    }
    struct transfer transfer = request->transfer;
    transfer.peer = channel->envelope.world_rank;
    transfer.tag = channel->private_tag;
    struct request *message = request_for_transfer(channel->sends ? REQUEST_SEND : REQUEST_RECEIVE,
                                                   channels.comm, transfer);
    message->mode = SEND_STANDARD;
    int result = channel->sends && !channel->has_sent ? transfer_copy_data(message) : MPI_SUCCESS;
    if (result == MPI_SUCCESS) {
        result = channel->sends ? transfer_start_send(message) : transfer_start_receive(message);
    }
    if (result == MPI_SUCCESS) {
        channel->message = message;
    } else {
        request_release(message);
    }
    return result;
}

static void finish_message(struct request *request, struct channel *channel)
{
    struct request *message = channel->message;
    channel->message = NULL;
    request_complete(request, message->result, channel->sends ? STATUS_EMPTY : message->status);
    if (!channel->sends) {
        request->status.MPI_SOURCE = request->transfer.peer;
        request->status.MPI_TAG = request->transfer.tag;
    }
    if (message->is_holding) {
        request_hold(request);
    }
    request_release(message);
}

static void poll_channel(struct request *request)
{
    struct channel *channel = channel_of(request);
    bool is_due = channel->sends ? channel->ready_count >= channel->partitions
                                 : channel->private_tag != NO_TAG;
    int result = !channel->message && is_due ? start_message(request, channel) : MPI_SUCCESS;
    if (result != MPI_SUCCESS) {
        request_complete(request, result, STATUS_EMPTY);
    } else if (channel->message && channel->sends && !channel->has_sent) {
        freed_requests_add(&freed_requests, channel->message);
        channel->message = NULL;
        channel->has_sent = true;
        request_complete(request, MPI_SUCCESS, STATUS_EMPTY);
    } else if (channel->message && request_poll(channel->message)) {
        finish_message(request, channel);
    }
}

static void release_channel(struct request_driver *driver)
{
    struct channel *channel = (struct channel *)driver;
    if (channel->sends && channel->private_tag != NO_TAG) {
        map_remove(&channels.senders, (uint64_t)channel->private_tag);
    }
    channel->is_orphaned = !list_is_empty(&channel->link);
    if (!channel->is_orphaned) {
        free(channel);
    }
}

/* With processes of another job there is no private communicator, so the MPI does it all. */
static int prepare_in_mpi(bool sends, const struct transfer *transfer, int partitions,
                          struct comm *comm, MPI_Info hints, MPI_Request *handle)
{
    struct request *request = opaque_new();
    if (!request) {
        return MPI_ERR_NO_MEM;
    }
    MPI_Request real;
    int result = sends ? REAL(Psend_init, transfer->buffer, partitions, transfer->count,
                              real_datatype(transfer->datatype), transfer->peer, transfer->tag,
                              comm->object.real.comm, real_info(hints), &real)
                       : REAL(Precv_init, transfer->buffer, partitions, transfer->count,
                              real_datatype(transfer->datatype), transfer->peer, transfer->tag,
                              comm->object.real.comm, real_info(hints), &real);
    if (result == MPI_SUCCESS) {
        *handle = opaque_adopt_persistent(request, real, comm);
    } else {
        request_release(request);
    }
    return result;
}

static int prepare_channel(bool sends, const struct transfer *whole, int partitions,
                           struct comm *comm, MPI_Request *handle)
{
    struct channel *channel = request_reserve() ? try_alloc(1, sizeof *channel) : NULL;
    if (!channel) {
        return MPI_ERR_NO_MEM;
    }
    *channel = (struct channel){
        .driver = {poll_channel, release_channel},
        .envelope = {comm->counter.context, comm_world_rank(comm, whole->peer), whole->tag},
        .private_tag = NO_TAG,
        .sends = sends,
        .partitions = partitions,
    };
    list_init(&channel->link);
    struct request *request = request_for_transfer(REQUEST_PARTITIONED, comm, *whole);
    request->is_persistent = true;
    request_extras(request)->driver = &channel->driver;
    int result = MPI_SUCCESS;
    if (whole->peer != MPI_PROC_NULL && sends) {
        result = announce(channel);
    } else if (whole->peer != MPI_PROC_NULL) {
        seek_announcement(channel);
    }
    if (result == MPI_SUCCESS) {
        *handle = request_handle(request);
    } else {
        request_release(request);
    }
    return result;
}

int partitioned_prepare(enum request_kind direction, const void *buffer, int partitions,
                        MPI_Count count, MPI_Datatype datatype, int peer, int tag, MPI_Comm comm,
                        MPI_Info hints, MPI_Request *handle)
{
    struct comm *context = comm_of(comm);
    struct transfer transfer = {(void *)buffer, count, datatype, peer, tag};
    bool sends = direction == REQUEST_SEND;
    if (!context) {
        return MPI_ERR_COMM;
    }
    if (!context->local) {
        return prepare_in_mpi(sends, &transfer, partitions, context, hints, handle);
    }
    if (partitions < 0) {
        return MPI_ERR_ARG;
    }
    if (count < 0 || __builtin_mul_overflow(count, partitions, &transfer.count)) {
        return MPI_ERR_COUNT;
    }
    /* As for a send in both directions, since there are no wildcards. */
    int result = transfer_check_send(context, &transfer);
    return result == MPI_SUCCESS ? prepare_channel(sends, &transfer, partitions, context, handle)
                                 : result;
}

int partitioned_start(struct request *request)
{
    channel_of(request)->ready_count = 0;
    request->state = REQUEST_IN_LAYER;
    if (request->transfer.peer == MPI_PROC_NULL) {
        MPI_Status status = {.MPI_SOURCE = MPI_PROC_NULL, .MPI_TAG = MPI_ANY_TAG};
        request_complete(request, MPI_SUCCESS, status);
    } else {
        freed_requests_visit(&freed_requests);
        request_poll(request);
    }
    return MPI_SUCCESS;
}

static bool is_the_mpis(const struct request *request)
{
    return request && request->kind == REQUEST_OPAQUE;
}

static int check_partition(const struct request *request, bool sends, int partition)
{
    if (!request || request->kind != REQUEST_PARTITIONED || channel_of(request)->sends != sends ||
        (sends && request->state == REQUEST_INACTIVE)) {
        return MPI_ERR_REQUEST;
    }
    if (partition < 0 || partition >= channel_of(request)->partitions) {
        errhandler_blame(request->subject, MPI_ERR_ARG);
        return MPI_ERR_ARG;
    }
    return MPI_SUCCESS;
}

static int mark_ready(struct request *request, int partition)
{
    if (is_the_mpis(request)) {
        return REAL(Pready, partition, request->object.real.request);
    }
    int result = check_partition(request, true, partition);
    if (result == MPI_SUCCESS && request->state == REQUEST_IN_LAYER) {
        channel_of(request)->ready_count++;
        poll_channel(request);
    }
    return result;
}

int partitioned_ready_range(int first, int last, MPI_Request handle)
{
    int result = first <= last ? MPI_SUCCESS : MPI_ERR_ARG;
    for (int64_t partition = first; partition <= last && result == MPI_SUCCESS; partition++) {
        result = mark_ready(request_of(handle), (int)partition);
    }
    return result;
}

int partitioned_ready_list(int count, const int *partitions, MPI_Request handle)
{
    int result = count < 0 || (count > 0 && !partitions) ? MPI_ERR_ARG : MPI_SUCCESS;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++) {
        result = mark_ready(request_of(handle), partitions[i]);
    }
    return result;
}

int partitioned_has_arrived(MPI_Request handle, int partition, int *has_arrived)
{
    struct request *request = request_of(handle);
    *has_arrived = true;
    if (is_the_mpis(request)) {
        return REAL(Parrived, request->object.real.request, partition, has_arrived);
    }
    int result =
        handle == MPI_REQUEST_NULL ? MPI_SUCCESS : check_partition(request, false, partition);
    if (result == MPI_SUCCESS && request && request->state != REQUEST_INACTIVE &&
        !request_poll(request)) {
        *has_arrived = false;
        request_note_vain_test(request);
    }
    return result;
}

#else

int partitioned_open(void)
{
    return MPI_SUCCESS;
}

int partitioned_start(struct request *request)
{
    (void)request;
    return MPI_ERR_REQUEST;
}

#endif
