/* Communicators come and go, by every constructor, each with an attribute and an error handler. */
#include "tests/programs/random/engine.h"

#include <stdlib.h>
#include <string.h>

enum {
    CREATION_TAG = 1000
};

/* The communicator on which this thread last heard of an error. */
static _Thread_local MPI_Comm complained_about;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void handle_error(MPI_Comm *comm, int *code, ...)
{
    int error_class = 0;
    MPI_Error_class(*code, &error_class);
    if (error_class != MPI_ERR_TAG) {
        char text[MPI_MAX_ERROR_STRING];
        int length = 0;
        MPI_Error_string(*code, text, &length);
        CHECK_FAIL("%s", text);
    }
    complained_about = *comm;
}

static int *badge_new(int value)
{
    int *badge = test_allocate(1, sizeof(*badge));
    *badge = value;
    return badge;
}

static int copy_badge(MPI_Comm comm, int key, void *extra, void *badge, void *copy, int *keep)
{
    (void)comm;
    (void)key;
    (void)extra;
    *(int **)copy = badge_new(*(int *)badge + 1);
    *keep = 1;
    return MPI_SUCCESS;
}

static int delete_badge(MPI_Comm comm, int key, void *badge, void *extra)
{
    (void)comm;
    (void)key;
    (void)extra;
    free(badge);
    return MPI_SUCCESS;
}

int team_place(const struct team *team, int rank)
{
    for (int place = 0; place < team->size; place++) {
        if (team->members[place] == rank) {
            return place;
        }
    }
    return NOT_A_MEMBER;
}

int team_address(const struct team *team, int place)
{
    return place < team->first_group_size ? place : place - team->first_group_size;
}

struct team *team_draw(struct engine *engine)
{
    struct team *team = &engine->teams[draw(engine, TEAM_COUNT)];
    return team->exists ? team : &engine->teams[0];
}

static void decorate(struct engine *engine, struct team *team)
{
    team->badge = draw(engine, 1000);
    if (team->comm != MPI_COMM_NULL) {
        MPI_Errhandler handler;
        MPI_Comm_create_errhandler(handle_error, &handler);
        MPI_Comm_set_errhandler(team->comm, handler);
        MPI_Errhandler_free(&handler);
        MPI_Comm_set_attr(team->comm, engine->badge_key, badge_new(team->badge));
    }
}

void teams_open(struct engine *engine, MPI_Comm world)
{
    struct team *team = &engine->teams[0];
    *team = (struct team){
        .exists = true, .size = world_size, .first_group_size = world_size, .comm = world};
    for (int rank = 0; rank < world_size; rank++) {
        team->members[rank] = rank;
    }
    MPI_Comm_create_keyval(copy_badge, delete_badge, &engine->badge_key, NULL);
    decorate(engine, team);
}

static void dissolve(struct engine *engine, struct team *team)
{
    transfers_leave_team(engine, team);
    collectives_leave_team(engine, team);
    /* Open MPI 4 destroys an intercommunicator that is freed, whatever is still pending on it. */
    if (team_is_inter(team)) {
        transfers_complete_all(engine);
    }
    if (team->comm != MPI_COMM_NULL && team->comm != MPI_COMM_WORLD) {
        MPI_Comm_free(&team->comm);
    }
    team->exists = false;
}

void teams_close(struct engine *engine)
{
    MPI_Comm_delete_attr(engine->teams[0].comm, engine->badge_key);
    for (int i = 0; i < TEAM_COUNT; i++) {
        if (engine->teams[i].exists) {
            dissolve(engine, &engine->teams[i]);
        }
    }
    MPI_Comm_free_keyval(&engine->badge_key);
}

