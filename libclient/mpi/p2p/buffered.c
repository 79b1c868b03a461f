#include "libclient/mpi/p2p/buffered.h"

#include <limits.h>
#include <stdlib.h>

#include "common/memory.h"
#include "libclient/mpi/p2p/transfer.h"
#include "libclient/mpi/requests/freed_requests.h"
#include "libclient/mpi/requests/progress.h"

struct attachment {
    void *buffer;
    MPI_Count size;
};

static struct attachment attached; /* to the process */
static MPI_Count used_room;        /* of that one */
static struct map by_context;      /* of the communicator */
static struct map by_session;

static bool has_own_buffer(const struct comm *comm)
{
    return map_get(&by_context, comm->counter.context) != NULL;
}

static bool is_automatic(const void *buffer)
{
#ifdef MPI_BUFFER_AUTOMATIC
    return buffer == MPI_BUFFER_AUTOMATIC;
#else
    (void)buffer;
    return false;
#endif
}

static MPI_Count room_for(const struct request *send)
{
    bool has_data = send->extras && send->extras->packed;
    if (has_own_buffer(request_comm(send))) {
        return 0;
    }
    return (has_data ? send->transfer.count : 0) + MPI_BSEND_OVERHEAD;
}

static void give_back_room(const struct request *send)
{
    used_room -= room_for(send);
}

static struct freed_requests on_their_way = FREED_REQUESTS_INIT(on_their_way, give_back_room);

int buffer_attach(void *buffer, MPI_Count size)
{
    size = is_automatic(buffer) ? 0 : size;
    if (size < 0) {
        return MPI_ERR_ARG;
    }
    if (attached.buffer) {
        return MPI_ERR_BUFFER;
    }
    attached.buffer = buffer;
    attached.size = size;
    return MPI_SUCCESS;
}

static struct request *find_unsent(const struct comm *owner)
{
    freed_requests_visit(&on_their_way);
    LIST_FOR_EACH (link, &on_their_way.requests) {
        struct request *send = CONTAINER_OF(link, struct request, object.link);
        if (owner ? request_comm(send) == owner : !has_own_buffer(request_comm(send))) {
            return send;
        }
    }
    return NULL;
}

int buffer_flush(MPI_Comm handle)
{
    const struct comm *owner = comm_of(handle);
    if (!owner && handle != MPI_COMM_NULL) {
        return MPI_ERR_COMM;
    }
    for (const struct request *send = find_unsent(owner); send; send = find_unsent(owner)) {
        request_show_wait(send);
        gate_idle();
    }
    gate_end_wait();
    return MPI_SUCCESS;
}

int buffer_begin_flush(MPI_Request *handle)
{
    if (!request_reserve()) {
        return MPI_ERR_NO_MEM;
    }
    struct request *flush = request_new(REQUEST_SEND, NULL);
    request_complete(flush, MPI_SUCCESS, STATUS_EMPTY);
    *handle = request_handle(flush);
    return MPI_SUCCESS;
}

int buffer_detach_large(void *buffer, MPI_Count *size)
{
    if (!buffer) {
        return MPI_ERR_ARG;
    }
    buffer_flush(MPI_COMM_NULL);
    *(void **)buffer = attached.buffer;
    *size = attached.size;
    attached.buffer = NULL;
    attached.size = 0;
    return MPI_SUCCESS;
}

int buffer_detach(void *buffer, int *size)
{
    MPI_Count large = 0;
    int result = buffer_detach_large(buffer, &large);
    *size = large <= INT_MAX ? (int)large : MPI_UNDEFINED;
    return result;
}

/* NULL for an owner that does not exist. */
static struct map *find_map(enum object_kind kind, handle_t owner, uint64_t *key)
{
    const struct comm *comm = kind == OBJECT_COMM ? comm_of((MPI_Comm)owner) : NULL;
    *key = comm ? comm->counter.context : owner;
    if (kind == OBJECT_COMM) {
        return comm ? &by_context : NULL;
    }
    return object_of(owner, kind) ? &by_session : NULL;
}

