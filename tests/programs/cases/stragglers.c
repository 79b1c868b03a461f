/*
 * Collectives that only some members have entered. No round may succeed while that is so, and one
 * that is waiting must succeed once the others catch up. Each case ends with a plain pause point,
 * which keeps the job from running on into the next before that round is over.
 */
#include "tests/programs/cases/case.h"

#include "tests/programs/support/collective.h"

/* The bystander comes late to the call that follows. */
static void all_but_one_enter(const char *function)
{
    if (world_rank == BYSTANDER) {
        expect_timeout(function);
        pause_polling();
    } else {
        pause_inside(function);
    }
}

static void open_allreduce(void)
{
    int sum = 0;
    all_but_one_enter("MPI_Allreduce");
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, 6);
    pause_polling();
}

static void open_communicator_creation(void)
{
    all_but_one_enter("MPI_Comm_split");
    MPI_Comm mirror = reversed_world();
    pause_polling();
    MPI_Comm_free(&mirror);
}

/* No communicator that exists has just these members. */
static void open_creation_from_group(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    if (world_rank == 0) {
        pause_polling();
    } else {
        const int excluded = 0;
        MPI_Group world;
        MPI_Group rest;
        MPI_Comm_group(MPI_COMM_WORLD, &world);
        MPI_Group_excl(world, 1, &excluded, &rest);
        all_but_one_enter("MPI_Comm_create_group");
        MPI_Comm_create_group(MPI_COMM_WORLD, rest, TAG, &comm);
        MPI_Group_free(&rest);
        MPI_Group_free(&world);
    }
    pause_polling();
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_free(&comm);
    }
}

/* One whole group is inside and the other has not begun, so the counts within each are equal. */
static void open_intercommunicator_creation(void)
{
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, world_rank, &half);
    if (world_rank % 2 == 0) {
        pause_inside("MPI_Intercomm_create");
    } else {
        expect_timeout("MPI_Intercomm_create");
        pause_polling();
    }
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, TAG, &inter);
    pause_polling();
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void nonblocking_started_by_some(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank != BYSTANDER) {
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
    }
    expect_timeout("");
    pause_polling();
    if (world_rank == BYSTANDER) {
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
    }
    pause_polling();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each member has started one collective, but not the same one. */
static void different_persistent_ones_started(void)
{
    const struct collective_plan plan = {.kind = ALLREDUCE, .form = FORM_PERSISTENT, .count = 4};
    struct collective *calls[2];
    for (int i = 0; i < 2; i++) {
        calls[i] = collective_new(&plan, MPI_COMM_WORLD);
    }
    int first = world_rank % 2;
    collective_start(calls[first], first);
    expect_timeout("");
    pause_polling();
    collective_start(calls[1 - first], 1 - first);
    pause_polling();
    for (int i = 0; i < 2; i++) {
        collective_finish(calls[i], BY_WAIT);
        collective_free(calls[i]);
    }
}

/* The root's broadcasts are in flight, on a communicator that it no longer has. */
static void root_has_run_ahead_and_freed(void)
{
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    /* Between nodes, Open MPI 5 makes a communicator's first broadcast wait for everyone. */
    int first = 0;
    MPI_Bcast(&first, 1, MPI_INT, 0, twin);
    if (world_rank != 0) {
        expect_timeout("");
        pause_polling();
    }
    for (int i = 0; i < 3; i++) {
        int value = world_rank == 0 ? i : UNTOUCHED;
        MPI_Bcast(&value, 1, MPI_INT, 0, twin);
        CHECK_EQUAL(value, i);
    }
    MPI_Comm_free(&twin);
    if (world_rank == 0) {
        pause_polling();
    }
    pause_polling();
}

static void receiver_out_of_reach(void)
{
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
    }
    if (world_rank == RECEIVER) {
        expect_timeout("");
        go_out_of_reach();
        pause_outside();
        come_within_reach();
    } else {
        pause_polling();
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 1, SMALL);
    }
}

/*
 * For these two calls Open MPI sends ordinary messages on the program's communicator. If the
 * bystander is still in a drain that rank 0 has given up, it must leave them alone. Only that drain
 * can complete the large send, so the name "drained" proves that it came about.
 */
static void meet_a_rank_that_has_yet_to_drain(const char *function, bool from_group)
{
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    meet();
    MPI_Request large_send = MPI_REQUEST_NULL;
    if (world_rank == OTHER_SENDER) {
        MPI_Isend(case_payload(1, LARGE), LARGE, MPI_INT, BYSTANDER, TAG, twin, &large_send);
    }
    if (world_rank == BYSTANDER) {
        go_out_of_reach();
    }
    expect_timeout("");
    (world_rank == BYSTANDER ? pause_outside : pause_polling)();
    expect_timeout("");
    if (world_rank == 0) {
        pause_inside(function);
    } else {
        (world_rank == BYSTANDER ? pause_outside : pause_polling)();
    }
    if (world_rank == BYSTANDER) {
        come_within_reach();
    }
    if (world_rank == 0 || world_rank == BYSTANDER) {
        MPI_Comm comm;
        MPI_Group world;
        MPI_Group pair;
        MPI_Comm_group(MPI_COMM_WORLD, &world);
        MPI_Group_incl(world, 2, (const int[]){BYSTANDER, 0}, &pair);
        if (from_group) {
            MPI_Comm_create_group(MPI_COMM_WORLD, pair, TAG, &comm);
        } else {
            MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, reversed(world_rank), TAG,
                                 &comm);
        }
        MPI_Group_free(&pair);
        MPI_Group_free(&world);
        MPI_Comm_free(&comm);
    }
    if (world_rank == OTHER_SENDER) {
        MPI_Wait(&large_send, MPI_STATUS_IGNORE);
        tell_driver("drained");
    }
    pause_polling();
    if (world_rank == BYSTANDER) {
        receive(twin, OTHER_SENDER, TAG, 1, LARGE);
    }
    MPI_Comm_free(&twin);
}

static void group_with_a_rank_that_has_yet_to_drain(void)
{
    meet_a_rank_that_has_yet_to_drain("MPI_Comm_create_group", true);
}

static void bridge_to_a_rank_that_has_yet_to_drain(void)
{
    meet_a_rank_that_has_yet_to_drain("MPI_Intercomm_create", false);
}

const struct test_case straggler_cases[] = {
    CASE(open_allreduce),
    CASE(open_communicator_creation),
    CASE(open_creation_from_group),
    CASE(open_intercommunicator_creation),
    CASE(nonblocking_started_by_some),
    CASE(different_persistent_ones_started),
    CASE(root_has_run_ahead_and_freed),
    CASE(receiver_out_of_reach),
    END_OF_CASES,
};

/* For a driver of their own, which cuts the bystander off from its daemon. */
const struct test_case cut_off_cases[] = {
    CASE(group_with_a_rank_that_has_yet_to_drain),
    CASE(bridge_to_a_rank_that_has_yet_to_drain),
    END_OF_CASES,
};
