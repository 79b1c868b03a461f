/* MPI_THREAD_MULTIPLE: a round finds several threads of a rank in MPI, or none but a helper. */
#include "tests/programs/cases/case.h"

#include <pthread.h>

enum {
    THREADS = 3
};

struct helper {
    pthread_t thread;
    int number;
    MPI_Comm comm;
    MPI_Request request;
    int values[SMALL];
    long sum;
};

static void start_helpers(struct helper *helpers, int count, void *(*run)(void *))
{
    for (int i = 0; i < count; i++) {
        helpers[i].number = i;
        CHECK_EQUAL(pthread_create(&helpers[i].thread, NULL, run, &helpers[i]), 0);
    }
}

static void join_helpers(struct helper *helpers, int count)
{
    for (int i = 0; i < count; i++) {
        CHECK_EQUAL(pthread_join(helpers[i].thread, NULL), 0);
    }
}

static void *receive_own_tag(void *argument)
{
    struct helper *helper = argument;
    MPI_Recv(helper->values, SMALL, MPI_INT, MPI_ANY_SOURCE, helper->number, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(helper->values, helper->number, SMALL);
    return NULL;
}

/* The main threads are outside MPI, so the helpers have to drain. */
static void helpers_blocked_in_receives(void)
{
    struct helper helpers[THREADS];
    start_helpers(helpers, THREADS, receive_own_tag);
    post(MPI_COMM_WORLD, reversed(world_rank), TAG, 9, LARGE);
    expect_drained(1);
    pause_outside();
    for (int i = 0; i < THREADS; i++) {
        post(MPI_COMM_WORLD, i == 0 ? world_rank : reversed(world_rank), i, i, SMALL);
    }
    join_helpers(helpers, THREADS);
    receive(MPI_COMM_WORLD, reversed(world_rank), TAG, 9, LARGE);
}

enum {
    MESSAGES_EACH = 100
};

static void *take_share(void *argument)
{
    struct helper *helper = argument;
    int previous = -1;
    for (int i = 0; i < MESSAGES_EACH; i++) {
        int value = UNTOUCHED;
        if (i % 2 == 0) {
            MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Message message;
            MPI_Mprobe(SENDER, MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        }
        CHECK(value > previous);
        previous = value;
        helper->sum += value;
    }
    return NULL;
}

/* Each message goes to exactly one thread. */
static void helpers_race_for_the_stash(void)
{
    enum {
        MESSAGES = THREADS * MESSAGES_EACH
    };
    for (int i = 0; i < MESSAGES && world_rank == SENDER; i++) {
        MPI_Request request;
        int *value = case_buffer(1);
        *value = i;
        MPI_Isend(value, 1, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        expect_drained(i + 1);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        struct helper helpers[THREADS] = {0};
        start_helpers(helpers, THREADS, take_share);
        join_helpers(helpers, THREADS);
        CHECK_EQUAL(helpers[0].sum + helpers[1].sum + helpers[2].sum,
                    MESSAGES * (MESSAGES - 1) / 2);
    }
}

static void *enter_barrier(void *argument)
{
    MPI_Barrier(((struct helper *)argument)->comm);
    return NULL;
}

/* Each barrier lacks another rank. */
static void helpers_in_different_barriers(void)
{
    struct helper helpers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &helpers[i].comm);
    }
    for (int i = 0; i < THREADS; i++) {
        if (i != world_rank) {
            start_helpers(&helpers[i], 1, enter_barrier);
        }
    }
    pause_polling();
    if (world_rank < THREADS) {
        start_helpers(&helpers[world_rank], 1, enter_barrier);
    }
    join_helpers(helpers, THREADS);
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&helpers[i].comm);
    }
}

static void *send_synchronously(void *argument)
{
    struct helper *helper = argument;
    MPI_Ssend(helper->values, SMALL, MPI_INT, world_rank, TAG, MPI_COMM_WORLD);
    MPI_Send(NULL, 0, MPI_INT, world_rank, OTHER_TAG, MPI_COMM_WORLD);
    return NULL;
}

