/*
 * Attributes as Fortran sees them, in both families of MPI: as integers. These pass the gate as the
 * wrapper of the C function `name` does.
 */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

int fortran_set_attribute(const char *name, enum object_kind kind, enum language language,
                          handle_t owner, int keyval, MPI_Aint value);
int fortran_get_attribute(const char *name, enum object_kind kind, handle_t owner, int keyval,
                          MPI_Aint *value, int *found);
