/* The calls that wait for, test, cancel and free the program's requests. */
#pragma once

#include "libclient/mpi/requests/request.h"

int wait_one(MPI_Request *handle, MPI_Status *status);
int wait_all(int count, MPI_Request *handles, MPI_Status *statuses);
int wait_any(int count, MPI_Request *handles, int *index, MPI_Status *status);
int wait_some(int count, MPI_Request *handles, int *completed, int *indices, MPI_Status *statuses);

int test_one(MPI_Request *handle, int *is_done, MPI_Status *status);
int test_all(int count, MPI_Request *handles, int *is_done, MPI_Status *statuses);
int test_any(int count, MPI_Request *handles, int *index, int *is_done, MPI_Status *status);
int test_some(int count, MPI_Request *handles, int *completed, int *indices, MPI_Status *statuses);

int request_peek(MPI_Request handle, int *is_done, MPI_Status *status);
int request_peek_all(int count, const MPI_Request *handles, int *is_done, MPI_Status *statuses);
int request_peek_any(int count, const MPI_Request *handles, int *index, int *is_done,
                     MPI_Status *status);
int request_peek_some(int count, const MPI_Request *handles, int *completed, int *indices,
                      MPI_Status *statuses);
/* Gives the answer, and no error code. */
int request_is_complete(MPI_Request handle);
int request_cancel(const MPI_Request *handle);
int request_free(MPI_Request *handle);

void request_cancel_receive(struct request *receive);
