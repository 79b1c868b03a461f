/* Collectives on random teams. Nonblocking and persistent ones stay open across steps. */
#include "tests/programs/random/engine.h"

#include <unistd.h>

enum {
    MAX_SEED = 1 << 20,
    LATENESS_US = 100000,
};

static struct collective_plan draw_plan(struct engine *engine, const struct team *team,
                                        enum collective_form form)
{
    struct collective_plan plan = {.form = form};
    plan.kind = draw(engine, NEIGHBOR_ALLGATHER);
    if (team->has_topology && one_in(engine, 2)) {
        plan.kind = NEIGHBOR_ALLGATHER + draw(engine, COLLECTIVE_KIND_COUNT - NEIGHBOR_ALLGATHER);
    }
    plan.root = draw(engine, team->size);
    plan.count = 1 + draw(engine, one_in(engine, 8) ? 5000 : 20);
    plan.user_operation = one_in(engine, 2);
    plan.in_place = one_in(engine, 2);
    return plan;
}

static void between_groups(struct engine *engine, const struct team *team)
{
    bool barrier = one_in(engine, 2);
    if (team->comm == MPI_COMM_NULL) {
        return;
    }
    if (barrier) {
        MPI_Barrier(team->comm);
        return;
    }
    bool in_first = team_place(team, world_rank) < team->first_group_size;
    int expected = 0;
    for (int place = 0; place < team->size; place++) {
        expected += (place < team->first_group_size) != in_first ? team->members[place] : 0;
    }
    int sum = 0;
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, team->comm);
    CHECK_EQUAL(sum, expected);
    note(engine, sum);
}

void step_collective(struct engine *engine)
{
    const struct team *team = team_draw(engine);
    if (team_is_inter(team)) {
        between_groups(engine, team);
        return;
    }
    struct collective_plan plan = draw_plan(engine, team, FORM_BLOCKING);
    int seed = draw(engine, MAX_SEED);
    if (team->comm != MPI_COMM_NULL) {
        struct collective *call = collective_new(&plan, team->comm);
        collective_start(call, seed);
        note(engine, collective_finish(call, BY_WAIT));
        collective_free(call);
    }
}

static void start(struct engine *engine, struct open_collective *open)
{
    int seed = draw(engine, MAX_SEED);
    open->started = true;
    if (open->call != NULL) {
        collective_start(open->call, seed);
    }
}

static void finish(struct engine *engine, struct open_collective *open)
{
    enum completion how = draw(engine, COMPLETION_COUNT);
    open->started = false;
    if (open->call != NULL) {
        note(engine, collective_finish(open->call, how));
    }
}

static void discard(struct open_collective *open)
{
    if (open->call != NULL) {
        collective_free(open->call);
    }
    *open = (struct open_collective){0};
}

static void begin(struct engine *engine, struct open_collective *open)
{
    struct team *team = team_draw(engine);
    if (team_is_inter(team)) {
        return;
    }
    open->exists = true;
    open->team = team;
    open->form = one_in(engine, 3) ? FORM_PERSISTENT : FORM_NONBLOCKING;
    struct collective_plan plan = draw_plan(engine, team, open->form);
    if (team->comm != MPI_COMM_NULL) {
        open->call = collective_new(&plan, team->comm);
    }
    if (open->form == FORM_NONBLOCKING) {
        start(engine, open);
    }
}

void step_open_collective(struct engine *engine)
{
    struct open_collective *open = &engine->collectives[draw(engine, MAX_OPEN_COLLECTIVES)];
    if (!open->exists) {
        begin(engine, open);
    } else if (!open->started) {
        start(engine, open);
    } else {
        finish(engine, open);
        if (open->form == FORM_NONBLOCKING || one_in(engine, 3)) {
            discard(open);
        }
    }
}

void collectives_leave_team(struct engine *engine, const struct team *team)
{
    for (int i = 0; i < MAX_OPEN_COLLECTIVES; i++) {
        struct open_collective *open = &engine->collectives[i];
        if (open->exists && open->team == team) {
            if (open->started) {
                finish(engine, open);
            }
            discard(open);
        }
    }
}

/* A round must drain for whoever comes late, and may abandon the others' call if they are idle. */
void step_late_collective(struct engine *engine)
{
    if (!one_in(engine, 4)) {
        for (int i = 0; i < TEAM_COUNT; i++) {
            collectives_leave_team(engine, &engine->teams[i]);
            transfers_leave_team(engine, &engine->teams[i]);
        }
        transfers_complete_all(engine);
    }
    if (draw(engine, world_size) == world_rank) {
        usleep(LATENESS_US);
    }
    step_collective(engine);
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, engine->control);
    CHECK_EQUAL(sum, world_size);
}
