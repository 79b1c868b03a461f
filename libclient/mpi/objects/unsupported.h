/*
 * Features that work under the layer, but that it cannot see into or recreate. Each raises an
 * blocker for as long as the program uses it.
 */
#pragma once

#include "libclient/mpi/objects/comm.h"

/* Those that have no object to show for themselves. */
enum feature {
    FEATURE_PORTS,
    FEATURE_PUBLISHED_NAMES,
    FEATURE_TOOLS,
    FEATURE_DATA_REPRESENTATIONS,
    FEATURE_FAULT_TOLERANCE,
    FEATURE_STREAMS,
    FEATURE_UNKNOWN,
};

void feature_acquire(enum feature feature);
void feature_release(enum feature feature);

/*
 * At the root, gives the real info objects for MPI_Comm_spawn_multiple, for the caller to free.
 * False if there is no memory.
 */
bool spawn_hints(const struct comm *comm, int root, int count, const MPI_Info *handles,
                 MPI_Info **real);

/*
 * For the tool interface, which takes a pointer to a handle of any kind. Returns a pointer to the
 * real one, which stays valid for as long as the object does.
 */
void *real_bound_object(void *handle);
