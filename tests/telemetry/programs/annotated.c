/*
 * annotated SCENARIO [NAME...]
 *
 * MPI calls and Caliper regions in numbers that the tests know. Where a scenario waits, it goes on
 * when a file of the given name appears in its directory.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/telemetry/programs/caliper_double.h"

#define WORLD MPI_COMM_WORLD

enum {
    STEPS = 100,
    THREADS = 4,
    FLOOD_NAMES = 1100,
    FLOOD_NAME_LENGTH = 400,
};

static int rank;
static int ranks;

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0) {
        usleep(2000);
    }
}

static void mark(const char *name)
{
    cali_begin_region(name);
    cali_end_region(name);
}

static void take_steps(void)
{
    for (int i = 0; i < STEPS; i++) {
        int value = 1;
        cali_begin_region("step");
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
        cali_end_region("step");
    }
}

/* Between the halves rank 0 is outside MPI, and the others are inside one MPI_Recv. */
static void run_halves(void)
{
    cali_begin_region("whole");
    take_steps();
    if (rank == 0) {
        await_file("go");
        for (int peer = 1; peer < ranks; peer++) {
            MPI_Send(NULL, 0, MPI_INT, peer, 0, WORLD);
        }
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    take_steps();
    cali_end_region("whole");
}

static void run_straggler(void)
{
    if (rank == 2) {
        await_file("go");
    }
    take_steps();
    await_file("stop");
}

/* More names than a rank keeps apart, over and over. */
static void run_flood(void)
{
    do {
        for (int i = 0; i < FLOOD_NAMES; i++) {
            char name[FLOOD_NAME_LENGTH + 1];
            snprintf(name, sizeof name, "%0*d", FLOOD_NAME_LENGTH, i);
            mark(name);
        }
        usleep(10000);
    } while (access("stop", F_OK) != 0);
}

static void *work_in_thread(void *unused)
{
    for (int i = 0; i < 1000 * STEPS; i++) {
        int size;
        cali_begin_region("work");
        mark("work");
        MPI_Comm_size(MPI_COMM_SELF, &size);
        cali_end_region("work");
    }
    return unused;
}

/* The second generation takes over the first's counters. */
static void run_threads(void)
{
    for (int generation = 0; generation < 2; generation++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) {
            pthread_create(&threads[i], NULL, work_in_thread, NULL);
        }
        for (int i = 0; i < THREADS; i++) {
            pthread_join(threads[i], NULL);
        }
    }
}

static void transfer_between_peers(char *out, char *in)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    /* Each pass frees its datatype, so the next has the same handle and another size. */
    for (int length = 1; length <= 2; length++) {
        MPI_Datatype strided;
        MPI_Type_vector(length, 1, 2, MPI_INT, &strided);
        MPI_Type_commit(&strided);
        MPI_Irecv(in, 3, strided, 1 - rank, 0, WORLD, &requests[0]);
        MPI_Isend(out, 3, strided, 1 - rank, 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        MPI_Type_free(&strided);
    }
    MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv_init(in, 5, MPI_CHAR, 1 - rank, 0, WORLD, &requests[0]);
    MPI_Send_init(out, 5, MPI_CHAR, 1 - rank, 0, WORLD, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* For two ranks. Arguments that have no meaning on a rank are such that reading them would show. */
static void run_payloads(void)
{
    static char out[256];
    static char in[256];
    transfer_between_peers(out, in);

    const int counts[] = {1, 2};
    const int own_counts[] = {counts[rank], counts[rank]};
    const int offsets[] = {0, 8};
    const MPI_Datatype types[] = {MPI_SHORT, MPI_DOUBLE};
    const MPI_Datatype own_types[] = {types[rank], types[rank]};
    const int byte_offsets[] = {0, 64};
    MPI_Bcast(out, 7, MPI_CHAR, 0, WORLD);
    MPI_Reduce(out, in, 3, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0) {
        MPI_Gatherv(MPI_IN_PLACE, 99, MPI_DOUBLE, in, counts, offsets, MPI_INT, 0, WORLD);
        MPI_Scatter(out, 5, MPI_INT, MPI_IN_PLACE, 99, MPI_DOUBLE, 0, WORLD);
    } else {
        MPI_Gatherv(out, 2, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, WORLD);
        MPI_Scatter(NULL, 99, MPI_DATATYPE_NULL, in, 5, MPI_INT, 0, WORLD);
    }
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 6, MPI_CHAR, WORLD);
    MPI_Alltoall(out, 3, MPI_SHORT, in, 3, MPI_SHORT, WORLD);
    MPI_Alltoallv(out, counts, offsets, MPI_INT, in, own_counts, offsets, MPI_INT, WORLD);
    MPI_Alltoallw(out, counts, byte_offsets, types, in, own_counts, byte_offsets, own_types, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD);

    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){false}, false, &line);
    MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, line);
    MPI_Comm_free(&line);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (MPI_Ssend(out, 1, MPI_DATATYPE_NULL, 0, 0, WORLD) == MPI_SUCCESS) {
        abort();
    }
}

static bool run(const char *scenario)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"steps", take_steps}, {"halves", run_halves},   {"straggler", run_straggler},
        {"flood", run_flood},  {"threads", run_threads}, {"payloads", run_payloads},
    };
    for (size_t i = 0; i < sizeof scenarios / sizeof scenarios[0]; i++) {
        if (strcmp(scenario, scenarios[i].name) == 0) {
            scenarios[i].run();
            return true;
        }
    }
    return false;
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 1 ? argv[1] : "";
    int wanted = strcmp(scenario, "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided;
    cali_begin_region("main");
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    for (int i = 2; i < argc; i++) {
        mark(argv[i]);
    }
    bool is_known = run(scenario);
    MPI_Finalize();
    cali_end_region("main");
    return is_known ? EXIT_SUCCESS : EXIT_FAILURE;
}