static void synchronous_send_to_another_thread(void)
{
    struct helper helper;
    for (int i = 0; i < SMALL; i++) {
        helper.values[i] = payload_value(1, i);
    }
    start_helpers(&helper, 1, send_synchronously);
    MPI_Probe(world_rank, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect_drained(1);
    pause_polling();
    CHECK(!arrives_soon(MPI_COMM_WORLD, world_rank, OTHER_TAG));
    receive(MPI_COMM_WORLD, world_rank, TAG, 1, SMALL);
    receive(MPI_COMM_WORLD, world_rank, OTHER_TAG, 0, 0);
    join_helpers(&helper, 1);
}

static void *start_receive(void *argument)
{
    struct helper *helper = argument;
    int is_main = 1;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    MPI_Irecv(helper->values, SMALL, MPI_INT, reversed(world_rank), helper->number, MPI_COMM_WORLD,
              &helper->request);
    return NULL;
}

static void requests_outlive_their_threads(void)
{
    struct helper helpers[THREADS];
    start_helpers(helpers, THREADS, start_receive);
    join_helpers(helpers, THREADS);
    pause_polling();
    int is_main = 0;
    int level = 0;
    MPI_Is_thread_main(&is_main);
    MPI_Query_thread(&level);
    CHECK(is_main && level == MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) {
        post(MPI_COMM_WORLD, reversed(world_rank), i, i, SMALL);
        MPI_Wait(&helpers[i].request, MPI_STATUS_IGNORE);
        CHECK_PAYLOAD(helpers[i].values, i, SMALL);
    }
}

static void *reduce(void *argument)
{
    struct helper *helper = argument;
    const long one = 1;
    MPI_Allreduce(&one, &helper->sum, 1, MPI_LONG, MPI_SUM, helper->comm);
    CHECK_EQUAL(helper->sum, CASE_RANKS);
    return NULL;
}

/* A helper inside a blocking collective must keep no other thread out of MPI. */
static void traffic_beside_a_blocking_collective(void)
{
    struct helper helper;
    MPI_Comm_dup(MPI_COMM_WORLD, &helper.comm);
    if (world_rank != BYSTANDER) {
        start_helpers(&helper, 1, reduce);
        CHECK(!arrives_soon(MPI_COMM_WORLD, MPI_ANY_SOURCE, TAG));
        MPI_Send(NULL, 0, MPI_INT, BYSTANDER, TAG, MPI_COMM_WORLD);
    } else {
        for (int rank = 0; rank < BYSTANDER; rank++) {
            receive(MPI_COMM_WORLD, rank, TAG, 0, 0);
        }
        start_helpers(&helper, 1, reduce);
    }
    join_helpers(&helper, 1);
    pause_polling();
    MPI_Comm_free(&helper.comm);
}

static void *ask_questions(void *unused)
{
    int rank = -1;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_size(MPI_INT, &size);
    CHECK(rank == world_rank && size == sizeof(int) && MPI_Wtime() >= 0);
    return unused;
}

/* As a function in Python does, for the interpreter's lock. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
static void add_after_another_thread(void *input, void *in_out, int *length, MPI_Datatype *datatype)
{
    (void)datatype;
    struct helper helper;
    start_helpers(&helper, 1, ask_questions);
    join_helpers(&helper, 1);
    for (int i = 0; i < *length; i++) {
        ((int *)in_out)[i] += ((int *)input)[i];
    }
}

static void reduction_waits_for_a_thread_that_calls_mpi(void)
{
    MPI_Op op;
    MPI_Request request;
    const int one = 1;
    int sum = 1;
    MPI_Op_create(add_after_another_thread, true, &op);
    MPI_Reduce_local(&one, &sum, 1, MPI_INT, op);
    CHECK_EQUAL(sum, 2);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, op, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(sum, CASE_RANKS);
    MPI_Op_free(&op);
}

const struct test_case thread_cases[] = {
    CASE(helpers_blocked_in_receives),
    CASE(helpers_race_for_the_stash),
    CASE(helpers_in_different_barriers),
    CASE(synchronous_send_to_another_thread),
    CASE(requests_outlive_their_threads),
    CASE(traffic_beside_a_blocking_collective),
    CASE(reduction_waits_for_a_thread_that_calls_mpi),
    END_OF_CASES,
};