static void duplicate(struct engine *engine, struct team *team, const struct team *parent)
{
    bool nonblocking = one_in(engine, 2) && !team_is_inter(parent);
    *team = *parent;
    team->badge++;
    if (parent->comm == MPI_COMM_NULL) {
        return;
    }
    if (nonblocking) {
        MPI_Request request;
        MPI_Comm_idup(parent->comm, &team->comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Comm_dup(parent->comm, &team->comm);
    }
}

/* At least two of the parent's members, in a random order. */
static void draw_members(struct engine *engine, struct team *team, const struct team *parent)
{
    memcpy(team->members, parent->members, sizeof(team->members));
    for (int i = parent->size - 1; i > 0; i--) {
        int other = draw(engine, i + 1);
        int member = team->members[i];
        team->members[i] = team->members[other];
        team->members[other] = member;
    }
    team->size = team->first_group_size = 2 + draw(engine, parent->size - 1);
}

static void make_from_group(struct engine *engine, struct team *team, const struct team *parent)
{
    bool members_only = one_in(engine, 2);
    if (parent->comm == MPI_COMM_NULL) {
        return;
    }
    MPI_Group whole;
    MPI_Group part;
    MPI_Comm_group(engine->control, &whole);
    MPI_Group_incl(whole, team->size, team->members, &part);
    if (!members_only) {
        MPI_Comm_create(parent->comm, part, &team->comm);
    } else if (team_place(team, world_rank) != NOT_A_MEMBER) {
        /* Not from the parent, where a pending MPI_ANY_TAG would take Open MPI's own messages. */
        MPI_Comm_create_group(engine->control, part, CREATION_TAG, &team->comm);
    }
    MPI_Group_free(&part);
    MPI_Group_free(&whole);
}

/* One communicator for each of the team's groups. */
static MPI_Comm split(const struct team *team, const struct team *parent)
{
    MPI_Comm comm = MPI_COMM_NULL;
    if (parent->comm != MPI_COMM_NULL) {
        int place = team_place(team, world_rank);
        int color = place == NOT_A_MEMBER ? MPI_UNDEFINED : place < team->first_group_size;
        MPI_Comm_split(parent->comm, color, place, &comm);
    }
    return comm;
}

static void make_inter(struct engine *engine, struct team *team, const struct team *parent)
{
    team->first_group_size = 1 + draw(engine, team->size - 1);
    MPI_Comm half = split(team, parent);
    if (half != MPI_COMM_NULL) {
        bool in_first = team_place(team, world_rank) < team->first_group_size;
        int other_leader = team->members[in_first ? team->first_group_size : 0];
        MPI_Intercomm_create(half, 0, engine->control, other_leader, CREATION_TAG, &team->comm);
        MPI_Comm_free(&half);
    }
}

static void merge(struct team *team, const struct team *parent)
{
    memcpy(team->members, parent->members, sizeof(team->members));
    team->size = team->first_group_size = parent->size;
    if (parent->comm != MPI_COMM_NULL) {
        bool in_second = team_place(parent, world_rank) >= parent->first_group_size;
        MPI_Intercomm_merge(parent->comm, in_second, &team->comm);
    }
}

static void make_ring_graph(MPI_Comm plain, struct team *team)
{
    int ends[MAX_RANKS];
    int edges[MAX_RANKS][2];
    for (int node = 0; node < team->size; node++) {
        ends[node] = 2 * (node + 1);
        edges[node][0] = (node + 1) % team->size;
        edges[node][1] = (node + team->size - 1) % team->size;
    }
    MPI_Graph_create(plain, team->size, ends, edges[0], 0, &team->comm);
}

static void make_topology(struct engine *engine, struct team *team, const struct team *parent)
{
    int shape = draw(engine, 3);
    int periodic = draw(engine, 2);
    team->has_topology = true;
    MPI_Comm plain = split(team, parent);
    if (plain == MPI_COMM_NULL) {
        return;
    }
    if (shape == 0) {
        MPI_Cart_create(plain, 1, &team->size, &periodic, 0, &team->comm);
    } else if (shape == 1) {
        make_ring_graph(plain, team);
    } else {
        int place = team_place(team, world_rank);
        int source = (place + team->size - 1) % team->size;
        int target = (place + 1) % team->size;
        const int weight = 1;
        MPI_Dist_graph_create_adjacent(plain, 1, &source, &weight, 1, &target, &weight,
                                       MPI_INFO_NULL, 0, &team->comm);
    }
    MPI_Comm_free(&plain);
}

static void make_subset(struct engine *engine, struct team *team, const struct team *parent)
{
    draw_members(engine, team, parent);
    switch (draw(engine, 4)) {
    case 0:
        team->comm = split(team, parent);
        break;
    case 1:
        make_from_group(engine, team, parent);
        break;
    case 2:
        make_inter(engine, team, parent);
        break;
    default:
        make_topology(engine, team, parent);
    }
}

static void replace_a_team(struct engine *engine)
{
    struct team *team = &engine->teams[1 + draw(engine, TEAM_COUNT - 1)];
    if (team->exists) {
        dissolve(engine, team);
    }
    const struct team *parent = one_in(engine, 2) ? &engine->teams[0] : team_draw(engine);
    if (one_in(engine, 5)) {
        duplicate(engine, team, parent);
        return;
    }
    *team = (struct team){.exists = true, .comm = MPI_COMM_NULL};
    if (team_is_inter(parent)) {
        merge(team, parent);
    } else {
        make_subset(engine, team, parent);
    }
    CHECK((team->comm == MPI_COMM_NULL) == (team_place(team, world_rank) == NOT_A_MEMBER));
    decorate(engine, team);
}

void teams_populate(struct engine *engine)
{
    for (int i = 0; i < 2 * TEAM_COUNT; i++) {
        replace_a_team(engine);
    }
}

/* Only the main thread: Open MPI can deadlock when several create communicators at once. */
void step_churn_teams(struct engine *engine)
{
    if (engine->number == 0) {
        replace_a_team(engine);
    }
}

void step_inspect_team(struct engine *engine)
{
    const struct team *team = team_draw(engine);
    if (team->comm == MPI_COMM_NULL) {
        return;
    }
    int place = team_place(team, world_rank);
    int rank = 0;
    int inter = 0;
    MPI_Comm_rank(team->comm, &rank);
    MPI_Comm_test_inter(team->comm, &inter);
    CHECK_EQUAL(rank, team_address(team, place));
    CHECK_EQUAL(inter, team_is_inter(team));

    int *badge = NULL;
    int found = 0;
    MPI_Comm_get_attr(team->comm, engine->badge_key, (void *)&badge, &found);
    CHECK(found);
    CHECK_EQUAL(*badge, team->badge);
    note(engine, *badge);

    complained_about = MPI_COMM_NULL;
    MPI_Send(NULL, 0, MPI_INT, 0, -7, team->comm); /* what it then returns differs by MPI */
    CHECK(complained_about == team->comm);
}
