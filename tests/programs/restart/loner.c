/* Computes for as long as the file "go" is missing, with no call to MPI, and then sums the results.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/programs/support/check.h"

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("computing\n");
    fflush(stdout);
    /* These stay in registers, and are whole numbers that a double holds exactly. */
    double count = 0;
    double twice = 0;
    while (access("go", F_OK) < 0) {
        for (int i = 0; i < 1000000; i++) {
            count += 1;
            twice += 2;
        }
    }
    CHECK(twice == 2 * count);
    int ranks = 0;
    MPI_Allreduce(&(int){1}, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(ranks, world_size);
    MPI_Finalize();
    return 0;
}
