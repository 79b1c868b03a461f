#include "libclient/mpi/p2p/point_to_point.h"

#include "libclient/mpi/collectives/collective.h"
#include "libclient/mpi/objects/errhandler.h"
#include "libclient/mpi/p2p/buffered.h"
#include "libclient/mpi/p2p/partitioned.h"
#include "libclient/mpi/p2p/transfer.h"

static int start(struct request *request, enum request_kind kind)
{
    if (kind == REQUEST_RECEIVE) {
        return transfer_start_receive(request);
    }
    if (UNLIKELY(kind == REQUEST_PARTITIONED)) {
        return partitioned_start(request);
    }
    if (UNLIKELY(request->mode == SEND_BUFFERED)) {
        int result = buffered_send(request_comm(request), &request->transfer);
        if (result == MPI_SUCCESS) {
            request_complete(request, result, STATUS_EMPTY);
        }
        return result;
    }
    return transfer_start_send(request);
}

static int begin(enum request_kind kind, enum send_mode mode, struct transfer transfer,
                 MPI_Comm handle, struct request **request)
{
    struct comm *comm = comm_of(handle);
    if (UNLIKELY(!comm)) {
        return MPI_ERR_COMM;
    }
    if (UNLIKELY(!request_reserve())) {
        return MPI_ERR_NO_MEM;
    }
    *request = request_for_transfer(kind, comm, transfer);
    (*request)->mode = mode;
    int result = start(*request, kind);
    if (UNLIKELY(result != MPI_SUCCESS)) {
        request_release(*request);
    }
    return result;
}

static int prepare(enum request_kind kind, enum send_mode mode, struct transfer transfer,
                   MPI_Comm comm_handle, MPI_Request *handle)
{
    struct comm *comm = comm_of(comm_handle);
    if (!comm) {
        return MPI_ERR_COMM;
    }
    if (!request_reserve()) {
        return MPI_ERR_NO_MEM;
    }
    int result = kind == REQUEST_SEND ? transfer_check_send(comm, &transfer)
                                      : transfer_check_receive(comm, &transfer);
    if (result == MPI_SUCCESS) {
        struct request *request = request_for_transfer(kind, comm, transfer);
        request->mode = mode;
        request->is_persistent = true;
        *handle = request_handle(request);
    }
    return result;
}

int send_and_wait(enum send_mode mode, const void *buffer, MPI_Count count, MPI_Datatype datatype,
                  int destination, int tag, MPI_Comm comm)
{
    struct transfer transfer = {(void *)buffer, count, datatype, destination, tag};
    struct request *request;
    int result = begin(REQUEST_SEND, mode, transfer, comm, &request);
    return result == MPI_SUCCESS ? transfer_finish(request, MPI_STATUS_IGNORE) : result;
}

int send_begin(enum send_mode mode, const void *buffer, MPI_Count count, MPI_Datatype datatype,
               int destination, int tag, MPI_Comm comm, MPI_Request *handle)
{
    struct transfer transfer = {(void *)buffer, count, datatype, destination, tag};
    struct request *request;
    int result = begin(REQUEST_SEND, mode, transfer, comm, &request);
    if (result == MPI_SUCCESS) {
        *handle = request_handle(request);
    }
    return result;
}

int send_prepare(enum send_mode mode, const void *buffer, MPI_Count count, MPI_Datatype datatype,
                 int destination, int tag, MPI_Comm comm, MPI_Request *handle)
{
    struct transfer transfer = {(void *)buffer, count, datatype, destination, tag};
    return prepare(REQUEST_SEND, mode, transfer, comm, handle);
}

int receive_and_wait(void *buffer, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                     MPI_Comm comm, MPI_Status *status)
{
    struct transfer transfer = {buffer, count, datatype, source, tag};
    struct request *request;
    int result = begin(REQUEST_RECEIVE, SEND_STANDARD, transfer, comm, &request);
    return result == MPI_SUCCESS ? transfer_finish(request, status) : result;
}

int receive_begin(void *buffer, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                  MPI_Comm comm, MPI_Request *handle)
{
    struct transfer transfer = {buffer, count, datatype, source, tag};
    struct request *request;
    int result = begin(REQUEST_RECEIVE, SEND_STANDARD, transfer, comm, &request);
    if (result == MPI_SUCCESS) {
        *handle = request_handle(request);
    }
    return result;
}

int receive_prepare(void *buffer, MPI_Count count, MPI_Datatype datatype, int source, int tag,
                    MPI_Comm comm, MPI_Request *handle)
{
    struct transfer transfer = {buffer, count, datatype, source, tag};
    return prepare(REQUEST_RECEIVE, SEND_STANDARD, transfer, comm, handle);
}

int persistent_start(const MPI_Request *handle)
{
    struct request *request = request_of(*handle);
    if (!request) {
        return MPI_ERR_REQUEST;
    }
    int result = MPI_ERR_REQUEST;
    if (request->is_persistent && request->state == REQUEST_INACTIVE) {
        result =
            request->kind == REQUEST_OPAQUE ? opaque_start(request) : start(request, request->kind);
    }
    if (result != MPI_SUCCESS) {
        errhandler_blame(request->subject, result);
    }
    return result;
}

int persistent_start_all(int count, const MPI_Request *handles)
{
    if (count < 0 || (count > 0 && !handles)) {
        return count < 0 ? MPI_ERR_ARG : MPI_ERR_REQUEST;
    }
    int result = MPI_SUCCESS;
    for (int i = 0; i < count && result == MPI_SUCCESS; i++) {
        result = persistent_start(&handles[i]);
    }
    return result;
}
