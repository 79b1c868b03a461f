/* Fortran's strings. Each is padded with blanks, and its length follows the last argument. */
#pragma once

#include <mpi.h>

/* Room for any string that a call returns without being told a length. A port's is the longest. */
#define LONGEST_TEXT (MPI_MAX_PORT_NAME + 1)

/* Without its leading and trailing blanks. The caller frees it. */
char *text_from_fortran(const char *padded, int length) __attribute__((returns_nonnull));

void text_to_fortran(const char *text, char *padded, int length);
