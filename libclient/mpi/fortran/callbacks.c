/*
 * The calls that take a callback or an attribute. The C functions cannot be told its language, so
 * these pass the gate themselves, and go where those would.
 */
#include "libclient/mpi/fortran/callbacks.h"

#include "libclient/mpi/fortran/binding.h"

int fortran_create_keyval(const char *name, enum object_kind kind, enum language language,
                          any_function *copy, any_function *delete, int *keyval,
                          MPI_Aint extra_state)
{
    const char *outer = call_begin(name);
    int result = keyval_create(kind, language, copy, delete, keyval, (void *)extra_state);
    return call_end(outer, result, OBJECT_NONE, 0);
}

int fortran_create_errhandler(const char *name, enum object_kind kind, any_function *function,
                              MPI_Errhandler *handle)
{
    const char *outer = call_begin(name);
    int result = errhandler_create(kind, LANGUAGE_FORTRAN, function, handle);
    return call_end(outer, result, OBJECT_NONE, 0);
}

int fortran_create_op(const char *name, any_function *function, int commutes, MPI_Op *handle)
{
    const char *outer = call_begin(name);
    int result = op_create(LANGUAGE_FORTRAN, function, commutes, handle);
    return call_end(outer, result, OBJECT_NONE, 0);
}

int fortran_start_generalized(const char *name, any_function *query, any_function *release,
                              any_function *cancel, void *extra_state, MPI_Request *handle)
{
    const char *outer = call_begin(name);
    int result = generalized_start(LANGUAGE_FORTRAN, query, release, cancel, extra_state, handle);
    return call_end(outer, result, OBJECT_NONE, 0);
}

int fortran_get_integer_attribute(const char *name, MPI_Comm comm, int keyval, MPI_Fint *value,
                                  int *found)
{
    MPI_Aint wide = 0;
    int result = fortran_get_attribute(name, OBJECT_COMM, HANDLE(comm), keyval, &wide, found);
    if (result == MPI_SUCCESS && *found) {
        *value = (MPI_Fint)wide;
    }
    return result;
}

extern any_function mpi_conversion_fn_null_ __attribute__((weak, visibility("default")));

static MPI_Datarep_conversion_function *conversion_from_fortran(any_function *function)
{
    return function == mpi_conversion_fn_null_ ? NULL : (MPI_Datarep_conversion_function *)function;
}

/* Open MPI refuses any conversion function and never asks for an extent, so none is called. */
int fortran_register_datarep(const char *datarep, any_function *read, any_function *write,
                             any_function *extent, void *extra_state)
{
    return PMPI_Register_datarep(datarep, conversion_from_fortran(read),
                                 conversion_from_fortran(write),
                                 (MPI_Datarep_extent_function *)extent, extra_state);
}
