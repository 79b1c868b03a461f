#include "libclient/mpi/collectives/group_collective.h"

#include "libclient/mpi/objects/comm.h"

/* Tag zero carries the control messages. */
enum {
    FIRST_PRIVATE_TAG = 1
};

struct venue {
    MPI_Comm real;
    int tag;
};

/*
 * Threads may be in several such calls at once, which differ in the communicator or in the tag. A
 * call that is invalid stays where it is, for the MPI to complain of.
 */
static struct venue choose_venue(MPI_Comm handle, int tag)
{
    const struct comm *comm = comm_of(handle);
    if (!FAMILY_MEETS_IN_PUBLIC || !comm || !comm->local || tag < 0 || tag > job_highest_tag()) {
        return (struct venue){real_comm(handle), tag};
    }
    uint64_t choices = (uint64_t)job_highest_tag() - FIRST_PRIVATE_TAG;
    uint64_t choice = (hash_u64(comm->counter.context) % choices + (uint64_t)tag) % choices;
    return (struct venue){job.everyone, FIRST_PRIVATE_TAG + (int)choice};
}

int group_collective_of_group(MPI_Comm parent, MPI_Group group, int tag, MPI_Comm *real)
{
    struct venue venue = choose_venue(parent, tag);
    unsigned depth = gate_unlock();
    int result = REAL(Comm_create_group, venue.real, real_group(group), venue.tag, real);
    gate_relock(depth);
    return result;
}

/* The bridge means something to the leader alone. */
int group_collective_of_leaders(MPI_Comm local, int local_leader, MPI_Comm bridge,
                                int remote_leader, int tag, MPI_Comm *real)
{
    const struct comm *comm = comm_of(bridge);
    int world_rank = comm ? comm_world_rank(comm, remote_leader) : -1;
    struct venue venue = {real_comm(bridge), tag};
    if (world_rank >= 0) {
        venue = choose_venue(bridge, tag);
    }
    int address = job.is_open && venue.real == job.everyone ? world_rank : remote_leader;
    unsigned depth = gate_unlock();
    int result = REAL(Intercomm_create, real_comm(local), local_leader, venue.real, address,
                      venue.tag, real);
    gate_relock(depth);
    return result;
}

static bool is_end_of_edge(const struct comm *comm, int rank)
{
    return rank == MPI_PROC_NULL || (rank >= 0 && rank < comm->size);
}

/* It must accept all that the MPI does, or the ranks would part ways. */
static bool is_valid_graph(const struct comm *comm, int count, const int *sources,
                           const int *degrees, const int *destinations, const int *weights)
{
    if (!comm || comm->is_inter || count < 0 || (count > 0 && (!sources || !degrees))) {
        return false;
    }
    bool is_weighted = weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
    bool is_valid = true;
    for (int i = 0, edge = 0; i < count && is_valid; i++) {
        is_valid = is_end_of_edge(comm, sources[i]) && degrees[i] >= 0;
        for (int end = edge + degrees[i]; edge < end && is_valid; edge++) {
            is_valid = destinations && weights && is_end_of_edge(comm, destinations[edge]) &&
                       (!is_weighted || weights[edge] >= 0);
        }
    }
    return is_valid;
}

/* An invalid call stays where it is: the other ranks may never come to make the duplicate. */
int group_collective_for_graph(MPI_Comm parent, int count, const int *sources, const int *degrees,
                               const int *destinations, const int *weights, MPI_Info hints,
                               int reorder, MPI_Comm *real)
{
    bool moves = FAMILY_MEETS_IN_PUBLIC && real &&
                 is_valid_graph(comm_of(parent), count, sources, degrees, destinations, weights);
    MPI_Comm venue = real_comm(parent);
    unsigned depth = gate_unlock();
    int result = moves ? REAL(Comm_dup, venue, &venue) : MPI_SUCCESS;
    if (result == MPI_SUCCESS) {
        result = REAL(Dist_graph_create, venue, count, sources, degrees, destinations,
                      (const int *)constant_real(HANDLE(weights)), real_info(hints), reorder, real);
        if (moves) {
            REAL(Comm_free, &venue);
        }
    }
    gate_relock(depth);
    return result;
}
