/* Starting a send or a receive. One that fails to start has had no effect, and stays inactive. */
#pragma once

#include "libclient/mpi/core/span.h"
#include "libclient/mpi/traffic/control.h"
#include "libclient/mpi/traffic/stash.h"
#include "libclient/mpi/traffic/synchronous.h"

/* In standard or synchronous mode. */
static inline int transfer_start_send(struct request *send)
{
    const struct transfer *transfer = &send->transfer;
    const struct comm *comm = request_comm(send);
    int destination = comm_world_rank(comm, transfer->peer);
    bool is_synchronous = send->mode == SEND_SYNCHRONOUS;
    control_precede_send(destination);

    __auto_type start = UNLIKELY(is_synchronous) ? dispatch.Issend : dispatch.Isend;
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result =
        HALF_CALL(start(transfer->buffer, span.count, span.datatype, transfer->peer, transfer->tag,
                        comm->object.real.comm, &send->object.real.request));
    span_release(span);
    if (UNLIKELY(result != MPI_SUCCESS)) {
        return result;
    }
    request_enter_mpi(send, &requests.finishing);
    if (destination >= 0) {
        ledger_count_send(destination);
        synchronous_note_send(comm, transfer);
        if (UNLIKELY(is_synchronous)) {
            synchronous_watch(send);
        }
    }
    return MPI_SUCCESS;
}

static inline int transfer_post_receive(struct request *receive)
{
    const struct transfer *transfer = &receive->transfer;
    struct span span = span_of(transfer->count, real_datatype(transfer->datatype));
    int result =
        REAL(Irecv, transfer->buffer, span.count, span.datatype, transfer->peer, transfer->tag,
             request_comm(receive)->object.real.comm, &receive->object.real.request);
    span_release(span);
    return result;
}

int transfer_receive_nothing(struct request *receive);
int transfer_receive_message(struct request *receive, struct message *message);

static inline int transfer_start_receive(struct request *receive)
{
    const struct transfer *transfer = &receive->transfer;
    struct message *message = stash_find(request_comm(receive), transfer->peer, transfer->tag);
    if (UNLIKELY(message)) {
        return transfer_receive_message(receive, message);
    }
    if (UNLIKELY(transfer->peer == MPI_PROC_NULL)) {
        return transfer_receive_nothing(receive);
    }
    int result = transfer_post_receive(receive);
    if (result == MPI_SUCCESS) {
        receive->is_counted = false;
        receive->serial = ++requests.last_serial;
        request_enter_mpi(receive, &requests.posted);
    }
    return result;
}

/* The error that starting it would give. These start nothing. */
int transfer_check_send(const struct comm *comm, const struct transfer *transfer);
int transfer_check_receive(const struct comm *comm, const struct transfer *transfer);

/* Has an inactive send take a copy of its data, so that the program's buffer is free again. */
int transfer_copy_data(struct request *send);

/* After a restart, in the order of their first posting. */
int transfers_repost_receives(void);
