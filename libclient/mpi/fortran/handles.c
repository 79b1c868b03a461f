#include "libclient/mpi/fortran/handles.h"

#include <stdlib.h>

#include "common/memory.h"

_Atomic handle_t predefined_handles[OBJECT_WIN + 1][PREDEFINED_NUMBERS];

static handle_t ask_for_handle(enum object_kind kind, MPI_Fint number)
{
    switch (kind) {
    case OBJECT_COMM:
        return HANDLE(PMPI_Comm_f2c(number));
    case OBJECT_DATATYPE:
        return HANDLE(PMPI_Type_f2c(number));
    case OBJECT_ERRHANDLER:
        return HANDLE(PMPI_Errhandler_f2c(number));
    case OBJECT_FILE:
        return HANDLE(PMPI_File_f2c(number));
    case OBJECT_GROUP:
        return HANDLE(PMPI_Group_f2c(number));
    case OBJECT_INFO:
        return HANDLE(PMPI_Info_f2c(number));
    case OBJECT_MESSAGE:
        return HANDLE(PMPI_Message_f2c(number));
    case OBJECT_OP:
        return HANDLE(PMPI_Op_f2c(number));
    case OBJECT_REQUEST:
        return HANDLE(PMPI_Request_f2c(number));
#if FAMILY_HAS_MPI_4
    case OBJECT_SESSION:
        return HANDLE(PMPI_Session_f2c(number));
#endif
    default:
        return HANDLE(PMPI_Win_f2c(number));
    }
}

static MPI_Fint ask_for_number(enum object_kind kind, handle_t handle)
{
    switch (kind) {
    case OBJECT_COMM:
        return PMPI_Comm_c2f((MPI_Comm)handle);
    case OBJECT_DATATYPE:
        return PMPI_Type_c2f((MPI_Datatype)handle);
    case OBJECT_ERRHANDLER:
        return PMPI_Errhandler_c2f((MPI_Errhandler)handle);
    case OBJECT_FILE:
        return PMPI_File_c2f((MPI_File)handle);
    case OBJECT_GROUP:
        return PMPI_Group_c2f((MPI_Group)handle);
    case OBJECT_INFO:
        return PMPI_Info_c2f((MPI_Info)handle);
    case OBJECT_MESSAGE:
        return PMPI_Message_c2f((MPI_Message)handle);
    case OBJECT_OP:
        return PMPI_Op_c2f((MPI_Op)handle);
    case OBJECT_REQUEST:
        return PMPI_Request_c2f((MPI_Request)handle);
#if FAMILY_HAS_MPI_4
    case OBJECT_SESSION:
        return PMPI_Session_c2f((MPI_Session)handle);
#endif
    default:
        return PMPI_Win_c2f((MPI_Win)handle);
    }
}

static void remember(enum object_kind kind, MPI_Fint number, handle_t handle)
{
    if ((unsigned)number < PREDEFINED_NUMBERS) {
        atomic_store_explicit(&predefined_handles[kind][number], handle, memory_order_relaxed);
    }
}

handle_t handle_ask_mpi(enum object_kind kind, MPI_Fint number)
{
    handle_t handle = ask_for_handle(kind, number);
    remember(kind, number, handle);
    return handle;
}

MPI_Fint handle_to_fortran(enum object_kind kind, handle_t handle)
{
    if (handle_is_virtual(handle)) {
        return handle_to_number(handle);
    }
    /* The one that matters for speed, MPI_REQUEST_NULL, is the first. */
    for (MPI_Fint i = 0; i < PREDEFINED_NUMBERS; i++) {
        if (atomic_load_explicit(&predefined_handles[kind][i], memory_order_relaxed) == handle) {
            return i;
        }
    }
    MPI_Fint number = ask_for_number(kind, handle);
    remember(kind, number, handle);
    return number;
}

void handle_update_fortran(enum object_kind kind, handle_t handle, MPI_Fint *number)
{
    if (!handle) {
        return;
    }
    MPI_Fint current = handle_to_fortran(kind, handle);
    if (*number != current) {
        *number = current;
    }
}

static void *new_array(int count, size_t size)
{
    return try_alloc(count > 0 ? (size_t)count : 1, size);
}

MPI_Datatype *datatypes_new(int count)
{
    return new_array(count, sizeof(MPI_Datatype));
}

void datatypes_to_fortran(const MPI_Datatype *datatypes, MPI_Fint *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        handle_update_fortran(OBJECT_DATATYPE, HANDLE(datatypes[i]), &numbers[i]);
    }
}

MPI_Datatype *datatypes_from_fortran(const MPI_Fint *numbers, int count)
{
    MPI_Datatype *datatypes = datatypes_new(count);
    for (int i = 0; datatypes && i < count; i++) {
        datatypes[i] = (MPI_Datatype)handle_from_fortran(OBJECT_DATATYPE, numbers[i]);
    }
    return datatypes;
}

MPI_Aint *addresses_from_integers(const MPI_Fint *integers, int count)
{
    MPI_Aint *addresses = new_array(count, sizeof *addresses);
    for (int i = 0; addresses && i < count; i++) {
        addresses[i] = integers[i];
    }
    return addresses;
}

void requests_from_fortran(struct request_array *array, const MPI_Fint *numbers, int count)
{
    array->handles = count > FEW_REQUESTS ? new_array(count, sizeof(MPI_Request)) : array->few;
    array->count = array->handles ? count : 0;
    for (int i = 0; i < array->count; i++) {
        array->handles[i] = (MPI_Request)handle_from_fortran(OBJECT_REQUEST, numbers[i]);
    }
}

void requests_to_fortran(struct request_array *array, MPI_Fint *numbers)
{
    for (int i = 0; i < array->count; i++) {
        handle_update_fortran(OBJECT_REQUEST, HANDLE(array->handles[i]), &numbers[i]);
    }
    if (array->handles != array->few) {
        free(array->handles);
    }
}
