#include "libclient/mpi/objects/attribute_callback.h"

#include <stdlib.h>

#include "common/map.h"
#include "libclient/mpi/objects/comm.h"
#include "libclient/mpi/objects/window.h"

/* In the standard ABI, MPI_COMM_DUP_FN and its like are a number that cannot be called. */
#define STANDARD_DUP_FN ((any_function *)1)

/* The numbers are INTEGERs or addresses, by the key's language. */
typedef void fortran_copy(MPI_Fint *owner, MPI_Fint *keyval, void *extra_state, void *value,
                          void *copy, MPI_Fint *is_wanted, MPI_Fint *result);
typedef void fortran_delete(MPI_Fint *owner, MPI_Fint *keyval, void *value, void *extra_state,
                            MPI_Fint *result);

union fortran_number {
    MPI_Fint narrow;
    MPI_Aint wide;
};

static union fortran_number to_fortran(const struct keyval *keyval, intptr_t value)
{
    if (keyval->language == LANGUAGE_OLD_FORTRAN) {
        return (union fortran_number){.narrow = (MPI_Fint)value};
    }
    return (union fortran_number){.wide = value};
}

static MPI_Fint fortran_owner(const struct keyval *keyval, handle_t owner)
{
    if (keyval->owner_kind == OBJECT_COMM) {
        return PMPI_Comm_c2f((MPI_Comm)owner);
    }
    if (keyval->owner_kind == OBJECT_WIN) {
        return PMPI_Win_c2f((MPI_Win)owner);
    }
    return PMPI_Type_c2f((MPI_Datatype)owner);
}

static int copy_in_fortran(const struct keyval *keyval, handle_t owner, intptr_t *value,
                           int *is_wanted)
{
    MPI_Fint handle = fortran_owner(keyval, owner);
    MPI_Fint number = handle_to_number(keyval->object.handle);
    union fortran_number extra_state = to_fortran(keyval, (intptr_t)keyval->extra_state);
    union fortran_number original = to_fortran(keyval, *value);
    union fortran_number copy = {.wide = 0};
    MPI_Fint result = MPI_SUCCESS;
    fortran_copy *function = (fortran_copy *)keyval->copy;
    function(&handle, &number, &extra_state, &original, &copy, is_wanted, &result);
    *value = keyval->language == LANGUAGE_OLD_FORTRAN ? copy.narrow : copy.wide;
    return result;
}

static enum mpich_attribute_type mpich_type(enum language language)
{
    if (language == LANGUAGE_C) {
        return MPICH_ATTRIBUTE_POINTER;
    }
    return language == LANGUAGE_FORTRAN ? MPICH_ATTRIBUTE_ADDRESS : MPICH_ATTRIBUTE_INTEGER;
}

/* In C, the callbacks of all kinds of owner are called alike. */
int keyval_call_copy(const struct keyval *keyval, handle_t owner, enum language language,
                     intptr_t *value, bool *is_wanted)
{
    if (!keyval->copy) {
        return MPI_SUCCESS;
    }
    if (keyval->copy == STANDARD_DUP_FN) {
        *is_wanted = true;
        return MPI_SUCCESS;
    }
    int flag = 0;
    int result;
    const char *call = callback_begin();
    if (keyval->copy_proxy) {
        result =
            keyval->copy_proxy(keyval->copy, (int)owner, handle_to_number(keyval->object.handle),
                               keyval->extra_state, mpich_type(language), *value, value, &flag);
    } else if (language == LANGUAGE_C) {
        MPI_Comm_copy_attr_function *function = (MPI_Comm_copy_attr_function *)keyval->copy;
        void *copy = NULL;
        result = function((MPI_Comm)owner, handle_to_number(keyval->object.handle),
                          keyval->extra_state, (void *)*value, &copy, &flag);
        *value = (intptr_t)copy;
    } else {
        result = copy_in_fortran(keyval, owner, value, &flag);
    }
    callback_end(call);
    *is_wanted = flag != 0;
    return result;
}

