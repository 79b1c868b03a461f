/*
 * Below MPI_THREAD_MULTIPLE, a second thread that only asks MPI_Initialized parks at the gate like
 * any other, and so may be the one to drain. Rank 0's stays in that drain, inside a reduction's
 * function, until the driver says stop. Its main thread must not get into the MPI meanwhile, though
 * the round fails.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static atomic_bool is_combining;
static atomic_bool has_combined;

static void say(const char *text)
{
    puts(text);
    fflush(stdout);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
static void add_slowly(void *input, void *in_out, int *length, MPI_Datatype *datatype)
{
    (void)length;
    (void)datatype;
    is_combining = true;
    say("combining");
    while (!driver_says_stop()) {
        usleep(1000);
    }
    *(int *)in_out += *(int *)input;
    has_combined = true;
}

static void *look_on(void *unused)
{
    while (!has_combined) {
        int is_initialized;
        MPI_Initialized(&is_initialized);
        usleep(1000);
    }
    return unused;
}

static void call_beside_the_drain(void)
{
    pthread_t onlooker;
    CHECK_EQUAL(pthread_create(&onlooker, NULL, look_on, NULL), 0);
    while (!is_combining) {
        usleep(1000);
    }
    int found;
    MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    CHECK(has_combined);
    CHECK_EQUAL(pthread_join(onlooker, NULL), 0);
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_FUNNELED);
    CHECK_EQUAL(world_size, 2);
    MPI_Op op;
    MPI_Op_create(add_slowly, true, &op);
    const int one = 1;
    int sum = 0;
    MPI_Request request;

    /* Rank 1 starts only after rank 0 has left MPI, so nothing but a drain can combine. */
    if (world_rank == 1) {
        pause_outside();
    }
    MPI_Ireduce(&one, &sum, 1, MPI_INT, op, 0, MPI_COMM_WORLD, &request);
    if (world_rank == 0) {
        pause_outside();
        call_beside_the_drain();
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(world_rank != 0 || sum == 2);
    MPI_Op_free(&op);
    return MPI_Finalize();
}
