/*
 * Idle ranks wait in MPI_Barrier, and then in MPI_Finalize, while rank 0 works on. Neither may hold
 * up a round, and neither may let anyone through early.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void wait_in_barrier(void)
{
    char mark[PATH_MAX];
    test_path(mark, sizeof(mark), "entered-barrier");
    test_set_subject("barrier");
    if (world_rank == 0) {
        pause_polling();
        pause_outside();
        unlink(mark);
        CHECK(symlink("by rank 0", mark) == 0);
    } else {
        pause_inside("MPI_Barrier");
        pause_inside("MPI_Barrier");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    char text[16];
    CHECK(readlink(mark, text, sizeof(text)) > 0);
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    wait_in_barrier();

    test_set_subject("finalize");
    if (world_rank == 0) {
        pause_polling();
        pause_outside();
    } else {
        pause_inside("MPI_Finalize");
        pause_inside("MPI_Finalize");
    }
    CHECK_EQUAL(MPI_Finalize(), MPI_SUCCESS);

    int finalized = 0;
    MPI_Finalized(&finalized);
    CHECK(finalized);
    printf("rank %d finished\n", world_rank);
    return 0;
}
