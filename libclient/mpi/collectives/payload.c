#include "libclient/mpi/collectives/payload.h"

#include "libclient/mpi/requests/request.h"

/* Asking the MPI would be a good part of the cost of profiling a call. */
static THREAD_LOCAL struct {
    MPI_Datatype datatype;
    uint64_t size;
} last_predefined;

static uint64_t size_of(MPI_Datatype datatype)
{
    if (datatype == last_predefined.datatype) {
        return last_predefined.size;
    }
    MPI_Datatype real = real_datatype(datatype);
    MPI_Count size = 0;
    if (!job.is_open || real == PREDEFINED(MPI_DATATYPE_NULL) ||
        REAL(Type_size_x, real, &size) != MPI_SUCCESS || size < 0) {
        return 0;
    }
    if (!handle_is_virtual(HANDLE(datatype))) {
        last_predefined.datatype = datatype;
        last_predefined.size = (uint64_t)size;
    }
    return (uint64_t)size;
}

uint64_t payload_of(MPI_Count count, MPI_Datatype datatype)
{
    return count > 0 ? (uint64_t)count * size_of(datatype) : 0;
}

static int block_count(MPI_Comm handle, enum audience audience)
{
    const struct comm *comm = comm_of(handle);
    if (!comm) {
        return 0;
    }
    if (audience == AUDIENCE_NEIGHBOURS) {
        return comm->topology ? comm->topology->out_degree : 0;
    }
    return audience == AUDIENCE_PEERS ? comm->peer_count : comm->size;
}

MPI_Count counts_at(struct counts counts, int index)
{
    if (!counts.values) {
        return 0;
    }
    return counts.value_size == sizeof(int) ? ((const int *)counts.values)[index]
                                            : ((const MPI_Count *)counts.values)[index];
}

uint64_t payload_of_blocks(MPI_Count count, MPI_Datatype datatype, MPI_Comm comm,
                           enum audience audience)
{
    return payload_of(count, datatype) * (uint64_t)block_count(comm, audience);
}

uint64_t payload_of_counts(struct counts counts, MPI_Datatype datatype, MPI_Comm comm,
                           enum audience audience)
{
    MPI_Count sum = 0;
    for (int i = block_count(comm, audience) - 1; i >= 0; i--) {
        sum += counts_at(counts, i);
    }
    return payload_of(sum, datatype);
}

uint64_t payload_of_typed_counts(struct counts counts, const MPI_Datatype *datatypes, MPI_Comm comm,
                                 enum audience audience)
{
    uint64_t bytes = 0;
    for (int i = block_count(comm, audience) - 1; datatypes && i >= 0; i--) {
        bytes += payload_of(counts_at(counts, i), datatypes[i]);
    }
    return bytes;
}

uint64_t payload_of_own_count(struct counts counts, MPI_Datatype datatype, MPI_Comm comm)
{
    const struct comm *known = comm_of(comm);
    return known && !known->is_inter ? payload_of(counts_at(counts, known->rank), datatype) : 0;
}

uint64_t payload_of_requests(int count, const MPI_Request *handles)
{
    uint64_t bytes = 0;
    for (int i = 0; handles && i < count; i++) {
        const struct request *request = request_of(handles[i]);
        if (request && (request->kind == REQUEST_SEND || request->kind == REQUEST_RECEIVE)) {
            const struct transfer *transfer = &request->transfer;
            bytes += payload_for_peer(transfer->count, transfer->datatype, transfer->peer);
        }
    }
    return bytes;
}
