/* The C half of the Fortran program: its checks, and calls that share handles with it. */
#include "tests/programs/support/check.h"
#include "tests/programs/support/features.h"
#include "tests/programs/support/transcript.h"

#include <mpi.h>

void bridge_start(void);
void bridge_check(int holds, const char *file, int line);
void bridge_isend(const int *value, int destination, int tag, MPI_Fint comm, MPI_Fint *request);
void bridge_wait(MPI_Fint request, int *source);
void bridge_record(const char *text);
void bridge_set_attribute(MPI_Fint comm, int key);
int bridge_read_attribute(MPI_Fint comm, int key, int size);

void bridge_start(void)
{
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    test_set_subject("fortran");
}

void bridge_check(int holds, const char *file, int line)
{
    if (!holds) {
        check_fail(file, line, "the condition is false");
    }
}

void bridge_isend(const int *value, int destination, int tag, MPI_Fint comm, MPI_Fint *request)
{
    MPI_Request own;
    MPI_Isend(value, 1, MPI_INT, destination, tag, MPI_Comm_f2c(comm), &own);
    *request = MPI_Request_c2f(own);
}

void bridge_wait(MPI_Fint request, int *source)
{
    MPI_Request own = MPI_Request_f2c(request);
    MPI_Status status;
    MPI_Wait(&own, &status);
    *source = status.MPI_SOURCE;
}

void bridge_record(const char *text)
{
    record("%s", text);
}

void bridge_set_attribute(MPI_Fint comm, int key)
{
    MPI_Comm_set_attr(MPI_Comm_f2c(comm), key, (void *)4242);
}

/* C gets a pointer to the integer of this size that Fortran has set. */
int bridge_read_attribute(MPI_Fint comm, int key, int size)
{
    void *value = NULL;
    int found = 0;
    MPI_Comm_get_attr(MPI_Comm_f2c(comm), key, &value, &found);
    CHECK(found);
    return size == sizeof(int) ? *(int *)value : (int)*(MPI_Aint *)value;
}
