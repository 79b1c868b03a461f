/*
 * The snapshots that this rank might restore. Which one it will is only known once the ranks can
 * talk, and by then the MPI must already have been kept away from the addresses and the descriptors
 * of each.
 */
#pragma once

#include "libclient/store/launch.h"
#include "libclient/store/part_reader.h"

/* Older ones are reached with --from. */
#define MAX_CANDIDATES 16

enum verdict {
    VERDICT_GOOD,
    VERDICT_DAMAGED, /* try an older one */
    VERDICT_REFUSED, /* it is whole, and the user has something to mend or to decide */
};

struct candidate {
    uint64_t id;
    enum verdict verdict;
    struct error problem;
    Store__Manifest *manifest; /* NULL if it cannot be read */
    struct part_reader reader; /* open only if the verdict is good, and while it is needed */
};

struct candidates {
    const char *directory;
    uint32_t rank;
    struct candidate items[MAX_CANDIDATES]; /* newest first */
    size_t count;
};

/* Reads the manifests, and judges what they say. */
int candidates_find(struct candidates *candidates, const struct launch *launch,
                    struct error *error);

/* Opens the rank's file, and judges its index. Returns the image, or NULL for a bad verdict. */
const Store__Image *candidate_open(const struct candidates *candidates,
                                   struct candidate *candidate);

void candidates_clear(struct candidates *candidates);
