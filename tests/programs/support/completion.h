/* Every way in which MPI lets a program complete requests, behind one call. */
#pragma once

#include <mpi.h>

enum completion {
    BY_WAIT,
    BY_WAITALL,
    BY_WAITANY,
    BY_WAITSOME,
    BY_TEST,
    BY_TESTALL,
    BY_TESTANY,
    BY_TESTSOME,
    BY_GET_STATUS,
    COMPLETION_COUNT,
};

const char *completion_name(enum completion how);

/*
 * Completes all the requests, which must be active, and checks that each is reported once.
 * statuses[i] belongs to requests[i].
 */
void complete_requests(enum completion how, int count, MPI_Request *requests, MPI_Status *statuses);
