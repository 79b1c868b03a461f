#include "libclient/mpi/deferred_free.h"

#include "common/clock.h"
#include "libclient/mpi/collectives/barrier.h"
#include "libclient/mpi/p2p/buffered.h"
#include "libclient/mpi/requests/freed_requests.h"
#include "libclient/mpi/requests/stash.h"

/* Keeps the cost of one turn constant, however many wait for a member that lags. */
enum {
    MOST_MISSES_PER_TURN = 2
};
/* Only a program that left a collective unmatched runs into this. */
#define FINISH_TIMEOUT_NS (10 * NS_PER_S)

/* Those whose barrier has begun, through unused_link. */
static struct list leaving = LIST_INIT(leaving);

void deferred_free_drop(struct comm *comm)
{
    struct message *message;
    while ((message = stash_find(comm, MPI_ANY_SOURCE, MPI_ANY_TAG))) {
        stash_remove(message);
        message_discard(message);
    }
    map_clear(&comm->stash);
    barrier_forget(comm->counter.context);
    comm_dispose(comm);
}

/* A message that the program never received still has to be counted, or no quota would be met. */
static bool free_for_good(struct comm *comm)
{
    struct message *message;
    int result;
    while ((result = message_take_any(comm, &message)) == MPI_SUCCESS && message) {
        message_discard(message);
    }
    if (result == MPI_ERR_NO_MEM) {
        return false;
    }
    MPI_Comm real = comm->object.real.comm;
    deferred_free_drop(comm);
    REAL(Comm_free, &real);
    return true;
}

static void bid_farewell(struct comm *comm)
{
    comm->farewell = PREDEFINED(MPI_REQUEST_NULL);
    if (comm->counter.shared) {
        REAL(Ibarrier, comm->object.real.comm, &comm->farewell);
    }
    list_remove(&comm->unused_link);
    list_append(&leaving, &comm->unused_link);
}

/* Returns false if the first in line is not ready, and sends it to the back. */
static bool try_first(void)
{
    struct comm *comm = CONTAINER_OF(leaving.next, struct comm, unused_link);
    int is_done = 0;
    int result = REAL(Test, &comm->farewell, &is_done, MPI_STATUS_IGNORE);
    list_remove(&comm->unused_link);
    bool is_pending = result == MPI_SUCCESS && !is_done;
    if (is_pending || (comm->object.references == 0 && !free_for_good(comm))) {
        list_append(&leaving, &comm->unused_link);
        return false;
    }
    return true;
}

void deferred_free_advance(void)
{
    freed_requests_visit(&freed_requests);
    buffered_release_sent();
    LIST_FOR_EACH (link, &comms.unused) {
        bid_farewell(CONTAINER_OF(link, struct comm, unused_link));
    }
    int misses = 0;
    while (!list_is_empty(&leaving) && misses < MOST_MISSES_PER_TURN) {
        misses += !try_first();
    }
}

/* No barrier may be left open, so members that never freed a communicator enter its barrier now. */
void deferred_free_finish(void)
{
    deferred_free_advance();
    uint64_t any_are_leaving = !list_is_empty(&leaving);
    if (job_maximum(job.everyone, &any_are_leaving, 1) != MPI_SUCCESS || !any_are_leaving) {
        return;
    }
    LIST_FOR_EACH (link, &comms.tracked) {
        struct comm *comm = CONTAINER_OF(link, struct comm, link);
        if (comm->object.class && comm->object.references > 0 && !comm->is_unborn) {
            bid_farewell(comm);
        }
    }
    uint64_t deadline_ns = deadline_after(clock_now_ns(), FINISH_TIMEOUT_NS);
    while (!list_is_empty(&leaving) && clock_now_ns() < deadline_ns) {
        if (!try_first()) {
            sched_yield();
        }
    }
}

void deferred_free_restart(void)
{
    LIST_FOR_EACH (link, &leaving) {
        list_remove(link);
        list_append(&comms.unused, link);
    }
}
