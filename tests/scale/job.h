/* A job of simulated ranks, with a real core on every node, taken through one round. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    RANKS_PER_NODE = 128
};

struct job_shape {
    uint32_t ranks;         /* a multiple of RANKS_PER_NODE */
    bool is_dense;          /* each rank sends to all; otherwise to its 26 neighbours in a cube */
    uint32_t communicators; /* of 16 ranks each, that a rank is in besides the world's */
    bool has_pmix;
    bool saves;
};

/* The most clients or links that the coordinator has. */
size_t job_peer_count(const struct job_shape *shape);

/* Exits unless the round succeeds and every rank is given the right quota. */
void job_run(const struct job_shape *shape, FILE *tape);
