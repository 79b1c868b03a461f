/* Any of MPI's collectives on an intracommunicator, in any form, with data that checks itself. */
#pragma once

#include "tests/programs/support/completion.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum collective_kind {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    SCAN,
    EXSCAN,
    /* These need a communicator with a topology. */
    NEIGHBOR_ALLGATHER,
    NEIGHBOR_ALLGATHERV,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLTOALLV,
    NEIGHBOR_ALLTOALLW,
    COLLECTIVE_KIND_COUNT,
};

enum collective_form {
    FORM_BLOCKING,
    FORM_NONBLOCKING,
    FORM_PERSISTENT,
    FORM_COUNT
};

/* The same on all members. */
struct collective_plan {
    enum collective_kind kind;
    enum collective_form form;
    int root;
    int count; /* of integers in a block; the "v" and "w" kinds vary it a little */
    /* MPI_SUM if false. Else an operation that does not commute, freed while still in use. */
    bool user_operation;
    bool in_place; /* heeded by the blocking form of those kinds that gather or combine */
};

struct collective;

/* A persistent collective is initialised here, which is itself collective. */
struct collective *collective_new(const struct collective_plan *plan, MPI_Comm comm);

/* Makes the call. Only a persistent one may be started again, once it has been finished. */
void collective_start(struct collective *call, int seed);

/* Completes it, checks the whole receive buffer, gaps included, and returns a hash of that. */
uint64_t collective_finish(struct collective *call, enum completion how);

void collective_free(struct collective *call);
