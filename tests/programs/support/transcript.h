/*
 * A rank's record of what MPI told it. The standard leaves much to the implementation, so tests
 * compare a transcript made under the layer with one made on the bare MPI. Record only what does
 * not depend on timing. Lines are kept in memory, where a restart rolls them back with the program.
 */
#pragma once

#include <mpi.h>

void record(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The source, the tag, the count and number of elements of this type, and whether cancelled. */
void record_status(const char *what, const MPI_Status *status, MPI_Datatype type);

/* Records the class of an error code, and returns it. */
int record_error(const char *what, int code);

/* Later MPICHs return success once the program's handler has run. This is then what it was given.
 */
int unforgotten(int returned, int handled);

/* Writes transcript.RANK in TEST_DIRECTORY, or to standard output when there is no driver. */
void transcript_write(void);
