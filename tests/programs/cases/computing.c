/* Ranks that compute for as long as the driver likes, while others need them. */
#include "tests/programs/cases/case.h"

#include <pthread.h>

#include "tests/programs/support/collective.h"

enum {
    /* The layer treats a reduction of this many elements differently. */
    HUGE_COUNT = 1 << 17,
    UNKEPT_COUNT = 1 << 19,
    HELPERS = 4,
};

static void all_between_their_receive_and_its_wait(void)
{
    int peer = world_rank ^ 1;
    int *small = case_buffer(SMALL);
    int *large = case_buffer(LARGE);
    MPI_Request requests[4];
    MPI_Irecv(small, SMALL, MPI_INT, peer, TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(large, LARGE, MPI_INT, reversed(world_rank), TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(case_payload(world_rank, SMALL), SMALL, MPI_INT, peer, TAG, MPI_COMM_WORLD,
              &requests[2]);
    MPI_Isend(case_payload(world_rank, LARGE), LARGE, MPI_INT, reversed(world_rank), TAG,
              MPI_COMM_WORLD, &requests[3]);
    expect_drained(2);
    pause_outside();
    MPI_Status statuses[4];
    MPI_Waitall(4, requests, statuses);
    CHECK_PAYLOAD(small, peer, SMALL);
    CHECK_PAYLOAD(large, reversed(world_rank), LARGE);
}

static void all_with_messages_that_nobody_expects(void)
{
    MPI_Request synchronous;
    post(MPI_COMM_WORLD, reversed(world_rank), TAG, world_rank, LARGE);
    MPI_Issend(case_payload(world_rank, SMALL), SMALL, MPI_INT, world_rank ^ 1, TAG, MPI_COMM_WORLD,
               &synchronous);
    expect_drained(2);
    pause_outside();
    receive(MPI_COMM_WORLD, reversed(world_rank), TAG, reversed(world_rank), LARGE);
    receive(MPI_COMM_WORLD, world_rank ^ 1, TAG, world_rank ^ 1, SMALL);
    MPI_Wait(&synchronous, MPI_STATUS_IGNORE);
}

static void all_with_a_nonblocking_collective(void)
{
    const struct collective_plan plan = {
        .kind = ALLREDUCE, .form = FORM_NONBLOCKING, .count = LARGE};
    struct collective *call = collective_new(&plan, MPI_COMM_WORLD);
    collective_start(call, 1);
    pause_outside();
    collective_finish(call, BY_WAIT);
    collective_free(call);
}

static const char *const function_names[] = {
    [BCAST] = "MPI_Bcast",
    [GATHER] = "MPI_Gather",
    [GATHERV] = "MPI_Gatherv",
    [SCATTER] = "MPI_Scatter",
    [SCATTERV] = "MPI_Scatterv",
    [ALLGATHER] = "MPI_Allgather",
    [ALLGATHERV] = "MPI_Allgatherv",
    [ALLTOALL] = "MPI_Alltoall",
    [ALLTOALLV] = "MPI_Alltoallv",
    [ALLTOALLW] = "MPI_Alltoallw",
    [REDUCE] = "MPI_Reduce",
    [ALLREDUCE] = "MPI_Allreduce",
    [REDUCE_SCATTER] = "MPI_Reduce_scatter",
    [REDUCE_SCATTER_BLOCK] = "MPI_Reduce_scatter_block",
    [SCAN] = "MPI_Scan",
    [EXSCAN] = "MPI_Exscan",
};

/* The communicator's rank 0 computes, and the others wait for it. */
static void come_late(struct collective_plan plan, MPI_Comm comm)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    struct collective *call = collective_new(&plan, comm);
    if (rank == 0) {
        pause_outside();
    } else {
        pause_inside(function_names[plan.kind]);
    }
    collective_start(call, plan.kind);
    collective_finish(call, BY_WAIT);
    collective_free(call);
}

/* In a pair, since with more members some would leave these early. */
static void come_late_in_pairs(struct collective_plan first, struct collective_plan second)
{
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, world_rank, &pair);
    come_late(world_rank % 2 == 0 ? first : second, pair);
    MPI_Comm_free(&pair);
}

