#include "libclient/mpi/rebuild.h"

#include <stdlib.h>

#include "common/memory.h"
#include "libclient/mpi/collectives/collective.h"
#include "libclient/mpi/deferred_free.h"
#include "libclient/mpi/lifecycle.h"
#include "libclient/mpi/objects/datatype.h"
#include "libclient/mpi/objects/environment.h"
#include "libclient/mpi/objects/file.h"
#include "libclient/mpi/p2p/transfer.h"
#include "libclient/mpi/windows/window.h"

enum {
    BRIDGE_TAG = 2
};

static int compare_numbers(const void *first, const void *second)
{
    uint64_t left = *(const uint64_t *)first;
    uint64_t right = *(const uint64_t *)second;
    return (left > right) - (left < right);
}

static int compare_contexts(const void *first, const void *second)
{
    return compare_numbers(&(*(struct comm *const *)first)->counter.context,
                           &(*(struct comm *const *)second)->counter.context);
}

static size_t sort_and_unify(uint64_t *numbers, size_t count)
{
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || numbers[kept - 1] != numbers[i]) {
            numbers[kept++] = numbers[i];
        }
    }
    return kept;
}

/* The contexts that are unused on any rank, sorted. The caller frees them. */
static int gather_unused(uint64_t **contexts, size_t *count)
{
    AUTO_FREE uint64_t *own = NULL;
    int own_count = 0;
    LIST_FOR_EACH (link, &comms.unused) {
        if (!TRY_GROW(own, (size_t)own_count + 1)) {
            return MPI_ERR_NO_MEM;
        }
        own[own_count++] = CONTAINER_OF(link, struct comm, unused_link)->counter.context;
    }
    AUTO_FREE int *counts = try_alloc((size_t)job.ranks, sizeof *counts);
    AUTO_FREE int *offsets = try_alloc((size_t)job.ranks + 1, sizeof *offsets);
    if (!counts || !offsets) {
        return MPI_ERR_NO_MEM;
    }
    MPI_Datatype integer = PREDEFINED(MPI_INT);
    int result = REAL(Allgather, &own_count, 1, integer, counts, 1, integer, job.everyone);
    for (int rank = 0; rank < job.ranks; rank++) {
        offsets[rank + 1] = offsets[rank] + counts[rank];
    }
    size_t total = (size_t)offsets[job.ranks];
    *contexts = try_alloc(total + 1, sizeof **contexts);
    if (!*contexts) {
        return MPI_ERR_NO_MEM;
    }
    if (result == MPI_SUCCESS && total > 0) {
        MPI_Datatype number = PREDEFINED(MPI_UINT64_T);
        result = REAL(Allgatherv, own, own_count, number, *contexts, counts, offsets, number,
                      job.everyone);
    }
    *count = sort_and_unify(*contexts, total);
    return result;
}

/*
 * A communicator that any member still uses has been freed by none, so all can recreate it. One
 * that no member uses may be gone from some already, so all drop it.
 */
static int drop_those_unused_everywhere(void)
{
    deferred_free_restart();
    AUTO_FREE uint64_t *contexts = NULL;
    size_t count = 0;
    int result = gather_unused(&contexts, &count);
    if (result != MPI_SUCCESS || count == 0) {
        return result;
    }
    AUTO_FREE uint64_t *is_used = try_alloc(count, sizeof *is_used);
    if (!is_used) {
        return MPI_ERR_NO_MEM;
    }
    LIST_FOR_EACH (link, &comms.tracked) {
        const struct comm *comm = CONTAINER_OF(link, struct comm, link);
        const uint64_t *found =
            bsearch(&comm->counter.context, contexts, count, sizeof *contexts, compare_numbers);
        if (found && comm->object.references > 0) {
            is_used[found - contexts] = true;
        }
    }
    result = job_maximum(job.everyone, is_used, (int)count);
    LIST_FOR_EACH (link, &comms.unused) {
        struct comm *comm = CONTAINER_OF(link, struct comm, unused_link);
        const uint64_t *found =
            bsearch(&comm->counter.context, contexts, count, sizeof *contexts, compare_numbers);
        if (found && !is_used[found - contexts]) {
            deferred_free_drop(comm);
        }
    }
    return result;
}

