/*
 * The ways in which a job ends, on two ranks. Each must give the launcher what it gives without the
 * layer.
 *
 *     endings abort|fatal_error|finalize_at_exit|freed_send|spawn
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"
#include "tests/programs/support/payload.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ABORT_STATUS = 7,
    LARGE = 100000,
    TAG = 1,
};

static void finalize(void)
{
    int finalized = 1;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    MPI_Finalize();
    MPI_Finalized(&finalized);
    CHECK(finalized);
    printf("rank %d finished\n", world_rank);
}

/* The sender is in MPI_Finalize before its message is received. */
static void leave_a_freed_send(void)
{
    int *values = world_rank == 0 ? payload_new(1, LARGE) : untouched_new(LARGE);
    if (world_rank == 0) {
        MPI_Request request;
        MPI_Issend(values, LARGE, MPI_INT, 1, TAG, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        expect_drained(1);
        pause_inside("MPI_Finalize");
    } else {
        pause_polling();
        MPI_Recv(values, LARGE, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_PAYLOAD(values, 1, LARGE);
    }
    finalize();
    free(values);
}

static void spawn_a_child(char *program)
{
    char *arguments[] = {"child", NULL};
    MPI_Comm child;
    int value = 5;
    MPI_Comm_spawn(program, arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    expect_refusal("MPI_Comm_spawn");
    pause_polling();
    MPI_Bcast(&value, 1, MPI_INT, world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL, child);
    MPI_Bcast(&value, 1, MPI_INT, 0, child);
    CHECK_EQUAL(value, 6);
    MPI_Comm_disconnect(&child);
    pause_polling();
    finalize();
}

static void be_the_child(void)
{
    MPI_Comm parent;
    int value = 0;
    MPI_Comm_get_parent(&parent);
    MPI_Bcast(&value, 1, MPI_INT, 0, parent);
    value++;
    MPI_Bcast(&value, 1, MPI_INT, MPI_ROOT, parent);
    MPI_Comm_disconnect(&parent);
    MPI_Finalize();
}

static void fail_on_one_rank(bool aborts)
{
    pause_polling();
    if (world_rank == 1 && aborts) {
        MPI_Abort(MPI_COMM_WORLD, ABORT_STATUS);
    } else if (world_rank == 1) {
        MPI_Send(NULL, 0, MPI_INT, world_size, TAG, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    finalize();
}

int main(int argc, char **argv)
{
    int initialized = 1;
    MPI_Initialized(&initialized);
    CHECK(!initialized && argc == 2);
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    const char *how = argv[1];
    test_set_subject(how);
    if (strcmp(how, "finalize_at_exit") == 0) {
        atexit(finalize);
        pause_polling();
    } else if (strcmp(how, "freed_send") == 0) {
        leave_a_freed_send();
    } else if (strcmp(how, "spawn") == 0) {
        spawn_a_child(argv[0]);
    } else if (strcmp(how, "child") == 0) {
        be_the_child();
    } else {
        fail_on_one_rank(strcmp(how, "abort") == 0);
    }
    return 0;
}
