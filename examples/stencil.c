/*
 * Heat flows round a ring, which is split among the ranks. The program saves two regions.
 *
 *   mpicc stencil.c $(pkg-config --cflags --libs ckptclient) -o stencil
 *   mpirun -n 4 ckptctl exec --dir snapshots --interval 10s -- ./stencil 100000 200000
 *
 * Each rank sends its edges at the end of a step, and receives its neighbours' at the start of the
 * next. So messages are in flight at every safepoint, and ckptd saves those too.
 */
#include <ckptclient.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RIGHTWARD,
    LEFTWARD
};

static int rank;
static int left;
static int right;

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "stencil: %s: %s\n", ckpt_strerror(result), ckpt_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return result;
}

/* Buffered, so that they need no request, which could not live across a safepoint. */
static void send_edges(const double *cells, long count)
{
    MPI_Bsend(&cells[0], 1, MPI_DOUBLE, left, LEFTWARD, MPI_COMM_WORLD);
    MPI_Bsend(&cells[count - 1], 1, MPI_DOUBLE, right, RIGHTWARD, MPI_COMM_WORLD);
}

static void advance(double *cells, long count)
{
    double before;
    double beyond;
    MPI_Recv(&before, 1, MPI_DOUBLE, left, RIGHTWARD, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(&beyond, 1, MPI_DOUBLE, right, LEFTWARD, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (long i = 0; i < count; i++) {
        double here = cells[i];
        double after = i + 1 < count ? cells[i + 1] : beyond;
        cells[i] = 0.25 * (before + after) + 0.5 * here;
        before = here;
    }
}

static void report(const double *cells, long count, int ranks)
{
    double own = 0;
    for (long i = 0; i < count; i++) {
        own += cells[i] * cells[i];
    }
    double *all = malloc((size_t)ranks * sizeof *all);
    MPI_Gather(&own, 1, MPI_DOUBLE, all, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    for (int i = 0; rank == 0 && i < ranks; i++) {
        printf("rank %d: energy %.17g\n", i, all[i]);
    }
    free(all);
}

int main(int argc, char **argv)
{
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;

    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    long steps = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    double *cells = count > 0 && steps > 0 ? calloc((size_t)count, sizeof *cells) : NULL;
    if (!cells) {
        fputs("usage: stencil CELLS_PER_RANK STEPS\n", stderr);
        MPI_Finalize();
        return 2;
    }
    static char outbox[64 * (sizeof(double) + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(outbox, sizeof outbox);

    long step = 0;
    check(ckpt_protect("step", &step, sizeof step));
    check(ckpt_protect("cells", cells, (size_t)count * sizeof *cells));
    if (!check(ckpt_restore())) {
        for (long i = 0; i < count; i++) {
            cells[i] = 1 + (double)((rank * count + i) % 1009);
        }
        send_edges(cells, count);
    }

    while (step < steps) {
        check(ckpt_safepoint());
        advance(cells, count);
        if (++step < steps) {
            send_edges(cells, count);
        }
    }

    report(cells, count, ranks);
    MPI_Finalize();
    free(cells);
    return 0;
}