static int make_comm(struct comm *comm)
{
    MPI_Comm *real = &comm->object.real.comm;
    if (!comm->object.class) {
        *real = (MPI_Comm)predefined_real(comm->object.handle);
        return MPI_SUCCESS;
    }
    int result = members_make_comm(comm->local, real);
    if (result != MPI_SUCCESS || !(comm->is_inter || comm->topology)) {
        return result;
    }
    MPI_Comm plain = *real;
    if (comm->is_inter) {
        int remote_leader = members_at(comm->peers, 0);
        result = REAL(Intercomm_create, plain, 0, job.everyone, remote_leader, BRIDGE_TAG, real);
    } else {
        result = topology_apply(comm->topology, plain, real);
    }
    REAL(Comm_free, &plain);
    if (result == MPI_SUCCESS) {
        REAL(Comm_set_errhandler, *real, PREDEFINED(MPI_ERRORS_RETURN));
    }
    return result;
}

/* Hints are advice, so one that the new MPI does not take is no reason to stop. */
static void restore_labels(const struct comm *comm)
{
    if (comm->name) {
        REAL(Comm_set_name, comm->object.real.comm, comm->name);
    }
    MPI_Info hints;
    if (comm->hints.count > 0 && hints_make_info(&comm->hints, &hints) == MPI_SUCCESS) {
        REAL(Comm_set_info, comm->object.real.comm, hints);
        REAL(Info_free, &hints);
    }
}

static int rebuild_comm(struct comm *comm, struct error *error)
{
    error_format(error, "cannot recreate %s", comm->counter.name);
    int result = make_comm(comm);
    if (result == MPI_SUCCESS) {
        restore_labels(comm);
        result = collectives_prepare_again(comm);
    }
    return result == MPI_SUCCESS ? file_reopen(comm, error) : result;
}

/* In the order of their contexts, which is the same on all ranks, so none waits in a circle. */
static int rebuild_comms(struct error *error)
{
    size_t count = 0;
    LIST_FOR_EACH (link, &comms.tracked) {
        count++;
    }
    AUTO_FREE struct comm **sorted = try_alloc(count, sizeof *sorted);
    if (!sorted) {
        return MPI_ERR_NO_MEM;
    }
    count = 0;
    LIST_FOR_EACH (link, &comms.tracked) {
        sorted[count++] = CONTAINER_OF(link, struct comm, link);
    }
    qsort(sorted, count, sizeof *sorted, compare_contexts);

    int result = MPI_SUCCESS;
    for (size_t i = 0; i < count && result == MPI_SUCCESS; i++) {
        result = rebuild_comm(sorted[i], error);
    }
    return result;
}

/* Returns the MPI's error, having said in `error` what it was doing. */
static int rebuild_objects(struct error *error)
{
    transfers_complete_sends();
    error_format(error, "cannot define the program's error classes again");
    int result = journal_replay();
    if (result == MPI_SUCCESS) {
        error_format(error, "cannot recreate a datatype, group, operation or info object");
        datatypes_forget_real();
        result = objects_recreate();
    }
    if (result == MPI_SUCCESS) {
        datatypes_restore_names();
        error_format(error, "cannot agree on the communicators to recreate");
        result = drop_those_unused_everywhere();
    }
    if (result == MPI_SUCCESS) {
        result = rebuild_comms(error);
    }
    if (result == MPI_SUCCESS) {
        error_format(error, "cannot post the pending receives again");
        result = transfers_repost_receives();
    }
    return result == MPI_SUCCESS ? lifecycle_open_traffic() : result;
}

int rebuild_connection(struct error *error)
{
    int result = dispatch_bind(error);
    if (result < 0) {
        return result;
    }
    struct job saved = job;
    if (job_open() != MPI_SUCCESS) {
        return FAIL(error, EIO, "cannot duplicate MPI_COMM_WORLD");
    }
    if (job.rank != saved.rank || job.ranks != saved.ranks) {
        return FAIL(error, EINVAL, "it is of rank %d of %d, and this is rank %d of %d", saved.rank,
                    saved.ranks, job.rank, job.ranks);
    }
    result = windows_reopen();
    return result == MPI_SUCCESS ? 0
                                 : job_describe_error(result, "cannot recreate a window", error);
}

int rebuild_all(struct error *error)
{
    struct error step;
    int result = rebuild_objects(&step);
    if (result != MPI_SUCCESS) {
        return job_describe_error(result, step.text, error);
    }
    wtime_continue();
    return 0;
}
