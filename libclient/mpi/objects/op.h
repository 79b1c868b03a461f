/* The program's own reduction operations. */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

int op_create(enum language language, any_function *function, int commutes, MPI_Op *handle);
#if MPI_VERSION >= 4
int op_create_large(MPI_User_function_c *function, int commutes, MPI_Op *handle);
int op_create_with_state(struct closure closure, int commutes, MPI_Op *handle);
#endif
int op_free(MPI_Op *handle);

bool ops_exist(void);

/* NULL unless it is the program's own. */
any_function *op_function(MPI_Op handle);
/* Gives one that has not been used yet another function. */
int op_redirect(MPI_Op handle, enum language language, any_function *function);
