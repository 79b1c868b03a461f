// OpenMP, exceptions, timed waits and destructors, until the file "go" exists. Its test compiles it.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <future>
#include <mpi.h>
#include <stdexcept>
#include <unistd.h>

using namespace std::chrono_literals;

static struct Farewell {
    ~Farewell()
    {
        std::puts("destroyed");
    }
} farewell;

static long own_steps;
#pragma omp threadprivate(own_steps)

static void work_in_parallel(long step)
{
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    {
        assert(own_steps++ == step);
        try {
            throw std::runtime_error("caught");
        } catch (const std::runtime_error &) {
            threads++;
        }
    }
    assert(threads == 3);
}

// Both wait until a time on the monotonic clock, one through libc and one by a system call.
static void wait_in_vain()
{
    auto start = std::chrono::steady_clock::now();
    std::mutex mutex;
    std::unique_lock<std::mutex> lock(mutex);
    std::condition_variable().wait_for(lock, 3ms, [] { return false; });
    std::promise<int> promise;
    assert(promise.get_future().wait_for(3ms) == std::future_status::timeout);
    assert(std::chrono::steady_clock::now() - start >= 6ms);
}

int main(int argc, char **argv)
{
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    std::puts("started");
    std::fflush(stdout);
    int is_told = 0;
    for (long step = 0; !is_told; step++) {
        work_in_parallel(step);
        std::async(std::launch::async, wait_in_vain).get();
        is_told = access("go", F_OK) == 0;
        MPI_Bcast(&is_told, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
