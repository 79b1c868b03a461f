/* This process's place in MPI_COMM_WORLD, and the layer's private communicators. */
#pragma once

#include "libclient/mpi/core/dispatch.h"

struct job {
    bool is_open; /* from the real MPI_Init to the real MPI_Finalize */
    bool has_used_sessions;
    bool may_have_gpu_buffers; /* which only the MPI knows how to touch */
    int rank;
    int ranks;
    /* Real handles. */
    MPI_Comm everyone;
    MPI_Comm alone;
};

INTERNAL struct job job;

/* Collectives, after the real MPI_Init of each run and before its MPI_Finalize. */
int job_open(void);
void job_close(void);

int job_highest_tag(void);

/* Replaces each value with the highest among all members, those of both groups included. */
int job_maximum(MPI_Comm real, uint64_t *values, int count);

/* Turns an error of the MPI's into one of ours. */
int job_describe_error(int code, const char *what, struct error *error);
