/*
 * The four calls that programs make by the million, to be compiled into their wrappers. Each does
 * what its namesake in point_to_point.h does, and leaves anything unusual to that. A blocking call
 * gets a request only once it has to wait in a place where a round could stop it.
 */
#pragma once

#include "libclient/mpi/p2p/point_to_point.h"
#include "libclient/mpi/p2p/transfer.h"
#include "libclient/mpi/requests/progress.h"

ALWAYS_INLINE int shortcut_send_and_wait(const void *buffer, MPI_Count count, MPI_Datatype datatype,
                                         int destination, int tag, MPI_Comm comm_handle)
{
    struct comm *comm = comm_of(comm_handle);
    if (UNLIKELY(!comm)) {
        return MPI_ERR_COMM;
    }
    if (UNLIKELY(!request_reserve())) {
        return MPI_ERR_NO_MEM;
    }
    struct transfer transfer = {(void *)buffer, count, datatype, destination, tag};
    MPI_Request real;
    int result = transfer_post_send(comm, transfer, false, &real);
    if (UNLIKELY(result != MPI_SUCCESS) || real == dispatch_finished_send) {
        return result;
    }
    return transfer_finish(transfer_adopt(REQUEST_SEND, comm, transfer, real), MPI_STATUS_IGNORE);
}

ALWAYS_INLINE int shortcut_send_begin(const void *buffer, MPI_Count count, MPI_Datatype datatype,
                                      int destination, int tag, MPI_Comm comm_handle,
                                      MPI_Request *handle)
{
    struct comm *comm = comm_of(comm_handle);
    if (UNLIKELY(!comm)) {
        return MPI_ERR_COMM;
    }
    if (UNLIKELY(!request_reserve())) {
        return MPI_ERR_NO_MEM;
    }
    struct transfer transfer = {(void *)buffer, count, datatype, destination, tag};
    MPI_Request real;
    int result = transfer_post_send(comm, transfer, false, &real);
    if (UNLIKELY(result != MPI_SUCCESS)) {
        return result;
    }
    struct request *send;
    if (real == dispatch_finished_send) {
        send = request_new(REQUEST_SEND, NULL);
        /* A status by value is put together on the stack, and to load it waits for the send. */
        send->state = REQUEST_COMPLETE;
        send->result = MPI_SUCCESS;
        send->status = STATUS_OF_FINISHED_SEND;
    } else {
        send = transfer_adopt(REQUEST_SEND, comm, transfer, real);
    }
    *handle = request_handle(send);
    return MPI_SUCCESS;
}

ALWAYS_INLINE int shortcut_receive_and_wait(void *buffer, MPI_Count count, MPI_Datatype datatype,
                                            int source, int tag, MPI_Comm comm_handle,
                                            MPI_Status *status)
{
    struct comm *comm = comm_of(comm_handle);
    if (UNLIKELY(!comm || !transfer_is_plain_receive(comm, source))) {
        return receive_and_wait(buffer, count, datatype, source, tag, comm_handle, status);
    }
    if (UNLIKELY(!request_reserve())) {
        return MPI_ERR_NO_MEM;
    }
    struct transfer transfer = {buffer, count, datatype, source, tag};
    MPI_Request real;
    int result = transfer_post_receive(comm, transfer, &real);
    if (UNLIKELY(result != MPI_SUCCESS)) {
        return result;
    }
    comm_show_wait(comm, source, tag);
    MPI_Status received = STATUS_EMPTY;
    if (UNLIKELY(!real_request_spin(&real, &received, &result))) {
        return transfer_finish(transfer_adopt(REQUEST_RECEIVE, comm, transfer, real), status);
    }
    gate_end_wait();
    int sender = comm_world_rank(comm, received.MPI_SOURCE);
    if (!UNLIKELY(sender < 0)) {
        message_counters_add_receive(sender);
    }
    status_give(status, &received);
    return result;
}

ALWAYS_INLINE int shortcut_receive_begin(void *buffer, MPI_Count count, MPI_Datatype datatype,
                                         int source, int tag, MPI_Comm comm_handle,
                                         MPI_Request *handle)
{
    struct comm *comm = comm_of(comm_handle);
    if (UNLIKELY(!comm || !transfer_is_plain_receive(comm, source))) {
        return receive_begin(buffer, count, datatype, source, tag, comm_handle, handle);
    }
    if (UNLIKELY(!request_reserve())) {
        return MPI_ERR_NO_MEM;
    }
    struct transfer transfer = {buffer, count, datatype, source, tag};
    MPI_Request real;
    int result = transfer_post_receive(comm, transfer, &real);
    if (!UNLIKELY(result != MPI_SUCCESS)) {
        *handle = request_handle(transfer_adopt(REQUEST_RECEIVE, comm, transfer, real));
    }
    return result;
}
