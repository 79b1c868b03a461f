/* Communicators of every origin keep their members, topology, name and messages through a round. */
#include "tests/programs/cases/case.h"

#include <string.h>

static void record_members(const char *what, MPI_Group group)
{
    const int ranks[CASE_RANKS] = {0, 1, 2, 3};
    int members[CASE_RANKS] = {-1, -1, -1, -1};
    int size = 0;
    int own_rank = 0;
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_size(group, &size);
    MPI_Group_rank(group, &own_rank);
    MPI_Group_translate_ranks(group, size, ranks, world, members);
    record("%s: rank %d among %d %d %d %d", what, own_rank, members[0], members[1], members[2],
           members[3]);
    MPI_Group_free(&world);
}

static void record_communicator(MPI_Comm comm)
{
    int inter = 0;
    int topology = 0;
    int likeness = 0;
    int length = 0;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_test_inter(comm, &inter);
    MPI_Topo_test(comm, &topology);
    MPI_Comm_compare(comm, MPI_COMM_WORLD, &likeness);
    MPI_Comm_get_name(comm, name, &length);
    record("\"%s\": inter %d, topology %d, likeness %d", name, inter, topology, likeness);
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    record_members("local", group);
    MPI_Group_free(&group);
    if (inter) {
        MPI_Comm_remote_group(comm, &group);
        record_members("remote", group);
        MPI_Group_free(&group);
    }
}

static int peer_count(MPI_Comm comm)
{
    int inter = 0;
    int size = 0;
    MPI_Comm_test_inter(comm, &inter);
    CHECK_EQUAL(inter ? MPI_Comm_remote_size(comm, &size) : MPI_Comm_size(comm, &size), 0);
    return size;
}

/* Passes a pause point with a message from everyone to everyone on each communicator. */
static void carry_through_round(MPI_Comm *comms, int count)
{
    int posted = 0;
    for (int i = 0; i < count; i++) {
        if (comms[i] == MPI_COMM_NULL) {
            continue;
        }
        int rank = 0;
        MPI_Comm_rank(comms[i], &rank);
        for (int peer = 0; peer < peer_count(comms[i]); peer++, posted++) {
            post(comms[i], peer, TAG, i * 100 + rank * 10 + peer, SMALL);
        }
    }
    expect_drained(world_rank == BYSTANDER ? 0 : posted / 2);
    pause_polling();
    for (int i = count - 1; i >= 0; i--) {
        if (comms[i] == MPI_COMM_NULL) {
            continue;
        }
        int rank = 0;
        MPI_Comm_rank(comms[i], &rank);
        for (int peer = 0; peer < peer_count(comms[i]); peer++) {
            receive(comms[i], peer, TAG, i * 100 + peer * 10 + rank, SMALL);
        }
        const int one = 1;
        int peers = 0;
        MPI_Allreduce(&one, &peers, 1, MPI_INT, MPI_SUM, comms[i]);
        CHECK_EQUAL(peers, peer_count(comms[i]));
        record_communicator(comms[i]);
    }
}

static void free_communicators(MPI_Comm *comms, int count)
{
    for (int i = 0; i < count; i++) {
        if (comms[i] != MPI_COMM_NULL) {
            MPI_Comm_free(&comms[i]);
            CHECK(comms[i] == MPI_COMM_NULL);
        }
    }
}