int keyval_call_delete(const struct keyval *keyval, handle_t owner, enum language language,
                       intptr_t value)
{
    if (!keyval->delete) {
        return MPI_SUCCESS;
    }
    int number = handle_to_number(keyval->object.handle);
    int result = MPI_SUCCESS;
    const char *call = callback_begin();
    if (keyval->delete_proxy) {
        result = keyval->delete_proxy(keyval->delete, (int)owner, number, mpich_type(language),
                                      value, keyval->extra_state);
    } else if (language == LANGUAGE_C) {
        MPI_Comm_delete_attr_function *function = (MPI_Comm_delete_attr_function *)keyval->delete;
        result = function((MPI_Comm)owner, number, (void *)value, keyval->extra_state);
    } else {
        MPI_Fint handle = fortran_owner(keyval, owner);
        union fortran_number extra_state = to_fortran(keyval, (intptr_t)keyval->extra_state);
        union fortran_number old = to_fortran(keyval, value);
        ((fortran_delete *)keyval->delete)(&handle, &number, &old, &extra_state, &result);
    }
    callback_end(call);
    return result;
}

/* The MPI gives a pointer into its own memory, which a restart takes away. */
static int *lasting_copy(int keyval, int value)
{
    static struct map copies;
    int *copy = map_get(&copies, (uint64_t)keyval);
    if (!copy) {
        copy = map_reserve(&copies, 1) ? malloc(sizeof *copy) : NULL;
        if (!copy) {
            return NULL;
        }
        map_put_reserved(&copies, (uint64_t)keyval, copy);
    }
    *copy = value;
    return copy;
}

static int get_from_comm(enum language language, const struct comm *comm, int keyval,
                         intptr_t *value, int *found)
{
    /* A duplicate inherits these, but not when it is recreated. */
    MPI_Comm real = comm->is_world_copy ? PREDEFINED(MPI_COMM_WORLD) : comm->object.real.comm;
    int *number = NULL;
    int result = REAL(Comm_get_attr, real, keyval, &number, found);
    if (result == MPI_SUCCESS && *found) {
        *value = language == LANGUAGE_C ? (intptr_t)lasting_copy(keyval, *number) : *number;
        result = language == LANGUAGE_C && *value == 0 ? MPI_ERR_NO_MEM : result;
    }
    return result;
}

/* The real window may be of another flavour, size and place than the program's. */
static void *find_in_window(struct window_attributes *attributes, int keyval)
{
    switch (keyval) {
    case MPI_WIN_SIZE:
        return &attributes->size;
    case MPI_WIN_DISP_UNIT:
        return &attributes->unit;
    case MPI_WIN_CREATE_FLAVOR:
        return &attributes->flavor;
    case MPI_WIN_MODEL:
        return &attributes->model;
    default:
        return attributes->base;
    }
}

static int get_from_window(enum language language, struct window *window, int keyval,
                           intptr_t *value, int *found)
{
    void *pointer = NULL;
    int result = REAL(Win_get_attr, window->object.real.win, keyval, &pointer, found);
    if (result != MPI_SUCCESS || !*found) {
        return result;
    }
    if (window->comm) {
        pointer = find_in_window(&window->attributes, keyval);
    }
    if (language == LANGUAGE_C || keyval == MPI_WIN_BASE) {
        *value = (intptr_t)pointer;
    } else {
        *value = keyval == MPI_WIN_SIZE ? *(MPI_Aint *)pointer : *(int *)pointer;
    }
    return MPI_SUCCESS;
}

int attribute_get_predefined(enum object_kind kind, enum language language, handle_t owner,
                             int keyval, void *value, int *found)
{
    if (kind == OBJECT_DATATYPE || number_is_virtual(keyval)) {
        return MPI_ERR_KEYVAL;
    }
    if (kind == OBJECT_WIN) {
        return get_from_window(language, object_of(owner, OBJECT_WIN), keyval, value, found);
    }
    return get_from_comm(language, comm_of((MPI_Comm)owner), keyval, value, found);
}