/* The room that a communicator's messages take is counted anew, since its buffer is another now. */
static void count_room(void)
{
    used_room = 0;
    LIST_FOR_EACH (link, &on_their_way.requests) {
        used_room += room_for(CONTAINER_OF(link, struct request, object.link));
    }
}

int buffer_attach_to(enum object_kind kind, handle_t owner, void *buffer, MPI_Count size)
{
    uint64_t key = 0;
    struct map *map = find_map(kind, owner, &key);
    if (!map || (size < 0 && !is_automatic(buffer))) {
        return !map && kind == OBJECT_COMM ? MPI_ERR_COMM : MPI_ERR_ARG;
    }
    if (map_get(map, key)) {
        return MPI_ERR_BUFFER;
    }
    struct attachment *own = map_reserve(map, 1) ? try_alloc(1, sizeof *own) : NULL;
    if (!own) {
        return MPI_ERR_NO_MEM;
    }
    *own = (struct attachment){buffer, is_automatic(buffer) ? 0 : size};
    map_put_reserved(map, key, own);
    count_room();
    return MPI_SUCCESS;
}

int buffer_detach_large_from(enum object_kind kind, handle_t owner, void *buffer, MPI_Count *size)
{
    uint64_t key = 0;
    struct map *map = find_map(kind, owner, &key);
    if (!map || !buffer) {
        return !map && kind == OBJECT_COMM ? MPI_ERR_COMM : MPI_ERR_ARG;
    }
    if (kind == OBJECT_COMM && map_get(map, key)) {
        buffer_flush((MPI_Comm)owner);
    }
    AUTO_FREE struct attachment *own = map_remove(map, key);
    *(void **)buffer = own ? own->buffer : NULL;
    *size = own ? own->size : 0;
    return MPI_SUCCESS;
}

int buffer_detach_from(enum object_kind kind, handle_t owner, void *buffer, int *size)
{
    MPI_Count large = 0;
    int result = buffer_detach_large_from(kind, owner, buffer, &large);
    *size = large <= INT_MAX ? (int)large : MPI_UNDEFINED;
    return result;
}

/* The MPI has no buffer. It sends what it would have sent without one, and else gives its error. */
static int send_without_room(const struct comm *comm, const struct transfer *transfer)
{
    int destination = comm_world_rank(comm, transfer->peer);
    control_precede_send(destination);
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result = REAL(Bsend, transfer->buffer, span.count, span.datatype, transfer->peer,
                      transfer->tag, comm->object.real.comm);
    span_release(span);
    if (result == MPI_SUCCESS && destination >= 0) {
        message_counters_add_send(destination);
        synchronous_note_send(comm, destination, transfer->tag);
    }
    return result;
}

static bool make_room(MPI_Count needed)
{
    if (used_room + needed > attached.size) {
        freed_requests_visit(&on_their_way);
    }
    return needed == 0 || used_room + needed <= attached.size || is_automatic(attached.buffer) ||
           by_session.count > 0;
}

int buffered_send(struct comm *comm, const struct transfer *transfer)
{
    if (!request_reserve()) {
        return MPI_ERR_NO_MEM;
    }
    struct request *send = request_for_transfer(REQUEST_SEND, comm, *transfer);
    send->mode = SEND_STANDARD;
    int result = transfer_copy_data(send);
    if (result == MPI_SUCCESS && !make_room(room_for(send))) {
        request_release(send);
        return send_without_room(comm, transfer);
    }
    if (result == MPI_SUCCESS) {
        result = transfer_start_send(send);
    }
    if (result != MPI_SUCCESS) {
        request_release(send);
        return result;
    }
    used_room += room_for(send);
    freed_requests_add(&on_their_way, send);
    return MPI_SUCCESS;
}

void buffered_release_sent(void)
{
    freed_requests_visit(&on_their_way);
}

void buffered_close(void)
{
    freed_requests_close(&on_their_way);
}
