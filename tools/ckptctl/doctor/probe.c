/*
 * The MPI program that `ckptctl doctor` checkpoints and restarts. It waits in MPI until a file
 * named "finish" appears. Only a restored process can find that file without having found it at its
 * start.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/ckptctl/doctor/probe.h"

enum {
    POLL_INTERVAL_US = 1000,
    /* So that it ends by itself if the doctor is killed. */
    MOST_POLLS = 120000
};

int main(int argc, char **argv)
{
    bool was_there = access(PROBE_FINISH_FILE, F_OK) == 0;
    MPI_Init(&argc, &argv);
    if (getenv("PMIX_NAMESPACE") && dlopen("libpmix.so.2", RTLD_NOW | RTLD_NOLOAD)) {
        puts(PROBE_HAS_PMIX);
    }
    for (int i = 0; i < MOST_POLLS && access(PROBE_FINISH_FILE, F_OK) != 0; i++) {
        int found = 0;
        fflush(stdout);
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(POLL_INTERVAL_US);
    }
    if (!was_there) {
        puts(PROBE_WENT_ON);
    }
    return MPI_Finalize();
}
