/* The standard ABI has no C++ bindings, so no callback is ever one of theirs. */
#include <stdlib.h>

#include "libclient/mpi/core/cxx_bindings.h"

bool cxx_is_throwing_handler(MPI_Errhandler handle)
{
    (void)handle;
    return false;
}

void cxx_throw(int *code)
{
    (void)code;
    abort();
}

void cxx_combine(any_function *function, void *input, void *in_out, int *length,
                 MPI_Datatype datatype)
{
    (void)function;
    (void)input;
    (void)in_out;
    (void)length;
    (void)datatype;
    abort();
}

void cxx_handle_error(any_function *function, enum object_kind kind, handle_t subject, int *code)
{
    (void)function;
    (void)kind;
    (void)subject;
    (void)code;
    abort();
}