static void in_a_huge_reduction(void)
{
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = HUGE_COUNT, .in_place = true},
              MPI_COMM_WORLD);
}

const struct test_case computing_cases[] = {
    CASE(all_between_their_receive_and_its_wait),
    CASE(all_with_messages_that_nobody_expects),
    CASE(all_with_a_nonblocking_collective),
    CASE(in_a_huge_reduction),
    END_OF_CASES,
};

/* Only a round that saves can finish at the pauses of the rest. */

static void in_a_broadcast(void)
{
    come_late((struct collective_plan){.kind = BCAST, .count = LARGE}, MPI_COMM_WORLD);
}

/* Those that are there have combined their parts already, in the buffer that held the input. */
static void in_a_reduction_in_place(void)
{
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 20000, .in_place = true},
              MPI_COMM_WORLD);
}

static void in_a_reduction_with_a_function(void)
{
    come_late(
        (struct collective_plan){
            .kind = ALLREDUCE, .count = SMALL, .user_operation = true, .in_place = true},
        MPI_COMM_WORLD);
}

static void in_collectives_of_two_communicators(void)
{
    come_late_in_pairs(
        (struct collective_plan){.kind = REDUCE, .root = 1, .count = SMALL, .in_place = true},
        (struct collective_plan){.kind = SCATTERV, .count = SMALL});
}

static void in_every_other_collective(void)
{
    for (int kind = ALLGATHER; kind <= REDUCE_SCATTER_BLOCK; kind++) {
        if (kind != REDUCE) {
            come_late((struct collective_plan){.kind = kind, .count = 5000, .in_place = true},
                      MPI_COMM_WORLD);
        }
    }
    come_late_in_pairs(
        (struct collective_plan){.kind = GATHER, .root = 1, .count = SMALL, .in_place = true},
        (struct collective_plan){.kind = GATHERV, .root = 1, .count = SMALL, .in_place = true});
    come_late_in_pairs((struct collective_plan){.kind = SCAN, .count = SMALL, .in_place = true},
                       (struct collective_plan){.kind = EXSCAN, .count = SMALL, .in_place = true});
}

/* The gaps between the values are the program's, and must not be put back with them. */
static void in_an_exchange_with_gaps(void)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    int values[CASE_RANKS][2];
    for (int peer = 0; peer < CASE_RANKS; peer++) {
        values[peer][0] = 10 * world_rank + peer;
        values[peer][1] = UNTOUCHED;
    }
    if (world_rank == BYSTANDER) {
        pause_outside();
    } else {
        pause_inside("MPI_Alltoall");
    }
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values, 1, spaced, MPI_COMM_WORLD);
    for (int peer = 0; peer < CASE_RANKS; peer++) {
        CHECK_EQUAL(values[peer][0], 10 * peer + world_rank);
        CHECK_EQUAL(values[peer][1], UNTOUCHED);
    }
    MPI_Type_free(&spaced);
}

/* Nobody tests their sends, and their receives have no message yet. */
static void in_a_collective_with_requests(void)
{
    int *values = case_buffer(SMALL);
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank != 0) {
        post(MPI_COMM_WORLD, 0, TAG, world_rank, LARGE);
        MPI_Irecv(values, SMALL, MPI_INT, 0, TAG, MPI_COMM_WORLD, &request);
        expect_drained(1);
    }
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 1}, MPI_COMM_WORLD);
    for (int peer = 1; world_rank == 0 && peer < CASE_RANKS; peer++) {
        receive(MPI_COMM_WORLD, peer, TAG, peer, LARGE);
        post(MPI_COMM_WORLD, peer, TAG, 9, SMALL);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank != 0) {
        CHECK_PAYLOAD(values, 9, SMALL);
    }
}

