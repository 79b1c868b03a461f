/* Finding out that requests are complete, and counting the messages that they have received. */
#pragma once

#include "libclient/mpi/requests/request.h"
#include "libclient/mpi/requests/stash.h"

void request_settle_extras(struct request *request);
void request_poll_in_layer(struct request *request);

ALWAYS_INLINE void request_count_message(struct request *receive)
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
    message_counters_add_receive(sender);
    if (UNLIKELY(comm->stash.count)) {
        stash_note_receive(receive);
    }
}

/* Its real request is complete, and has filled in its status. */
ALWAYS_INLINE void request_settle(struct request *request, int result)
{
    list_remove(&request->link);
    request->state = REQUEST_COMPLETE;
    request->result = result;
    counter_add(&message_counters.moves, 1);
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

/* Within a crossing. Tests until the request is complete, or the thread should idle. */
ALWAYS_INLINE bool real_request_spin_below(MPI_Request *real, MPI_Status *status, int *result,
                                           unsigned *polls)
{
    int is_done = 0;
    do {
        *result = dispatch.Test(real, &is_done, status);
    } while (!is_done && *result == MPI_SUCCESS && gate_is_calm() &&
             ++*polls < GATE_POLLS_BEFORE_YIELD);
    return is_done || *result != MPI_SUCCESS;
}

/* The same in a crossing of its own. If the request is not complete, call gate_idle() next. */
ALWAYS_INLINE bool real_request_spin(MPI_Request *real, MPI_Status *status, int *result)
{
    unsigned polls = 0;
    bool is_complete = HALF_CALL(real_request_spin_below(real, status, result, &polls));
    if (!is_complete) {
        gate_thread.idle_streak += polls;
    }
    return is_complete;
}

/* The thread may park here. */
void request_await(struct request *request);

/* Each polls its requests once, with few calls to the MPI. */
void requests_poll_handles(int count, const MPI_Request *handles);
void requests_poll_all(void);
