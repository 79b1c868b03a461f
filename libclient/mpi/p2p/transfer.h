/* Starting a send or a receive. One that fails to start has had no effect, and stays inactive. */
#pragma once

#include "libclient/mpi/core/span.h"
#include "libclient/mpi/requests/control.h"
#include "libclient/mpi/requests/stash.h"
#include "libclient/mpi/requests/synchronous.h"

/* These two give the MPI the transfer, and leave its real request to the caller. */

ALWAYS_INLINE int transfer_post_send(const struct comm *comm, struct transfer transfer,
                                     bool is_synchronous, MPI_Request *real)
{
    int destination = comm_world_rank(comm, transfer.peer);
    control_precede_send(destination);

    __auto_type start = UNLIKELY(is_synchronous) ? dispatch.Issend : dispatch.Isend;
    struct span span = span_of(transfer.count, real_datatype(transfer.datatype));
    int result = HALF_CALL(start(transfer.buffer, span.count, span.datatype, transfer.peer,
                                 transfer.tag, comm->object.real.comm, real));
    span_release(span);
    if (!UNLIKELY(result != MPI_SUCCESS || destination < 0)) {
        message_counters_add_send(destination);
        synchronous_note_send(comm, destination, transfer.tag);
    }
    return result;
}

ALWAYS_INLINE int transfer_post_receive(const struct comm *comm, struct transfer transfer,
                                        MPI_Request *real)
{
    struct span span = span_of(transfer.count, real_datatype(transfer.datatype));
    int result = REAL(Irecv, transfer.buffer, span.count, span.datatype, transfer.peer,
                      transfer.tag, comm->object.real.comm, real);
    span_release(span);
    return result;
}

/* The receive's real request has been posted. */
ALWAYS_INLINE void transfer_note_posted(struct request *receive)
{
    receive->is_counted = false;
    receive->serial = ++requests.last_serial;
    request_enter_mpi(receive, &requests.posted);
}

/* Makes the request for a receive or a standard send that has been posted without one. */
ALWAYS_INLINE struct request *transfer_adopt(enum request_kind kind, struct comm *comm,
                                             struct transfer transfer, MPI_Request real)
{
    struct request *request = request_for_transfer(kind, comm, transfer);
    request->object.real.request = real;
    if (kind == REQUEST_RECEIVE) {
        transfer_note_posted(request);
    } else {
        request_enter_mpi(request, &requests.finishing);
    }
    return request;
}

/* Whether a receive is simply for the MPI to match. */
ALWAYS_INLINE bool transfer_is_plain_receive(const struct comm *comm, int source)
{
    return comm->stash.count == 0 && source != MPI_PROC_NULL;
}

/* In standard or synchronous mode. */
int transfer_start_send(struct request *send);
int transfer_start_receive(struct request *receive);

/* Waits for a blocking call's request, and releases it. */
int transfer_finish(struct request *request, MPI_Status *status);

int transfer_receive_message(struct request *receive, struct message *message);

/* The error that starting it would give. These start nothing. */
int transfer_check_send(const struct comm *comm, const struct transfer *transfer);
int transfer_check_receive(const struct comm *comm, const struct transfer *transfer);

/* Has an inactive send take a copy of its data, so that the program's buffer is free again. */
int transfer_copy_data(struct request *send);

/* After a restart, in the order of their first posting. */
int transfers_repost_receives(void);
/* After a restart: those that nobody could test, and that their receivers have had. */
void transfers_complete_sends(void);