static MPI_Group group_of(int count, const int *ranks)
{
    MPI_Group world;
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

static void every_intracommunicator(void)
{
    enum {
        COUNT = 9
    };
    MPI_Comm comms[COUNT];
    MPI_Request request;
    MPI_Comm parent = reversed_world();
    MPI_Comm_dup(parent, &comms[0]);
    MPI_Comm_set_name(comms[0], "a duplicate");
    MPI_Comm_dup_with_info(parent, MPI_INFO_NULL, &comms[1]);
    MPI_Comm_idup(parent, &comms[2], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split(parent, world_rank % 2, 0, &comms[3]);
    MPI_Comm_split(parent, world_rank == 1 ? MPI_UNDEFINED : 5, world_rank, &comms[4]);
    MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comms[5]);
    MPI_Comm_free(&parent);

    MPI_Group group = group_of(3, (const int[]){2, 0, 3});
    MPI_Comm_create(MPI_COMM_WORLD, group, &comms[6]);
    comms[7] = MPI_COMM_NULL;
    if (world_rank != 1) {
        MPI_Comm_create_group(MPI_COMM_WORLD, group, TAG, &comms[7]);
    }
    MPI_Group_free(&group);
    MPI_Comm_dup(MPI_COMM_SELF, &comms[8]);
    carry_through_round(comms, COUNT);
    free_communicators(comms, COUNT);
}

static void every_intercommunicator(void)
{
    enum {
        COUNT = 6
    };
    MPI_Comm comms[COUNT] = {evens_and_odds(), evens_and_odds()};
    MPI_Comm_dup(comms[0], &comms[2]);
    MPI_Comm_split(comms[0], world_rank / 2, 0, &comms[3]);
    MPI_Intercomm_merge(comms[0], world_rank % 2 == 0, &comms[4]);
    MPI_Group local;
    MPI_Group last;
    MPI_Comm_group(comms[0], &local);
    MPI_Group_incl(local, 1, (const int[]){1}, &last);
    MPI_Comm_create(comms[0], world_rank % 2 == 0 ? local : last, &comms[5]);
    MPI_Group_free(&last);
    MPI_Group_free(&local);
    carry_through_round(comms, COUNT);
    free_communicators(comms, COUNT);
}

/* Ranks have made different numbers of communicators, so a count of their own names none. */
static void uneven_histories(void)
{
    enum {
        COUNT = CASE_RANKS + 2
    };
    MPI_Comm comms[COUNT];
    for (int i = 0; i < CASE_RANKS; i++) {
        comms[i] = MPI_COMM_NULL;
        if (i < world_rank) {
            MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
        }
    }
    MPI_Group pair = group_of(2, (const int[]){world_rank & 2, world_rank | 1});
    MPI_Comm_create_group(MPI_COMM_WORLD, pair, TAG, &comms[CASE_RANKS]);
    MPI_Comm_create_group(MPI_COMM_WORLD, pair, TAG, &comms[CASE_RANKS + 1]);
    MPI_Group_free(&pair);
    /* Collectives on one pair's communicator are no business of the other pair's. */
    for (int i = 0; i < 3 && world_rank < 2; i++) {
        MPI_Bcast(case_buffer(1), 1, MPI_INT, 0, comms[CASE_RANKS]);
    }
    carry_through_round(comms, COUNT);
    free_communicators(comms, COUNT);
}

static void cartesian_topologies(void)
{
    MPI_Comm comms[4];
    MPI_Cart_create(MPI_COMM_WORLD, 2, (const int[]){2, 2}, (const int[]){1, 0}, 1, &comms[0]);
    MPI_Cart_sub(comms[0], (const int[]){1, 0}, &comms[1]);
    MPI_Comm_dup(comms[0], &comms[2]);
    MPI_Cart_create(MPI_COMM_WORLD, 1, (const int[]){3}, (const int[]){0}, 0, &comms[3]);
    carry_through_round(comms, 4);
    for (int i = 0; i < 4 && comms[i] != MPI_COMM_NULL; i++) {
        int dimensions = 0;
        int sizes[2] = {0};
        int periodic[2] = {0};
        int place[2] = {0};
        MPI_Cartdim_get(comms[i], &dimensions);
        MPI_Cart_get(comms[i], dimensions, sizes, periodic, place);
        for (int axis = 0; axis < dimensions; axis++) {
            int before = 0;
            int after = 0;
            MPI_Cart_shift(comms[i], axis, 1, &before, &after);
            record("at %d of %d, periodic %d, between %d and %d", place[axis], sizes[axis],
                   periodic[axis], before, after);
        }
    }
    free_communicators(comms, 4);
}

static void record_distributed_graph(MPI_Comm comm)
{
    int in_degree = 0;
    int out_degree = 0;
    int weighted = 0;
    int sources[2] = {0};
    int targets[2] = {0};
    int in_weights[2] = {0};
    int out_weights[2] = {0};
    MPI_Dist_graph_neighbors_count(comm, &in_degree, &out_degree, &weighted);
    CHECK(in_degree <= 2 && out_degree <= 2);
    MPI_Dist_graph_neighbors(comm, in_degree, sources, in_weights, out_degree, targets,
                             out_weights);
    record("weighted %d, from %d %d, to %d %d", weighted, sources[0], sources[1], targets[0],
           targets[1]);
    if (weighted) {
        record("weights %d %d, %d %d", in_weights[0], in_weights[1], out_weights[0],
               out_weights[1]);
    }
}

static void graph_topologies(void)
{
    const int ends[] = {3, 4, 5, 6};
    const int edges[] = {3, 1, 2, 0, 0, 0};
    const int sources[] = {(world_rank + 3) % 4, (world_rank + 2) % 4};
    const int targets[] = {(world_rank + 2) % 4, (world_rank + 1) % 4};
    /* Through a variable, since compilers take the constant for an array with no elements. */
    const int *volatile unweighted = MPI_UNWEIGHTED;
    MPI_Comm comms[4];
    MPI_Graph_create(MPI_COMM_WORLD, CASE_RANKS, ends, edges, 0, &comms[0]);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, (const int[]){5, 6}, 2, targets,
                                   (const int[]){6, 5}, MPI_INFO_NULL, 0, &comms[1]);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, sources, unweighted, 2, targets, unweighted,
                                   MPI_INFO_NULL, 0, &comms[2]);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &targets[0], (const int[]){1}, &targets[1],
                          (const int[]){9}, MPI_INFO_NULL, 0, &comms[3]);
    carry_through_round(comms, 4);
    int actual_ends[4];
    int actual_edges[6];
    MPI_Graph_get(comms[0], 4, 6, actual_ends, actual_edges);
    CHECK(memcmp(actual_ends, ends, sizeof(ends)) == 0);
    CHECK(memcmp(actual_edges, edges, sizeof(edges)) == 0);
    for (int i = 1; i < 4; i++) {
        record_distributed_graph(comms[i]);
    }
    free_communicators(comms, 4);
}

