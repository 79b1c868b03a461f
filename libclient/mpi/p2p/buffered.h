/*
 * Buffered sends. The MPI's own would keep messages where a drain cannot see them leave, so each is
 * a standard send of a copy. The attached buffer only sets how much may be on its way.
 */
#pragma once

#include "libclient/mpi/requests/request.h"

int buffer_attach(void *buffer, MPI_Count size);
/* The thread may park here. */
int buffer_detach(void *buffer, int *size);
int buffer_detach_large(void *buffer, MPI_Count *size);

/* For a communicator or a session. Theirs set no limit. */
int buffer_attach_to(enum object_kind kind, handle_t owner, void *buffer, MPI_Count size);
int buffer_detach_from(enum object_kind kind, handle_t owner, void *buffer, int *size);
int buffer_detach_large_from(enum object_kind kind, handle_t owner, void *buffer, MPI_Count *size);

/* Waits for the communicator's messages, or with the null one for those of all that have no buffer.
 */
int buffer_flush(MPI_Comm handle);
/* No buffer is ever in use, so the request is complete at once. */
int buffer_begin_flush(MPI_Request *handle);

int buffered_send(struct comm *comm, const struct transfer *transfer);

/* So that a freed communicator does not linger. */
void buffered_release_sent(void);
void buffered_close(void);
