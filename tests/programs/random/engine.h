/*
 * The randomised program's state. Every rank draws the same random numbers, so all know the whole
 * plan and each plays its own part of every step. A rank waits only for what others do in the same
 * step or an earlier one, which rules out deadlock and still lets ranks drift far apart.
 *
 * The rule for all code here: no draw may depend on the rank or on timing.
 */
#pragma once

#include "tests/programs/support/check.h"
#include "tests/programs/support/collective.h"
#include "tests/programs/support/features.h"
#include "tests/programs/support/payload.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_RANKS = 32,
    TEAM_COUNT = 8,
    MAX_TRANSFERS = 48,
    MAX_OPEN_COLLECTIVES = 6
};
enum {
    NOT_A_MEMBER = -1
};

/* A communicator, as every rank knows it, member or not. */
struct team {
    bool exists;
    bool has_topology;
    int size;
    int first_group_size;   /* less than `size` for an intercommunicator */
    int members[MAX_RANKS]; /* ranks in the world, in the order of their ranks here */
    int badge;              /* the value of its attribute */
    MPI_Comm comm;
};

struct open_collective {
    bool exists;
    struct team *team;
    enum collective_form form;
    bool started;
    struct collective *call; /* NULL on ranks that are not members */
};

struct transfers;
struct halo;
struct shared_file;
struct windows;

/* One for each thread. Engines share nothing but the MPI library. */
struct engine {
    int number;
    uint64_t random_state;
    uint64_t checksum;
    long step;
    struct team teams[TEAM_COUNT]; /* the first is the whole world, for good */
    int badge_key;
    MPI_Comm control; /* for the engine's own handshakes */
    MPI_Comm anyone;  /* for receives whose sender is really unknown */
    struct transfers *transfers;
    struct halo *halo;
    struct open_collective collectives[MAX_OPEN_COLLECTIVES];
    struct shared_file *file; /* NULL without --io */
    struct windows *windows;  /* NULL without --windows */
};

/* From 0 to limit - 1. */
static inline int draw(struct engine *engine, int limit)
{
    return (int)(scramble(engine->random_state++) % (uint64_t)limit);
}

static inline bool one_in(struct engine *engine, int cases)
{
    return draw(engine, cases) == 0;
}

/* Adds to the checksum, in a way that does not depend on the order. */
static inline void note(struct engine *engine, uint64_t value)
{
    engine->checksum += scramble(value);
}

/* teams.c */
void teams_open(struct engine *engine, MPI_Comm world);
void teams_populate(struct engine *engine);
void teams_close(struct engine *engine);
void step_churn_teams(struct engine *engine);
void step_inspect_team(struct engine *engine);
struct team *team_draw(struct engine *engine);
/* The place of a rank of the world in `members`, or NOT_A_MEMBER. */
int team_place(const struct team *team, int rank);
/* What its peers call the member at this place. */
int team_address(const struct team *team, int place);

static inline bool team_is_inter(const struct team *team)
{
    return team->first_group_size < team->size;
}

/* transfers.c */
void transfers_open(struct engine *engine);
void transfers_close(struct engine *engine);
void step_new_transfer(struct engine *engine);
void step_advance_transfer(struct engine *engine);
void step_complete_transfers(struct engine *engine);
/* Makes every call that needs the team's handle. Requests stay pending. */
void transfers_leave_team(struct engine *engine, const struct team *team);
/* Completes every request whose other half has been started. */
void transfers_complete_all(struct engine *engine);

/* collectives.c */
void step_collective(struct engine *engine);
void step_late_collective(struct engine *engine);
void step_open_collective(struct engine *engine);
/* Finishes and frees the team's nonblocking and persistent collectives. */
void collectives_leave_team(struct engine *engine, const struct team *team);

/* patterns.c */
void patterns_open(struct engine *engine);
void patterns_close(struct engine *engine);
void step_halo(struct engine *engine);
void step_shift(struct engine *engine);
void step_farm(struct engine *engine);
void step_sparse_exchange(struct engine *engine);
void step_compute(struct engine *engine);

/* windows.c */
void windows_open(struct engine *engine, bool may_share);
void windows_close(struct engine *engine);
void step_window(struct engine *engine);

/* file.c */
void file_open(struct engine *engine);
void file_close(struct engine *engine);
void step_file(struct engine *engine);

extern bool has_simple_matching;
