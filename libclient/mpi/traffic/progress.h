/* Finding out that requests are complete, and counting the messages that they have received. */
#pragma once

#include "libclient/mpi/traffic/request.h"
#include "libclient/mpi/traffic/stash.h"

void request_settle_extras(struct request *request);
void request_poll_in_layer(struct request *request);

static inline void request_count_message(struct request *receive)
{
    const struct comm *comm = request_comm(receive);
    int sender = comm_world_rank(comm, receive->status.MPI_SOURCE);
    if (UNLIKELY(sender < 0 || status_is_cancelled(&receive->status))) {
        return;
    }
    request_hold(receive);
    if (UNLIKELY(receive->is_counted)) {
        return;
    }
    ledger_count_receive(sender);
    if (UNLIKELY(comm->stash.count)) {
        stash_note_receive(receive);
    }
}

/* Its real request is complete, and has filled in its status. */
static inline void request_settle(struct request *request, int result)
{
    list_remove(&request->link);
    request->state = REQUEST_COMPLETE;
    request->result = result;
    counter_add(&ledger.moves, 1);
    if (UNLIKELY(request->extras)) {
        request_settle_extras(request);
    } else if (request->kind == REQUEST_RECEIVE) {
        request_count_message(request);
    }
}

static inline bool request_poll(struct request *request)
{
    if (request->state == REQUEST_IN_MPI) {
        int is_done = 0;
        int result = REAL(Test, &request->object.real.request, &is_done, &request->status);
        if (is_done || UNLIKELY(result != MPI_SUCCESS)) {
            request_settle(request, result);
        }
    } else if (UNLIKELY(request->state == REQUEST_IN_LAYER)) {
        request_poll_in_layer(request);
    }
    return request->state == REQUEST_COMPLETE;
}

/* Tells `ckptctl status` what the calling thread is about to wait for. */
void request_show_wait(const struct request *request);
/* For a test that returns with the request still pending. */
void request_note_vain_test(const struct request *request);

/* The thread may park here. */
static inline void request_await(struct request *request)
{
    if (request_poll(request)) {
        return;
    }
    request_show_wait(request);
    do {
        gate_idle();
    } while (!request_poll(request));
    gate_end_wait();
}

/* Each polls its requests once, with few calls to the MPI. */
void requests_poll_handles(int count, const MPI_Request *handles);
void requests_poll_all(void);
