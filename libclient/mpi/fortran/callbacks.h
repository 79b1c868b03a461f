/* For the generated bindings. `name` is that of the C function, for errors and for the status. */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

int fortran_create_keyval(const char *name, enum object_kind kind, enum language language,
                          any_function *copy, any_function *delete, int *keyval,
                          MPI_Aint extra_state);
int fortran_create_errhandler(const char *name, enum object_kind kind, any_function *function,
                              MPI_Errhandler *handle);
int fortran_create_op(const char *name, any_function *function, int commutes, MPI_Op *handle);
int fortran_start_generalized(const char *name, any_function *query, any_function *release,
                              any_function *cancel, void *extra_state, MPI_Request *handle);
int fortran_get_integer_attribute(const char *name, MPI_Comm comm, int keyval, MPI_Fint *value,
                                  int *found);
int fortran_register_datarep(const char *datarep, any_function *read, any_function *write,
                             any_function *extent, void *extra_state);
