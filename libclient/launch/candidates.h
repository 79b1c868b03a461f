/* The snapshots that a rank might restore, and how the ranks agree on one. */
#pragma once

#include "libclient/launch/launch.h"
#include "libclient/store/part_reader.h"

#define NO_GOOD_SNAPSHOT_REMEDY                                                                   \
    "'ckptctl verify' says what is wrong, so that you can bring those files back from a backup, " \
    "and --fresh starts over"

/* Older ones are reached with --from. */
#define MAX_CANDIDATES 16

struct candidate {
    uint64_t id;
    bool is_good;
    /* Unless it is good. Only a damaged one is passed over; any other ends the launch. */
    struct error problem;
    Store__Manifest *manifest; /* its head, and parts as they are read; NULL if that has failed */
    struct part_reader reader; /* open only if it is good, and while it is needed */
};

struct candidates {
    const char *directory;
    Store__Kind kind; /* that the caller can restore */
    uint32_t rank;
    bool needs_only_index;                  /* of a rank's file, for now */
    struct candidate items[MAX_CANDIDATES]; /* newest first */
    size_t count;
};

/* Reads the manifests, and judges what they say. */
int candidates_find(struct candidates *candidates, const struct launch *launch,
                    struct error *error);
/*
 * For a loop around something that judges the candidate. What was unavailable is tried again, a few
 * times.
 */
bool candidate_deserves_try(struct candidate *candidate, unsigned try);

/* NULL if all are damaged. */
const struct candidate *candidates_first_undamaged(const struct candidates *candidates);
/* What tells this rank how to start: its own part, or for want of that rank 0's. */
const Store__Part *candidates_guiding_part(const struct candidates *candidates,
                                           const Store__Manifest *manifest);

/* Opens the rank's file, and checks that it is this rank's. Returns whether it has. */
bool candidate_open_part(const struct candidates *candidates, struct candidate *candidate);
/* Takes the result of a check that wrote its problem, and returns whether it is still good. */
bool candidate_judge(struct candidate *candidate, int result);

void candidates_clear(struct candidates *candidates);

/* `id` is zero if the cause is not one snapshot's. */
void candidates_tell_refusal(const struct candidates *candidates, uint64_t id,
                             const struct error *error);

/* What the ranks can do together, once they can talk. */
struct consensus_ops {
    uint32_t ranks;
    /* A collective. If it fails, it gives UINT64_MAX, and has told the user. */
    uint64_t (*maximum)(uint64_t value);
    /* Judges the candidate. */
    void (*load)(struct candidates *candidates, struct candidate *candidate);
    void (*unload)(void); /* after a snapshot is passed over; may be NULL */
};

/* Both are collectives, in which one rank explains a failure. */
bool candidates_all_succeeded(const struct candidates *candidates,
                              const struct consensus_ops *consensus, int result, uint64_t id,
                              const struct error *error);
/* The newest that loads on every rank, or NULL. */
struct candidate *candidates_choose(struct candidates *candidates,
                                    const struct consensus_ops *consensus);

/* By rank 0, before progress_resume_step(), which would give them up: a fall-back removes nothing.
 */
int candidates_set_aside_newer(const char *directory, uint64_t chosen, struct error *error);
