/*
 * heat [PAUSE_MS]: heat spreading along a rod, of which each rank holds a piece.
 *
 * An ordinary MPI program, which knows nothing of ckptd. `tools/dev demo` runs it. The pause after
 * each step stands for the work of a real solver.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    CELLS = 1000,
    STEPS = 600,
    STEPS_BETWEEN_REPORTS = 100
};

/* With a neighbour's cell at each end. */
static double rod[CELLS + 2];

static void exchange_ends(int left, int right)
{
    MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[CELLS + 1], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&rod[CELLS], 1, MPI_DOUBLE, right, 0, &rod[0], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void diffuse(void)
{
    double previous = rod[0];
    for (int i = 1; i <= CELLS; i++) {
        double old = rod[i];
        rod[i] += 0.4 * (previous - 2 * old + rod[i + 1]);
        previous = old;
    }
}

static double mean_square(int ranks)
{
    double sum = 0;
    for (int i = 1; i <= CELLS; i++) {
        sum += rod[i] * rod[i];
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum / CELLS / ranks;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    long pause_ms = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    int rank;
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int i = 1; i <= CELLS; i++) {
        rod[i] = 100.0 * rank + i % 97;
    }

    for (int step = 1; step <= STEPS; step++) {
        exchange_ends((rank + ranks - 1) % ranks, (rank + 1) % ranks);
        diffuse();
        usleep((useconds_t)pause_ms * 1000);
        if (step % STEPS_BETWEEN_REPORTS == 0) {
            double result = mean_square(ranks);
            if (rank == 0) {
                printf("step %d: mean square %.17g\n", step, result);
                fflush(stdout);
            }
        }
    }
    return MPI_Finalize();
}
