/*
 * The two calls that make a communicator by messages with the program's tag. Open MPI sends those
 * as ordinary messages on the program's communicator, where a rank that is still draining for a
 * failed round would take them. So they are made on the layer's own communicator.
 *
 * Both take the program's handles, give a real one, and block without the transport's lock.
 */
#pragma once

#include "libclient/mpi/core/dispatch.h"

int meeting_of_group(MPI_Comm parent, MPI_Group group, int tag, MPI_Comm *real);
int meeting_of_leaders(MPI_Comm local, int local_leader, MPI_Comm bridge, int remote_leader,
                       int tag, MPI_Comm *real);
