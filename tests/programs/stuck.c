/*
 * A job of three ranks that hangs until the driver says stop. Rank 0 is away from MPI, rank 1 waits
 * for a message from it, and rank 2 is alone in a collective, so no round can finish either.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"

#include <mpi.h>
#include <unistd.h>

enum {
    TAG = 42
};

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    CHECK_EQUAL(world_size, 3);
    int value = 1;
    if (world_rank == 0) {
        while (!driver_says_stop()) {
            usleep(1000);
        }
        MPI_Send(&value, 1, MPI_INT, 1, TAG, MPI_COMM_WORLD);
    } else if (world_rank == 1) {
        MPI_Recv(&value, 1, MPI_INT, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(value, world_size);
    return MPI_Finalize();
}
