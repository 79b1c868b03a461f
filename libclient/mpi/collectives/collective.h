/*
 * Collectives, and other operations that the layer starts and leaves to the MPI. Each collective is
 * counted on its `context` before it is entered. The thread may park there, so translate handles
 * only afterwards. A NULL context is an invalid handle, which the MPI will complain of.
 */
#pragma once

#include "libclient/mpi/requests/request.h"

void collective_note_failure(struct comm *context, int result);

ALWAYS_INLINE void collective_begin(struct comm *context, bool blocking)
{
    if (LIKELY(context)) {
        align_admit(&context->counter, blocking);
    }
}

ALWAYS_INLINE int collective_end(struct comm *context, int result)
{
    if (UNLIKELY(result != MPI_SUCCESS)) {
        collective_note_failure(context, result);
    }
    align_finish();
    return result;
}

/* Each makes the whole call, and takes the recipe over. */
int collective_start(struct comm *context, struct recipe *recipe, MPI_Request *handle);
int collective_prepare(struct comm *context, struct recipe *recipe, MPI_Request *handle);

int comm_start_duplicate(MPI_Comm original, MPI_Comm *duplicate, MPI_Request *handle);
int comm_start_duplicate_with_hints(MPI_Comm original, MPI_Info hints, MPI_Comm *duplicate,
                                    MPI_Request *handle);

/* The request for an operation that is about to start, to adopt or release. NULL without memory. */
struct request *opaque_new(void);
/* These give a real request its handle. `subject` is its communicator, file or window. */
MPI_Request opaque_adopt(struct request *request, MPI_Request real, enum object_kind kind,
                         handle_t subject);
MPI_Request opaque_adopt_persistent(struct request *request, MPI_Request real, struct comm *comm);
/* The program may free an operation and a datatype that its callback will still be called with. */
void opaque_keep_operands(MPI_Request handle, MPI_Op op, MPI_Datatype datatype);

int opaque_start(struct request *persistent);

/* A collective, after a restart. */
int collectives_prepare_again(const struct comm *context);

/* How many entries the arrays of a collective have. Zero where the call ignores them. */
int collective_local_count(const struct comm *context);
int collective_peer_count(const struct comm *context, bool is_used);
int collective_count_at_root(const struct comm *context, int root);
int collective_in_degree(const struct comm *context);
int collective_out_degree(const struct comm *context);
