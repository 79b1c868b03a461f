/*
 * The bytes that a call's arguments describe, for the profile. generator/payloads.py says which of
 * these each function uses. They run inside the gate before the call, so they take any arguments,
 * and look only at those that the standard makes significant on this rank.
 */
#pragma once

#include "libclient/mpi/objects/comm.h"

/* An array of counts, which are ints or, in a large-count call, MPI_Counts. */
struct counts {
    const void *values;
    size_t value_size;
};

#define COUNTS(array) ((struct counts){(array), sizeof *(array)})

/* Zero if there is no array. */
MPI_Count counts_at(struct counts counts, int index);

/* Whom a collective's array of blocks is for. */
enum audience {
    AUDIENCE_PEERS,
    AUDIENCE_OWN_GROUP,
    AUDIENCE_NEIGHBOURS,
};

uint64_t payload_of(MPI_Count count, MPI_Datatype datatype);

static inline uint64_t payload_for_peer(MPI_Count count, MPI_Datatype datatype, int peer)
{
    return peer == MPI_PROC_NULL ? 0 : payload_of(count, datatype);
}

/* The other group's root passes MPI_ROOT, and its fellows MPI_PROC_NULL. Neither has a share. */
static inline bool payload_has_share(int root)
{
    return root != MPI_ROOT && root != MPI_PROC_NULL;
}

uint64_t payload_of_blocks(MPI_Count count, MPI_Datatype datatype, MPI_Comm comm,
                           enum audience audience);
uint64_t payload_of_counts(struct counts counts, MPI_Datatype datatype, MPI_Comm comm,
                           enum audience audience);
uint64_t payload_of_typed_counts(struct counts counts, const MPI_Datatype *datatypes, MPI_Comm comm,
                                 enum audience audience);
/* The calling rank's own entry in the array. */
uint64_t payload_of_own_count(struct counts counts, MPI_Datatype datatype, MPI_Comm comm);

/* Of persistent sends and receives. */
uint64_t payload_of_requests(int count, const MPI_Request *handles);
