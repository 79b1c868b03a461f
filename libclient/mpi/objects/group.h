/* Groups, which are recreated from their members. */
#pragma once

#include "libclient/mpi/objects/comm.h"

MPI_Group group_adopt(MPI_Group real);
/* For the local group of a communicator, whose members are known already. */
/* For one of a session's. It is made anew from the world, as it would be after a restart. */
MPI_Group group_adopt_process_set(MPI_Group real, const struct comm *unused);
MPI_Group group_adopt_local(MPI_Group real, const struct comm *comm);
int group_free(MPI_Group *handle);
/* Before a collective over the group. MPI_GROUP_NULL if its members are not known. */
void group_note_wait_for(MPI_Group handle);
