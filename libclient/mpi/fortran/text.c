#include "libclient/mpi/fortran/text.h"

#include <string.h>

#include "common/memory.h"
#include "libclient/mpi/fortran/binding.h"

char *text_from_fortran(const char *padded, int length)
{
    int start = 0;
    while (start < length && padded[start] == ' ') {
        start++;
    }
    while (length > start && padded[length - 1] == ' ') {
        length--;
    }
    return try_format("%.*s", length - start, padded + start);
}

void text_to_fortran(const char *text, char *padded, int length)
{
    size_t used = strnlen(text, (size_t)length);
    memcpy(padded, text, used);
    memset(padded + used, ' ', (size_t)length - used);
}

/* The calls below are told a length, and do not always return a string. */

static char *new_text(int length)
{
    return try_alloc(length > 0 ? (size_t)length + 1 : 1, 1);
}

EXPORTED void ompi_info_get_f(const MPI_Fint *info, const char *key, const int *limit, char *value,
                              int *found, MPI_Fint *error, int key_length, int value_length)
{
    AUTO_FREE char *c_key = text_from_fortran(key, key_length);
    AUTO_FREE char *c_value = new_text(*limit);
    MPI_Info c_info = (MPI_Info)handle_from_fortran(OBJECT_INFO, *info);
    int result = c_key && c_value ? PMPI_Info_get(c_info, c_key, *limit, c_value, found)
                                  : fortran_lacks_memory("MPI_Info_get");
    if (result == MPI_SUCCESS && c_value && *found) {
        text_to_fortran(c_value, value, value_length);
    }
    result_to_fortran(result, error);
}
FORTRAN_NAMES(ompi_info_get_f, mpi_info_get, MPI_Info_get, MPI_INFO_GET);
FORTRAN_FRONT(ompi_info_get_f, mpi_info_get_, void,
              (const MPI_Fint *info, const char *key, const int *limit, char *value, int *found,
               MPI_Fint *error, int key_length, int value_length),
              (info, key, limit, value, found, error, key_length, value_length));

#if FAMILY_HAS_MPI_4

/* Unlike C's, its length does not count a terminator. */
EXPORTED void ompi_info_get_string_f(const MPI_Fint *info, const char *key, int *length,
                                     char *value, int *found, MPI_Fint *error, int key_length,
                                     int value_length)
{
    AUTO_FREE char *c_key = text_from_fortran(key, key_length);
    AUTO_FREE char *c_value = new_text(value_length);
    MPI_Info c_info = (MPI_Info)handle_from_fortran(OBJECT_INFO, *info);
    int size = value_length + 1;
    int result = c_key && c_value ? PMPI_Info_get_string(c_info, c_key, &size, c_value, found)
                                  : fortran_lacks_memory("MPI_Info_get_string");
    if (result == MPI_SUCCESS && c_value && *found) {
        if (*length != 0) {
            text_to_fortran(c_value, value, value_length);
        }
        *length = size - 1;
    }
    result_to_fortran(result, error);
}
FORTRAN_NAMES(ompi_info_get_string_f, mpi_info_get_string, MPI_Info_get_string,
              MPI_INFO_GET_STRING);
FORTRAN_FRONT(ompi_info_get_string_f, mpi_info_get_string_, void,
              (const MPI_Fint *info, const char *key, int *length, char *value, int *found,
               MPI_Fint *error, int key_length, int value_length),
              (info, key, length, value, found, error, key_length, value_length));

EXPORTED void ompi_session_get_nth_pset_f(const MPI_Fint *session, const MPI_Fint *info,
                                          const int *index, int *length, char *name,
                                          MPI_Fint *error, int name_length)
{
    bool wants_name = *length != 0;
    AUTO_FREE char *c_name = new_text(*length);
    MPI_Session c_session = (MPI_Session)handle_from_fortran(OBJECT_SESSION, *session);
    MPI_Info c_info = (MPI_Info)handle_from_fortran(OBJECT_INFO, *info);
    int result = c_name ? PMPI_Session_get_nth_pset(c_session, c_info, *index, length, c_name)
                        : fortran_lacks_memory("MPI_Session_get_nth_pset");
    if (result == MPI_SUCCESS && wants_name) {
        text_to_fortran(c_name, name, name_length);
    }
    result_to_fortran(result, error);
}
FORTRAN_NAMES(ompi_session_get_nth_pset_f, mpi_session_get_nth_pset, MPI_Session_get_nth_pset,
              MPI_SESSION_GET_NTH_PSET);
FORTRAN_FRONT(ompi_session_get_nth_pset_f, mpi_session_get_nth_pset_, void,
              (const MPI_Fint *session, const MPI_Fint *info, const int *index, int *length,
               char *name, MPI_Fint *error, int name_length),
              (session, info, index, length, name, error, name_length));

#endif
