/*
 * Patterns of communication on which ways of aligning collectives have failed to converge. Each
 * checks its data, and runs until the driver says stop.
 *
 *     patterns overlapping|root_ahead|allgather|farm|uneven_pairs|duplicates|duplicates_by_a_window
 *
 * Where ranks are meant to drift apart they never all meet, not even to agree on the end: a rank
 * that has seen the stop passes it on in the data.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_RANKS = 64,
    TAG = 1,
    STOP = -1,
};

static int around(int distance)
{
    return (world_rank + world_size + distance) % world_size;
}

/* The number of the step, or STOP. It looks at the file system only now and then. */
static long step_or_stop(long step)
{
    return step % 64 == 0 && driver_says_stop() ? STOP : step;
}

/* Whether any member wants to stop. Checks that all are at the same step. */
static bool agree_to_stop(MPI_Comm comm, long step, bool wanted)
{
    long highest[] = {step, -step, wanted};
    MPI_Allreduce(MPI_IN_PLACE, highest, 3, MPI_LONG, MPI_MAX, comm);
    CHECK(highest[0] == step && highest[1] == -step);
    return highest[2];
}

/*
 * Each rank is in a pair with its left neighbour and in another with its right one. Between their
 * collectives it waits for a message from a rank in neither, so a rank that is held back can block
 * one that is behind. The last step is set far enough ahead for word of it to get round the ring.
 */
static long overlapping(void)
{
    CHECK(world_size % 2 == 0 && world_size >= 4);
    MPI_Comm pairs[2];
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &pairs[0]);
    MPI_Comm_split(MPI_COMM_WORLD, around(1) / 2, 0, &pairs[1]);
    const long undecided = LONG_MAX;
    long last_step = undecided;
    long step = 0;
    for (; step < last_step; step++) {
        if (last_step == undecided && step_or_stop(step) == STOP) {
            last_step = step + world_size;
        }
        for (int i = 0; i < 2; i++) {
            long heard = STOP;
            MPI_Allreduce(MPI_IN_PLACE, &last_step, 1, MPI_LONG, MPI_MIN, pairs[i]);
            MPI_Sendrecv(&step, 1, MPI_LONG, around(2), TAG, &heard, 1, MPI_LONG, around(-2), TAG,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(heard, step);
        }
    }
    MPI_Comm_free(&pairs[0]);
    MPI_Comm_free(&pairs[1]);
    return step;
}

/* The others are slow, and the root is as far ahead as the MPI and a window let it get. */
static long root_ahead(void)
{
    enum {
        WINDOW = 500,
        WORK_US = 20,
    };
    for (long step = 0;; step++) {
        long value = 0;
        if (world_rank == 0) {
            value = step % WINDOW == 0 && driver_says_stop() ? STOP : step;
        }
        MPI_Bcast(&value, 1, MPI_LONG, 0, MPI_COMM_WORLD);
        if (value == STOP) {
            return step;
        }
        CHECK_EQUAL(value, step);
        if (world_rank != 0) {
            usleep(WORK_US);
        }
        if (step % WINDOW == WINDOW - 1 && world_rank == 0) {
            MPI_Recv(NULL, 0, MPI_INT, world_size - 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else if (step % WINDOW == 0 && world_rank == world_size - 1) {
            MPI_Send(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_WORLD);
        }
    }
}

/* No rank is ever long outside the collective. */
static long allgather(void)
{
    for (long step = 0;; step++) {
        long own = world_rank == 0 ? step_or_stop(step) : step + world_rank;
        long all[MAX_RANKS];
        MPI_Allgather(&own, 1, MPI_LONG, all, 1, MPI_LONG, MPI_COMM_WORLD);
        if (all[0] == STOP) {
            return step;
        }
        for (int rank = 0; rank < world_size; rank++) {
            CHECK_EQUAL(all[rank], step + rank);
        }
    }
}

static long hand_out_tasks(void)
{
    long given[MAX_RANKS] = {0};
    long task = 0;
    for (int working = world_size - 1; working > 0;) {
        long result = 0;
        MPI_Status status;
        MPI_Recv(&result, 1, MPI_LONG, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        int worker = status.MPI_SOURCE;
        CHECK_EQUAL(result, 3 * given[worker]);
        given[worker] = driver_says_stop() ? STOP : ++task;
        working -= given[worker] == STOP;
        MPI_Send(&given[worker], 1, MPI_LONG, worker, TAG, MPI_COMM_WORLD);
    }
    return task;
}

/* No collective at all, and tasks of very different lengths. */
static long farm(void)
{
    if (world_rank == 0) {
        return hand_out_tasks();
    }
    for (long task = 0; task != STOP;) {
        long result = 3 * task;
        usleep(task % 10 == 0 ? 2000 : 20);
        MPI_Send(&result, 1, MPI_LONG, 0, world_rank, MPI_COMM_WORLD);
        MPI_Recv(&task, 1, MPI_LONG, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return 0;
}

/*
 * In each pair one rank computes while the other waits in their collective, and each pair has its
 * own pace. So at almost any moment some rank is inside a collective.
 */
static long uneven_pairs(void)
{
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &pair);
    long step = 0;
    do {
        if (world_rank % 2 == 0) {
            usleep(1000 + 700 * (world_rank / 2));
        }
    } while (!agree_to_stop(pair, ++step, driver_says_stop()));
    MPI_Comm_free(&pair);
    return step;
}

/* Between nodes, MPICH ends each of these with a blocking collective inside some other call. */
static long duplicates(void)
{
    long step = 0;
    do {
        MPI_Comm twin;
        MPI_Request request;
        MPI_Comm_idup(MPI_COMM_WORLD, &twin, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&twin);
    } while (++step % 64 != 0 || !agree_to_stop(MPI_COMM_WORLD, step, driver_says_stop()));
    return step;
}

/* A rank with a window lets its MPI progress after it has stopped, and may get into one there. */
static long duplicates_by_a_window(void)
{
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank < world_size / 2, 0, &half);
    char *bytes = NULL;
    MPI_Win window = MPI_WIN_NULL;
    if (world_rank >= world_size / 2) {
        MPI_Win_allocate(1, 1, MPI_INFO_NULL, half, (void *)&bytes, &window);
    }
    long steps = duplicates();
    if (window != MPI_WIN_NULL) {
        MPI_Win_free(&window);
    }
    MPI_Comm_free(&half);
    return steps;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*run)(void);
    } patterns[] = {
        {"overlapping", overlapping},
        {"root_ahead", root_ahead},
        {"allgather", allgather},
        {"uneven_pairs", uneven_pairs},
        {"farm", farm},
        {"duplicates", duplicates},
        {"duplicates_by_a_window", duplicates_by_a_window},
    };

    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    CHECK(argc == 2 && world_size >= 2 && world_size <= MAX_RANKS);
    test_set_subject(argv[1]);
    size_t i = 0;
    while (strcmp(patterns[i].name, argv[1]) != 0) {
        CHECK(++i < sizeof(patterns) / sizeof(patterns[0]));
    }
    long steps = patterns[i].run();
    if (world_rank == 0) {
        printf("steps %ld\n", steps);
    }
    MPI_Finalize();
    return 0;
}
