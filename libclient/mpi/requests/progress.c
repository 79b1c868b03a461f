#include "libclient/mpi/requests/progress.h"

#include "libclient/mpi/requests/control.h"
#include "libclient/mpi/requests/generalized.h"
#include "libclient/mpi/requests/synchronous.h"
#include "libclient/rank/gate/wait_for.h"

enum {
    BATCH_SIZE = 128
};

struct batch {
    int count;
    struct request *requests[BATCH_SIZE];
};

void request_settle_extras(struct request *request)
{
    const struct request_extras *extras = request->extras;
    if (extras->message) {
        message_finish_delivery(request);
    } else if (request->kind == REQUEST_RECEIVE) {
        request_count_message(request);
    } else if (extras->synchronous) {
        synchronous_settle(request);
    } else if (extras->unborn && request->result == MPI_SUCCESS) {
        extras->unborn->is_unborn = false;
    }
}

/* Its parts are a receive and a standard send, which are in the MPI or complete. */
static void poll_pair(struct request *pair)
{
    struct request *receive = pair->extras->parts[0];
    struct request *send = pair->extras->parts[1];
    bool has_received = request_poll(receive);
    if (request_poll(send) && has_received) {
        int result = receive->result != MPI_SUCCESS ? receive->result : send->result;
        request_complete(pair, result, receive->status);
        if (receive->is_holding) {
            request_hold(pair);
        }
        request_release(receive);
        request_release(send);
    }
}

void request_poll_in_layer(struct request *request)
{
    if (request->kind == REQUEST_PAIR) {
        poll_pair(request);
        return;
    }
    control_poll_all();
    if (request->kind == REQUEST_GENERALIZED) {
        generalized_poll(request);
    } else if (request->kind == REQUEST_PARTITIONED) {
        request->extras->driver->poll(request);
    }
}

void request_show_wait(const struct request *request)
{
    if (request->kind == REQUEST_PAIR) {
        struct request *const *parts = request->extras->parts;
        request = parts[0]->state == REQUEST_COMPLETE ? parts[1] : parts[0];
    }
    if (!request->subject || request->subject->kind != OBJECT_COMM) {
        return;
    }
    const struct comm *comm = request_comm(request);
    if (request->kind == REQUEST_OPAQUE) {
        gate_begin_wait((struct gate_wait){comm->counter.context, WAIT_FOR_NONE, WAIT_FOR_NONE});
    } else {
        comm_show_wait(comm, request->transfer.peer, request->transfer.tag);
    }
}

void request_note_vain_test(const struct request *request)
{
    bool has_peer = request->kind != REQUEST_PAIR && request->kind != REQUEST_OPAQUE &&
                    request->subject && request->subject->kind == OBJECT_COMM;
    wait_for_note_test(has_peer ? comm_world_rank(request_comm(request), request->transfer.peer)
                                : WAIT_FOR_ANY);
    gate_note_idle_poll();
}

static bool spin(struct request *request)
{
    int result = MPI_SUCCESS;
    if (request->state != REQUEST_IN_MPI) {
        return request_poll(request);
    }
    if (real_request_spin(&request->object.real.request, &request->status, &result)) {
        request_settle(request, result);
    }
    return request->state == REQUEST_COMPLETE;
}

void request_await(struct request *request)
{
    if (request->state == REQUEST_COMPLETE) {
        return;
    }
    request_show_wait(request);
    while (!spin(request)) {
        gate_idle();
    }
    gate_end_wait();
}

static void poll_batch(struct batch *batch)
{
    MPI_Request real[BATCH_SIZE];
    MPI_Status statuses[BATCH_SIZE];
    int indices[BATCH_SIZE];
    int count = batch->count;
    batch->count = 0;
    if (count == 0) {
        return;
    }
    for (int i = 0; i < count; i++) {
        real[i] = batch->requests[i]->object.real.request;
        statuses[i] = STATUS_EMPTY;
    }
    int completed = 0;
    int result = REAL(Testsome, count, real, &completed, indices, statuses);
    for (int i = 0; i < completed; i++) {
        struct request *request = batch->requests[indices[i]];
        request->object.real.request = real[indices[i]];
        request->status = statuses[i];
        request_settle(request, result == MPI_SUCCESS ? result : statuses[i].MPI_ERROR);
    }
}

static void add_to_batch(struct batch *batch, struct request *request)
{
    /* MPICH 4.0 mishandles a persistent collective in an array. */
    if (request->kind == REQUEST_OPAQUE && request->is_persistent) {
        request_poll(request);
        return;
    }
    batch->requests[batch->count++] = request;
    if (batch->count == BATCH_SIZE) {
        poll_batch(batch);
    }
}

void requests_poll_handles(int count, const MPI_Request *handles)
{
    struct batch batch;
    batch.count = 0;
    for (int i = 0; i < count; i++) {
        struct request *request = request_of(handles[i]);
        if (request && request->state == REQUEST_IN_MPI) {
            add_to_batch(&batch, request);
        } else if (request && request->state == REQUEST_IN_LAYER) {
            /* That may leave the gate, and a round may then complete what is in the batch. */
            poll_batch(&batch);
            request_poll_in_layer(request);
        }
    }
    poll_batch(&batch);
}

static void poll_list(struct list *list)
{
    struct batch batch;
    batch.count = 0;
    LIST_FOR_EACH (link, list) {
        add_to_batch(&batch, CONTAINER_OF(link, struct request, link));
    }
    poll_batch(&batch);
}

void requests_poll_all(void)
{
    poll_list(&requests.posted);
    poll_list(&requests.finishing);
}
