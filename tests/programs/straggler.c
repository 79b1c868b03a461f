/*
 * Four ranks in two pairs, each with collectives of its own. Rank 0 is away from MPI until the file
 * "return" is there, so rank 1 waits for it. Ranks 2 and 3 need neither, and rank 2 prints its
 * steps.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    CHECK_EQUAL(world_size, 4);
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &pair);
    while (world_rank == 0 && access("return", F_OK) != 0) {
        usleep(1000);
    }
    for (int stop = 0; !stop;) {
        usleep(10000);
        stop = driver_says_stop();
        /* A blocking call could be abandoned, and then no round would wait. */
        MPI_Request request;
        MPI_Iallreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, pair, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (world_rank == 2) {
            fputs("step\n", stdout);
            fflush(stdout);
        }
    }
    MPI_Comm_free(&pair);
    return MPI_Finalize();
}
