// kernels STEPS [REGION...]: a Kokkos program whose kernels and MPI calls the tests can count.
#include <Kokkos_Core.hpp>
#include <mpi.h>

#include <cstdlib>

static const int LENGTH = 100;

static bool step(Kokkos::View<double *> values, int rank, int ranks)
{
    Kokkos::parallel_for(
        "fill", LENGTH, KOKKOS_LAMBDA(int i) { values(i) = 1; });
    Kokkos::parallel_for(
        "fill", LENGTH, KOKKOS_LAMBDA(int i) { values(i) += 1; });
    MPI_Sendrecv_replace(values.data(), LENGTH, MPI_DOUBLE, (rank + 1) % ranks, 0,
                         (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double sum = 0;
    Kokkos::parallel_reduce(
        "sum", LENGTH, KOKKOS_LAMBDA(int i, double &part) { part += values(i); }, sum);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum == 2.0 * LENGTH * ranks;
}

static bool run(int steps, char **regions)
{
    int rank;
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Kokkos::View<double *> values(Kokkos::ViewAllocateWithoutInitializing("values"), LENGTH);
    bool is_right = true;
    Kokkos::Profiling::pushRegion("solve");
    for (int i = 0; i < steps; i++) {
        Kokkos::Profiling::pushRegion("step");
        is_right &= step(values, rank, ranks);
        Kokkos::Profiling::popRegion();
    }
    Kokkos::Profiling::popRegion();
    Kokkos::parallel_scan(
        "prefix", LENGTH, KOKKOS_LAMBDA(int i, double &part, bool) { part += values(i); });
    for (; *regions; regions++) {
        Kokkos::Profiling::pushRegion(*regions);
        Kokkos::Profiling::popRegion();
    }
    return is_right;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    Kokkos::initialize();
    bool is_right = argc > 1 && run(std::atoi(argv[1]), argv + 2);
    Kokkos::finalize();
    MPI_Finalize();
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
