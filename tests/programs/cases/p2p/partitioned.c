/* Partitioned communication, with a round at every stage of a transfer. */
#include "tests/programs/cases/case.h"

#if HAVE_MPI_4

enum {
    PARTITIONS = 4,
    TURNS = 3,
};

/* All ranks take part, because Open MPI 5 duplicates the world for the first such transfer. */
static bool sends(void)
{
    return world_rank % 2 == 0;
}

static MPI_Request prepare(int *values, int count, int tag, MPI_Comm comm)
{
    int rank = 0;
    MPI_Request request;
    MPI_Comm_rank(comm, &rank);
    if (sends()) {
        MPI_Psend_init(values, PARTITIONS, count / PARTITIONS, MPI_INT, rank ^ 1, tag, comm,
                       MPI_INFO_NULL, &request);
    } else {
        MPI_Precv_init(values, PARTITIONS, count / PARTITIONS, MPI_INT, rank ^ 1, tag, comm,
                       MPI_INFO_NULL, &request);
    }
    return request;
}

static void fill(int *values, int seed, int first, int end)
{
    for (int i = first; i < end; i++) {
        values[i] = payload_value(seed, i);
    }
}

static void some_partitions_ready(void)
{
    int *values = case_buffer(LARGE);
    MPI_Comm mirror = reversed_world();
    MPI_Request request = prepare(values, LARGE, TAG, mirror);
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Start(&request);
        if (sends()) {
            fill(values, turn, LARGE / 2, LARGE);
            MPI_Pready_range(2, 3, request);
        }
        pause_polling();
        if (sends()) {
            fill(values, turn, 0, LARGE / 2);
            MPI_Pready_list(2, (int[]){1, 0}, request);
        }
        for (int has_arrived = sends(); !has_arrived;) {
            MPI_Parrived(request, 1, &has_arrived);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_PAYLOAD(values, turn, LARGE);
    }
    MPI_Request_free(&request);
    MPI_Comm_free(&mirror);
}

/* The second request has the same envelope, and an ordinary receive must see neither. */
static void ready_before_the_receive_has_started(void)
{
    const int counts[] = {LARGE, SMALL};
    int *values[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) {
        values[i] = case_buffer(counts[i]);
        requests[i] = prepare(values[i], counts[i], TAG, MPI_COMM_WORLD);
    }
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 1; i >= 0 && sends(); i--) {
            fill(values[i], 2 * turn + i, 0, counts[i]);
            MPI_Start(&requests[i]);
            MPI_Pready_range(0, PARTITIONS - 1, requests[i]);
        }
        pause_polling();
        CHECK(!arrives_soon(MPI_COMM_WORLD, MPI_ANY_SOURCE, MPI_ANY_TAG));
        if (!sends()) {
            MPI_Startall(2, requests);
        }
        for (int i = 0; i < 2; i++) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            CHECK_PAYLOAD(values[i], 2 * turn + i, counts[i]);
        }
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The receiver is in another call, which ends only after the send has. */
static void receiver_waits_for_something_else(void)
{
    int *values = sends() ? case_payload(1, LARGE) : case_buffer(LARGE);
    MPI_Request request = prepare(values, LARGE, TAG, MPI_COMM_WORLD);
    MPI_Start(&request);
    if (sends()) {
        MPI_Pready(0, request);
        pause_polling();
        MPI_Pready_range(1, PARTITIONS - 1, request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        post(MPI_COMM_WORLD, world_rank + 1, OTHER_TAG, 2, SMALL);
    } else {
        pause_inside("MPI_Recv");
        receive(MPI_COMM_WORLD, world_rank - 1, OTHER_TAG, 2, SMALL);
        MPI_Status status;
        MPI_Wait(&request, &status);
        CHECK_STATUS(&status, world_rank - 1, TAG, LARGE);
    }
    CHECK_PAYLOAD(values, 1, LARGE);
    MPI_Request_free(&request);
}

#endif

const struct test_case partitioned_cases[] = {
#if HAVE_MPI_4
    CASE(some_partitions_ready),
    CASE(ready_before_the_receive_has_started),
    CASE(receiver_waits_for_something_else),
#endif
    END_OF_CASES,
};