static void groups_outlive_their_communicator(void)
{
    enum {
        COUNT = 8
    };
    int ranges[1][3] = {{0, 3, 2}};
    MPI_Group groups[COUNT];
    MPI_Comm mirror = reversed_world();
    MPI_Comm_group(mirror, &groups[0]);
    MPI_Comm_free(&mirror);
    MPI_Group_incl(groups[0], 2, (const int[]){2, 0}, &groups[1]);
    MPI_Group_excl(groups[0], 1, (const int[]){2}, &groups[2]);
    MPI_Group_range_incl(groups[0], 1, ranges, &groups[3]);
    MPI_Group_range_excl(groups[0], 1, ranges, &groups[4]);
    MPI_Group_union(groups[1], groups[2], &groups[5]);
    MPI_Group_intersection(groups[2], groups[3], &groups[6]);
    MPI_Group_difference(groups[1], groups[0], &groups[7]);
    CHECK(groups[7] == MPI_GROUP_EMPTY);
    pause_polling();

    MPI_Comm comm;
    MPI_Comm_create(MPI_COMM_WORLD, groups[5], &comm);
    record_communicator(comm);
    MPI_Comm_free(&comm);
    for (int i = COUNT - 1; i >= 0; i--) {
        int likeness = 0;
        MPI_Group_compare(groups[i], groups[0], &likeness);
        record("likeness %d", likeness);
        record_members("group", groups[i]);
        MPI_Group_free(&groups[i]);
        CHECK(groups[i] == MPI_GROUP_NULL);
    }
}

static void predefined_communicators(void)
{
    pause_polling();
    record_communicator(MPI_COMM_WORLD);
    record_communicator(MPI_COMM_SELF);
    MPI_Comm parent = MPI_COMM_WORLD;
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

#if HAVE_MPI_4
static void duplicate_with_hints(void)
{
    MPI_Info info;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_exact_length", "false");
    MPI_Comm_idup_with_info(MPI_COMM_WORLD, info, &comm, &request);
    pause_polling();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Info_free(&info);
    carry_through_round(&comm, 1);
    MPI_Comm_free(&comm);
}
#endif

/* The program promises never to use wildcards, and the drain must not break the promise for it. */
static void promise_of_no_wildcards(void)
{
    MPI_Info info;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_source", "true");
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Info_free(&info);
    carry_through_round(&comm, 1);
    MPI_Comm_free(&comm);
}

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5 /* the others take only real ranks */
static void graph_with_an_open_end(void)
{
    int next = world_rank + 1 < CASE_RANKS ? world_rank + 1 : MPI_PROC_NULL;
    const int one = 1;
    MPI_Comm parent;
    MPI_Comm graph;
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    MPI_Dist_graph_create(parent, 1, &world_rank, &one, &next, &one, MPI_INFO_NULL, 0, &graph);
    MPI_Comm_free(&parent);
    record_distributed_graph(graph);
    carry_through_round(&graph, 1);
    MPI_Comm_free(&graph);
}
#endif

const struct test_case communicator_cases[] = {
    CASE(every_intracommunicator),  CASE(every_intercommunicator),
    CASE(uneven_histories),         CASE(cartesian_topologies),
    CASE(graph_topologies),         CASE(groups_outlive_their_communicator),
    CASE(predefined_communicators),
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
    CASE(graph_with_an_open_end),
#endif
#if HAVE_MPI_4
    CASE(duplicate_with_hints),
#endif
    CASE(promise_of_no_wildcards),  END_OF_CASES,
};
