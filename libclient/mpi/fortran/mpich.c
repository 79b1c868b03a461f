/*
 * MPICH's Fortran bindings take handles for plain integers and call the C functions, so they serve
 * as they are. These are the few internal functions that they also call, which the layer must
 * answer because attributes and generalized requests live in it alone.
 */
#include "libclient/mpi/fortran/attributes.h"
#include "libclient/mpi/objects/attribute_callback.h"
#include "libclient/mpi/wrapper.h"

static enum language language_of(enum mpich_attribute_type type)
{
    return type == MPICH_ATTRIBUTE_INTEGER ? LANGUAGE_OLD_FORTRAN : LANGUAGE_FORTRAN;
}

/* Fortran's number for a predefined key is one more than C's, which is odd. */
static int keyval_from_fortran(int keyval)
{
    bool is_predefined = (keyval > MPI_TAG_UB && keyval <= MPI_APPNUM + 1) ||
                         (keyval > MPI_WIN_BASE && keyval <= MPI_WIN_MODEL + 1);
    return is_predefined && keyval % 2 == 0 ? keyval - 1 : keyval;
}

/* The MPI's own C functions call these too, with real handles. See call_is_from_mpi(). */
#define RETURN_IF_FROM_MPI(function, ...)          \
    if (call_is_from_mpi()) {                      \
        static __typeof__(function) *_Atomic real; \
        if (!real) {                               \
            real = half_mpi_symbol(#function);     \
        }                                          \
        return real(__VA_ARGS__);                  \
    }

/* Whatever the type, the bindings give the getter room for an address. */
#define DEFINE_ACCESSORS(Kind, handle_type, kind)                                               \
    EXPORTED int MPII_##Kind##_set_attr(handle_type owner, int keyval, void *value,             \
                                        enum mpich_attribute_type type)                         \
    {                                                                                           \
        RETURN_IF_FROM_MPI(MPII_##Kind##_set_attr, owner, keyval, value, type);                 \
        return fortran_set_attribute("MPI_" #Kind "_set_attr", kind, language_of(type),         \
                                     HANDLE(owner), keyval, (MPI_Aint)value);                   \
    }                                                                                           \
                                                                                                \
    EXPORTED int MPII_##Kind##_get_attr(handle_type owner, int keyval, void *value, int *found, \
                                        enum mpich_attribute_type type)                         \
    {                                                                                           \
        RETURN_IF_FROM_MPI(MPII_##Kind##_get_attr, owner, keyval, value, found, type);          \
        return fortran_get_attribute("MPI_" #Kind "_get_attr", kind, HANDLE(owner),             \
                                     keyval_from_fortran(keyval), value, found);                \
    }

DEFINE_ACCESSORS(Comm, MPI_Comm, OBJECT_COMM)
DEFINE_ACCESSORS(Type, MPI_Datatype, OBJECT_DATATYPE)
DEFINE_ACCESSORS(Win, MPI_Win, OBJECT_WIN)

/* Intel MPI's bindings call these two. */
EXPORTED int MPII_Comm_get_attr_fort(MPI_Comm owner, int keyval, void *value, int *found,
                                     enum mpich_attribute_type type)
{
    return MPII_Comm_get_attr(owner, keyval, value, found, type);
}

/* Such a function takes its arguments as one in C does. */
EXPORTED void MPII_Op_set_f08(MPI_Op op)
{
    (void)op;
}

EXPORTED void MPII_Keyval_set_proxy(int keyval, mpich_copy_proxy *copy, mpich_delete_proxy *delete)
{
    const char *outer = call_begin("MPI_Comm_create_keyval");
    struct keyval *found = keyval_of(keyval);
    if (found) {
        found->copy_proxy = copy;
        found->delete_proxy = delete;
    }
    gate_leave(outer);
}

EXPORTED void MPII_Grequest_set_lang_f77(MPI_Request request)
{
    const char *outer = call_begin("MPI_Grequest_start");
    generalized_set_language(request, LANGUAGE_FORTRAN);
    gate_leave(outer);
}
