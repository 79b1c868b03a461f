/*
 * MPI's sessions. The layer starts the world beneath the first one (see lifecycle.h), and gives a
 * process set's group as a part of that world. So all that is made from it is like any other.
 */
#pragma once

#include "libclient/mpi/core/object.h"

bool sessions_exist(void);

#if FAMILY_HAS_MPI_4
int session_create(MPI_Info hints, MPI_Errhandler errhandler, MPI_Session *handle);
int session_finalize(MPI_Session *handle);
#endif
