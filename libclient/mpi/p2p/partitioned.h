/*
 * Partitioned communication. When all of a send's partitions are ready, the whole buffer goes as
 * one message on a private communicator, where rounds and restarts treat it as any other.
 *
 * Each pair of requests has a tag of its own there. The sender chooses it, and tells the receiver
 * in a control message. The receiver may not look at that before it waits, so the first message is
 * sent from a copy, and its send does not depend on the receiver.
 */
#pragma once

#include "libclient/mpi/requests/request.h"

/* A collective, after comms_open(). */
int partitioned_open(void);
int partitioned_start(struct request *request);

#if FAMILY_HAS_MPI_4
int partitioned_prepare(enum request_kind direction, const void *buffer, int partitions,
                        MPI_Count count, MPI_Datatype datatype, int peer, int tag, MPI_Comm comm,
                        MPI_Info hints, MPI_Request *handle);
int partitioned_ready_range(int first, int last, MPI_Request handle);
int partitioned_ready_list(int count, const int *partitions, MPI_Request handle);
int partitioned_has_arrived(MPI_Request handle, int partition, int *has_arrived);
#endif