/* An epoch is open, and its operations are complete. */
static void in_a_collective_beside_a_window(void)
{
    /* Open MPI 4 has no windows over TCP for threads that call at once. */
    int level = 0;
    MPI_Query_thread(&level);
    if (level == MPI_THREAD_MULTIPLE) {
        return;
    }
    int *cell = NULL;
    MPI_Win window;
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&cell,
                     &window);
    MPI_Win_lock_all(0, window);
    MPI_Put(&world_rank, 1, MPI_INT, reversed(world_rank), 0, 1, MPI_INT, window);
    MPI_Win_flush_all(window);
    MPI_Barrier(MPI_COMM_WORLD);
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 1}, MPI_COMM_WORLD);
    MPI_Win_sync(window);
    CHECK_EQUAL(*cell, reversed(world_rank));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void not_with_a_message_for_one_inside(void)
{
    if (world_rank == 0) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
    }
    expect_timeout("MPI_Allreduce");
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 1}, MPI_COMM_WORLD);
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, 0, TAG, 1, SMALL);
    }
}

static void not_with_an_input_too_large_to_copy(void)
{
    expect_timeout("MPI_Alltoall");
    come_late((struct collective_plan){.kind = ALLTOALL, .count = UNKEPT_COUNT, .in_place = true},
              MPI_COMM_WORLD);
}

/* The bystander is a leaf of the broadcast's tree, so the others get their value without it. */
static void not_once_a_member_has_left(void)
{
    int value = 1 + world_rank;
    /* Between nodes, Open MPI 5 makes a communicator's first broadcast wait for everyone. */
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    expect_timeout("MPI_Allreduce");
    if (world_rank == BYSTANDER) {
        pause_outside();
    }
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (world_rank != BYSTANDER) {
        pause_inside("MPI_Allreduce");
    }
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(value, CASE_RANKS);
}

const struct test_case abandoned_cases[] = {
    CASE(in_a_broadcast),
    CASE(in_a_reduction_in_place),
    CASE(in_a_reduction_with_a_function),
    CASE(in_collectives_of_two_communicators),
    CASE(in_every_other_collective),
    CASE(in_an_exchange_with_gaps),
    CASE(in_a_collective_with_requests),
    CASE(in_a_collective_beside_a_window),
    CASE(not_with_a_message_for_one_inside),
    CASE(not_with_an_input_too_large_to_copy),
    CASE(not_once_a_member_has_left),
    END_OF_CASES,
};

/* These need MPI_THREAD_MULTIPLE. */

static void *reduce_ones(void *comm)
{
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
    CHECK_EQUAL(sum, CASE_RANKS);
    return NULL;
}

/* MPICH has one lock, for which all but one of them wait at any moment. */
static void several_threads_in_collectives(void)
{
    MPI_Comm comms[HELPERS];
    pthread_t helpers[HELPERS];
    for (int i = 0; i < HELPERS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    }
    for (int i = 0; i < HELPERS && world_rank != 0; i++) {
        CHECK_EQUAL(pthread_create(&helpers[i], NULL, reduce_ones, &comms[i]), 0);
    }
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 1}, MPI_COMM_WORLD);
    for (int i = 0; i < HELPERS; i++) {
        if (world_rank == 0) {
            reduce_ones(&comms[i]);
        } else {
            CHECK_EQUAL(pthread_join(helpers[i], NULL), 0);
        }
        MPI_Comm_free(&comms[i]);
    }
}

/* The threads' lock lets the agent drain beside the call. */
static void with_a_message_for_one_inside(void)
{
    if (world_rank == 0) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
    }
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 1}, MPI_COMM_WORLD);
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, 0, TAG, 1, SMALL);
    }
}

/* The agent might run the program's function, and the only thread cannot come to drain. */
static void not_with_a_reduction_under_way(void)
{
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0, world_rank, &others);
    const struct collective_plan plan = {
        .kind = ALLREDUCE, .form = FORM_NONBLOCKING, .count = SMALL, .user_operation = true};
    struct collective *reduction = collective_new(&plan, others);
    if (world_rank != 0) {
        collective_start(reduction, 1);
    }
    expect_timeout("MPI_Allreduce");
    come_late((struct collective_plan){.kind = ALLREDUCE, .count = 1}, MPI_COMM_WORLD);
    if (world_rank != 0) {
        collective_finish(reduction, BY_WAIT);
    }
    collective_free(reduction);
    MPI_Comm_free(&others);
}

const struct test_case abandoned_thread_cases[] = {
    CASE(several_threads_in_collectives),
    CASE(with_a_message_for_one_inside),
    CASE(not_with_a_reduction_under_way),
    END_OF_CASES,
};
