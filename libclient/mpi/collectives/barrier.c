/*
 * A dissemination barrier: in step s each member sends a token 2^s places on, and waits for the one
 * from 2^s places back. A token says "I have got this far in barrier number n", so one that arrives
 * twice does no harm, and those in flight need not be drained.
 */
#include "libclient/mpi/collectives/barrier.h"

#include <stdlib.h>

#include "common/memory.h"
#include "libclient/mpi/requests/control.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/gate/wait_for.h"

enum {
    MOST_STEPS = 32
};
#define END_CONTEXT UINT64_C(3)

struct barrier {
    uint64_t context;
    const struct comm *comm; /* NULL until this rank has entered one */
    uint64_t entered;
    uint64_t sent[MOST_STEPS];
    uint64_t heard[MOST_STEPS];
};

/* By context, because a token can arrive before this rank knows its communicator. */
static struct map barriers;

/* NULL if there is no memory. */
static struct barrier *barrier_of(uint64_t context)
{
    struct barrier *barrier = map_get(&barriers, context);
    if (barrier) {
        return barrier;
    }
    barrier = map_reserve(&barriers, 1) ? try_alloc(1, sizeof *barrier) : NULL;
    if (barrier) {
        barrier->context = context;
        map_put_reserved(&barriers, context, barrier);
    }
    return barrier;
}

static bool take_token(const struct control_message *token, int sender)
{
    (void)sender;
    struct barrier *barrier = barrier_of(token->key);
    if (barrier && token->number > barrier->heard[token->step]) {
        barrier->heard[token->step] = token->number;
    }
    return barrier != NULL;
}

static int64_t ring_size(const struct comm *comm)
{
    return (int64_t)comm->size + (comm->is_inter ? comm->peer_count : 0);
}

/* The two groups of an intercommunicator follow each other round the ring. Less than one turn. */
static int rank_ahead(const struct comm *comm, int64_t places)
{
    int64_t ahead = comm->rank + places;
    int place = (int)(ahead < ring_size(comm) ? ahead : ahead - ring_size(comm));
    return place < comm->size ? members_at(comm->local, place)
                              : members_at(comm->peers, place - comm->size);
}

static int send_token(const struct barrier *barrier, unsigned step, bool awaits_token)
{
    struct control_message token = {
        .kind = CONTROL_TOKEN,
        .step = step,
        .key = barrier->context,
        .number = barrier->sent[step],
    };
    int receiver = rank_ahead(barrier->comm, INT64_C(1) << step);
    return awaits_token ? control_send_and_spin(receiver, &token) : control_send(receiver, token);
}

int barriers_open(void)
{
    control_set_handler(CONTROL_TOKEN, take_token);
    int result = barrier_of(END_CONTEXT) ? MPI_SUCCESS : MPI_ERR_NO_MEM;
    MAP_FOR_EACH (slot, &barriers) {
        const struct barrier *barrier = slot->value;
        for (unsigned step = 0; step < MOST_STEPS && result == MPI_SUCCESS; step++) {
            result = barrier->sent[step] > 0 ? send_token(barrier, step, false) : MPI_SUCCESS;
        }
    }
    return result;
}

static int take_step(struct barrier *barrier, unsigned step)
{
    barrier->sent[step] = barrier->entered;
    int result = send_token(barrier, step, barrier->heard[step] < barrier->entered);
    int sender = rank_ahead(barrier->comm, ring_size(barrier->comm) - (INT64_C(1) << step));
    /* Its own token must be out too, or the next rank would wait until this one calls MPI again. */
    while (result == MPI_SUCCESS &&
           (barrier->heard[step] < barrier->entered || !control_is_flushed())) {
        /* The dead will never come, and what becomes of the others is for the MPI to say. */
        if (barrier->context == END_CONTEXT && session.epoch > 0) {
            return MPI_ERR_OTHER;
        }
        bool handled;
        bool awaits_token = barrier->heard[step] < barrier->entered;
        result = awaits_token ? control_spin(&handled) : control_poll(&handled);
        if (!handled) {
            wait_for_note_test(sender);
            gate_idle();
        }
    }
    return result;
}

static int pass(struct barrier *barrier, const struct comm *comm)
{
    barrier->comm = comm;
    barrier->entered++;
    gate_begin_wait((struct gate_wait){comm->counter.context, WAIT_FOR_NONE, WAIT_FOR_NONE});
    int result = MPI_SUCCESS;
    for (unsigned step = 0; INT64_C(1) << step < ring_size(comm) && result == MPI_SUCCESS; step++) {
        result = take_step(barrier, step);
    }
    gate_end_wait();
    return result;
}

int barrier_wait(MPI_Comm handle)
{
    struct comm *comm = comm_of(handle);
    if (!comm || !comm->local) {
        unsigned depth = gate_unlock();
        int result = REAL(Barrier, real_comm(handle));
        gate_relock(depth);
        return result;
    }
    if (!comm->counter.shared) {
        return MPI_SUCCESS;
    }
    if (!comm->barrier) {
        comm->barrier = barrier_of(comm->counter.context);
    }
    return comm->barrier ? pass(comm->barrier, comm) : MPI_ERR_NO_MEM;
}

int barrier_wait_for_end(void)
{
    return pass(barrier_of(END_CONTEXT), &comms.world);
}

int barrier_wait_on(uint64_t context, const struct comm *members)
{
    struct barrier *barrier = barrier_of(context);
    return barrier ? pass(barrier, members) : MPI_ERR_NO_MEM;
}

void barrier_forget(uint64_t context)
{
    free(map_remove(&barriers, context));
}
