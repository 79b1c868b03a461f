#include "libclient/mpi/fortran/attributes.h"

#include "libclient/mpi/wrapper.h"

/* A datatype has no error handler. */
static int end_call(const char *outer, int result, enum object_kind kind, handle_t owner)
{
    return call_end(outer, result, kind == OBJECT_DATATYPE ? OBJECT_NONE : kind, owner);
}

int fortran_set_attribute(const char *name, enum object_kind kind, enum language language,
                          handle_t owner, int keyval, MPI_Aint value)
{
    const char *outer = call_begin(name);
    int result = attribute_set(kind, language, owner, keyval, (void *)value);
    return end_call(outer, result, kind, owner);
}

int fortran_get_attribute(const char *name, enum object_kind kind, handle_t owner, int keyval,
                          MPI_Aint *value, int *found)
{
    const char *outer = call_begin(name);
    int result = attribute_get(kind, LANGUAGE_FORTRAN, owner, keyval, value, found);
    return end_call(outer, result, kind, owner);
}
