#include "libclient/mpi/objects/topology.h"

#include <stdlib.h>

#include "common/memory.h"

static int *new_ints(int count)
{
    return must_alloc((size_t)count + 1, sizeof(int));
}

static void read_cartesian(struct topology *topology, MPI_Comm real)
{
    REAL(Cartdim_get, real, &topology->count);
    topology->first = new_ints(topology->count);
    topology->second = new_ints(topology->count);
    AUTO_FREE int *coordinates = new_ints(topology->count);
    REAL(Cart_get, real, topology->count, topology->first, topology->second, coordinates);
    topology->in_degree = 2 * topology->count;
    topology->out_degree = topology->in_degree;
}

static void read_graph(struct topology *topology, MPI_Comm real)
{
    int edges = 0;
    int rank = 0;
    REAL(Graphdims_get, real, &topology->count, &edges);
    topology->first = new_ints(topology->count);
    topology->second = new_ints(edges);
    REAL(Graph_get, real, topology->count, edges, topology->first, topology->second);
    REAL(Comm_rank, real, &rank);
    REAL(Graph_neighbors_count, real, rank, &topology->in_degree);
    topology->out_degree = topology->in_degree;
}

static void read_distributed_graph(struct topology *topology, MPI_Comm real)
{
    int is_weighted = 0;
    REAL(Dist_graph_neighbors_count, real, &topology->in_degree, &topology->out_degree,
         &is_weighted);
    topology->is_weighted = is_weighted;
    topology->first = new_ints(topology->in_degree);
    topology->second = new_ints(topology->out_degree);
    topology->first_weights = new_ints(topology->in_degree);
    topology->second_weights = new_ints(topology->out_degree);
    REAL(Dist_graph_neighbors, real, topology->in_degree, topology->first, topology->first_weights,
         topology->out_degree, topology->second, topology->second_weights);
}

struct topology *topology_of(MPI_Comm real)
{
    int kind = MPI_UNDEFINED;
    REAL(Topo_test, real, &kind);
    if (kind == MPI_UNDEFINED) {
        return NULL;
    }
    struct topology *topology = must_alloc(1, sizeof *topology);
    topology->references = 1;
    topology->kind = kind;
    if (kind == MPI_CART) {
        read_cartesian(topology, real);
    } else if (kind == MPI_GRAPH) {
        read_graph(topology, real);
    } else {
        read_distributed_graph(topology, real);
    }
    return topology;
}

struct topology *topology_share(struct topology *topology)
{
    if (topology) {
        topology->references++;
    }
    return topology;
}

void topology_release(struct topology *topology)
{
    if (topology && --topology->references == 0) {
        free(topology->first);
        free(topology->second);
        free(topology->first_weights);
        free(topology->second_weights);
        free(topology);
    }
}

int topology_apply(const struct topology *topology, MPI_Comm plain, MPI_Comm *real)
{
    const int reorder = 0;
    if (topology->kind == MPI_CART) {
        return REAL(Cart_create, plain, topology->count, topology->first, topology->second, reorder,
                    real);
    }
    if (topology->kind == MPI_GRAPH) {
        return REAL(Graph_create, plain, topology->count, topology->first, topology->second,
                    reorder, real);
    }
    const int *unweighted = (const int *)constant_real(HANDLE(MPI_UNWEIGHTED));
    const int *in_weights = topology->is_weighted ? topology->first_weights : unweighted;
    const int *out_weights = topology->is_weighted ? topology->second_weights : unweighted;
    return REAL(Dist_graph_create_adjacent, plain, topology->in_degree, topology->first, in_weights,
                topology->out_degree, topology->second, out_weights, PREDEFINED(MPI_INFO_NULL),
                reorder, real);
}
