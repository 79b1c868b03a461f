#include "libclient/mpi/p2p/transfer.h"

#include <limits.h>
#include <stdlib.h>

#include "libclient/mpi/requests/progress.h"

int transfer_start_send(struct request *send)
{
    const struct comm *comm = request_comm(send);
    bool is_synchronous = send->mode == SEND_SYNCHRONOUS;
    if (is_synchronous && !synchronous_reserve()) {
        return MPI_ERR_NO_MEM;
    }
    int result =
        transfer_post_send(comm, send->transfer, is_synchronous, &send->object.real.request);
    if (result != MPI_SUCCESS) {
        return result;
    }
    request_enter_mpi(send, &requests.finishing);
    if (is_synchronous && comm_world_rank(comm, send->transfer.peer) >= 0) {
        synchronous_watch(send);
    }
    return MPI_SUCCESS;
}

static int post_receive(struct request *receive)
{
    return transfer_post_receive(request_comm(receive), receive->transfer,
                                 &receive->object.real.request);
}

/* The blocking call, because MPICH's nonblocking one leaves the status unset. */
static int receive_nothing(struct request *receive)
{
    const struct transfer *transfer = &receive->transfer;
    MPI_Status status = STATUS_EMPTY;
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result = REAL(Recv, transfer->buffer, span.count, span.datatype, MPI_PROC_NULL,
                      transfer->tag, request_comm(receive)->object.real.comm, &status);
    span_release(span);
    if (result == MPI_SUCCESS) {
        request_complete(receive, result, status);
    }
    return result;
}

int transfer_receive_message(struct request *receive, struct message *message)
{
    int result = message_check_receive(message, &receive->transfer);
    if (result == MPI_SUCCESS) {
        stash_remove(message);
        synchronous_release(message);
        message_deliver(message, receive);
    }
    return result;
}

int transfer_start_receive(struct request *receive)
{
    const struct transfer *transfer = &receive->transfer;
    struct message *message = stash_find(request_comm(receive), transfer->peer, transfer->tag);
    if (message) {
        return transfer_receive_message(receive, message);
    }
    if (transfer->peer == MPI_PROC_NULL) {
        return receive_nothing(receive);
    }
    int result = post_receive(receive);
    if (result == MPI_SUCCESS) {
        transfer_note_posted(receive);
    }
    return result;
}

int transfer_finish(struct request *request, MPI_Status *status)
{
    request_await(request);
    int result = request->result;
    status_give(status, &request->status);
    request_release(request);
    return result;
}

/* MPICH 4.0 is corrupted by freeing a persistent request for MPI_PROC_NULL, and later calls hang.
 */
static int check_without_peer(bool is_send, MPI_Comm real, const struct transfer *transfer)
{
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result = is_send ? REAL(Send, transfer->buffer, span.count, span.datatype, MPI_PROC_NULL,
                                transfer->tag, real)
                         : REAL(Recv, transfer->buffer, span.count, span.datatype, MPI_PROC_NULL,
                                transfer->tag, real, MPI_STATUS_IGNORE);
    span_release(span);
    return result;
}

/* Making a persistent request has the MPI check every argument, and does nothing else. */
static int check(bool is_send, const struct comm *comm, const struct transfer *transfer)
{
    MPI_Comm real = comm->object.real.comm;
    if (transfer->peer == MPI_PROC_NULL) {
        return check_without_peer(is_send, real, transfer);
    }
    MPI_Request request;
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result = is_send ? REAL(Send_init, transfer->buffer, span.count, span.datatype,
                                transfer->peer, transfer->tag, real, &request)
                         : REAL(Recv_init, transfer->buffer, span.count, span.datatype,
                                transfer->peer, transfer->tag, real, &request);
    if (result == MPI_SUCCESS) {
        REAL(Request_free, &request);
    }
    span_release(span);
    return result;
}

int transfer_check_send(const struct comm *comm, const struct transfer *transfer)
{
    return check(true, comm, transfer);
}

int transfer_check_receive(const struct comm *comm, const struct transfer *transfer)
{
    return check(false, comm, transfer);
}

static int pack(const struct request *send, void *packed, MPI_Count bytes)
{
    const struct transfer *transfer = &send->transfer;
    MPI_Datatype datatype = real_datatype(transfer->datatype);
    /* MPICH's MPI_Pack takes MPI_BOTTOM for a null pointer. */
    if (bytes <= INT_MAX && (transfer->buffer != MPI_BOTTOM || !job.is_open)) {
        int position = 0;
        return REAL(Pack, transfer->buffer, (int)transfer->count, datatype, packed, (int)bytes,
                    &position, request_comm(send)->object.real.comm);
    }
    if (!job.is_open) {
        return MPI_ERR_COUNT;
    }
    struct span from = span_of(transfer->count, datatype);
    struct span to = span_of(bytes, PREDEFINED(MPI_PACKED));
    int result = REAL(Sendrecv, transfer->buffer, from.count, from.datatype, 0, 0, packed, to.count,
                      to.datatype, 0, 0, job.alone, MPI_STATUS_IGNORE);
    span_release(from);
    span_release(to);
    return result;
}

int transfer_copy_data(struct request *send)
{
    struct transfer *transfer = &send->transfer;
    MPI_Count element_size = 0;
    int result = REAL(Type_size_x, real_datatype(transfer->datatype), &element_size);
    if (result != MPI_SUCCESS || transfer->count < 0) {
        return result != MPI_SUCCESS ? result : MPI_ERR_COUNT;
    }
    MPI_Count bytes = element_size * transfer->count;
    if (bytes == 0 || transfer->peer == MPI_PROC_NULL) {
        return MPI_SUCCESS;
    }
    void *packed = malloc((size_t)bytes);
    if (!packed) {
        return MPI_ERR_NO_MEM;
    }
    request_extras(send)->packed = packed;
    result = pack(send, packed, bytes);
    transfer->buffer = packed;
    transfer->count = bytes;
    transfer->datatype = MPI_PACKED;
    return result;
}

int transfers_repost_receives(void)
{
    LIST_FOR_EACH (link, &requests.posted) {
        int result = post_receive(CONTAINER_OF(link, struct request, link));
        if (result != MPI_SUCCESS) {
            return result;
        }
    }
    return MPI_SUCCESS;
}

void transfers_complete_sends(void)
{
    LIST_FOR_EACH (link, &requests.finishing) {
        request_settle(CONTAINER_OF(link, struct request, link), MPI_SUCCESS);
    }
}
