/*
 * Gives MPI buffers that only the MPI may touch, as with a GPU's memory. They have no access rights
 * until a fault shows who has touched them. Prints "CALL: mpi" or "CALL: layer" for each call.
 */
#include "tests/programs/support/check.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MOST_FRAMES = 64
};

static long *buffer;
static const char *volatile toucher;

/* The fault comes from a copy, which holds no lock that this needs. */
static void note_toucher(int number, siginfo_t *fault, void *context)
{
    (void)number;
    (void)context;
    CHECK((size_t)((char *)fault->si_addr - (char *)buffer) < (size_t)getpagesize());
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    toucher = "layer";
    for (int i = 0; i < count; i++) {
        Dl_info place;
        if (dladdr(frames[i], &place) && strstr(place.dli_fname, "/libmpi")) {
            toucher = "mpi";
        }
    }
    mprotect(buffer, (size_t)getpagesize(), PROT_READ | PROT_WRITE);
}

static void report_and_protect(const char *call)
{
    if (call && world_rank == 0) {
        printf("%s: %s\n", call, toucher);
    }
    toucher = "nobody";
    CHECK(mprotect(buffer, (size_t)getpagesize(), PROT_NONE) == 0);
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    buffer = mmap(NULL, (size_t)getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    /* The first backtrace loads a library, which a handler must not. */
    void *frame = NULL;
    backtrace(&frame, 1);
    struct sigaction action = {.sa_sigaction = note_toucher, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    report_and_protect(NULL);

    MPI_Allreduce(MPI_IN_PLACE, buffer, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    report_and_protect("allreduce");

    long *cell = NULL;
    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&cell, &window);
    MPI_Win_fence(0, window);
    MPI_Put(buffer, 1, MPI_LONG, (world_rank + 1) % world_size, 0, 1, MPI_LONG, window);
    MPI_Win_fence(0, window);
    report_and_protect("put");
    MPI_Win_free(&window);
    return MPI_Finalize();
}
