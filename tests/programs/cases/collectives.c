/* Every collective in every form, and nonblocking ones that are under way when a round comes. */
#include "tests/programs/cases/case.h"

#include "tests/programs/support/collective.h"

static MPI_Comm grid(void)
{
    const int sizes[] = {CASE_RANKS, 1};
    const int periodic[] = {1, 0};
    MPI_Comm comm;
    MPI_Cart_create(MPI_COMM_WORLD, 2, sizes, periodic, 0, &comm);
    return comm;
}

static void make_all(struct collective **calls, enum collective_form form, MPI_Comm comm)
{
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++) {
        const struct collective_plan plan = {
            .kind = kind,
            .form = form,
            .root = kind % CASE_RANKS,
            .count = kind % 3 == 0 ? 5000 : SMALL,
            .user_operation = kind % 2 == 0,
        };
        calls[kind] = collective_new(&plan, comm);
    }
}

static void start_all(struct collective **calls, int seed)
{
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++) {
        collective_start(calls[kind], seed + kind);
    }
}

static void finish_all(struct collective **calls)
{
    for (int kind = COLLECTIVE_KIND_COUNT - 1; kind >= 0; kind--) {
        collective_finish(calls[kind], kind % COMPLETION_COUNT);
    }
}

static void free_all(struct collective **calls)
{
    for (int kind = 0; kind < COLLECTIVE_KIND_COUNT; kind++) {
        collective_free(calls[kind]);
    }
}

static void blocking_around_a_stash(void)
{
    MPI_Comm comm = grid();
    struct collective *calls[COLLECTIVE_KIND_COUNT];
    make_all(calls, FORM_BLOCKING, comm);
    start_all(calls, 1);
    finish_all(calls);
    post(comm, reversed(world_rank), 0, 1, SMALL);
    expect_drained(1);
    pause_polling();
    start_all(calls, 2);
    finish_all(calls);
    free_all(calls);
    receive(comm, MPI_ANY_SOURCE, MPI_ANY_TAG, 1, SMALL);
    MPI_Comm_free(&comm);
}

static void nonblocking_under_way(void)
{
    MPI_Comm comm = grid();
    struct collective *calls[COLLECTIVE_KIND_COUNT];
    make_all(calls, FORM_NONBLOCKING, comm);
    start_all(calls, 1);
    pause_polling();
    finish_all(calls);
    free_all(calls);
    MPI_Comm_free(&comm);
}

static void persistent_inactive_and_under_way(void)
{
    MPI_Comm comm = grid();
    struct collective *calls[COLLECTIVE_KIND_COUNT];
    make_all(calls, FORM_PERSISTENT, comm);
    pause_polling();
    start_all(calls, 1);
    pause_polling();
    finish_all(calls);
    start_all(calls, 2);
    finish_all(calls);
    free_all(calls);
    MPI_Comm_free(&comm);
}

static void persistent_started_in_different_orders(void)
{
    const struct collective_plan plan = {.kind = ALLREDUCE, .form = FORM_PERSISTENT, .count = 4};
    struct collective *calls[2];
    for (int i = 0; i < 2; i++) {
        calls[i] = collective_new(&plan, MPI_COMM_WORLD);
    }
    for (int i = 0; i < 2; i++) {
        int which = (i + world_rank) % 2;
        collective_start(calls[which], which);
    }
    pause_polling();
    for (int i = 0; i < 2; i++) {
        collective_finish(calls[i], BY_WAIT);
        collective_free(calls[i]);
    }
}

/* Freeing is local, so some members may have freed a request that others still hold. */
static void persistent_freed_by_some(void)
{
    const struct collective_plan plan = {.kind = ALLGATHER, .form = FORM_PERSISTENT, .count = 4};
    struct collective *dropped = collective_new(&plan, MPI_COMM_WORLD);
    struct collective *kept = collective_new(&plan, MPI_COMM_WORLD);
    if (world_rank % 2 == 0) {
        collective_free(dropped);
    }
    pause_polling();
    collective_start(kept, 1);
    collective_finish(kept, BY_WAIT);
    collective_free(kept);
    if (world_rank % 2 == 1) {
        collective_free(dropped);
    }
}

/* The sum depends on the order of its terms, so it shows whether the MPI's own algorithm ran. */
static void floating_point_sums(void)
{
    enum {
        TERMS = 20000
    };
    double *terms = test_allocate(TERMS, sizeof(*terms));
    double *sums = test_allocate(TERMS, sizeof(*sums));
    for (int i = 0; i < TERMS; i++) {
        terms[i] = 1.0 / (1 + payload_value(world_rank * TERMS, i));
    }
    pause_polling();
    for (int count = 20; count <= TERMS; count *= 1000) {
        MPI_Allreduce(terms, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        uint64_t hash = 0;
        for (size_t i = 0; i < count * sizeof(*sums); i++) {
            hash = scramble(hash + ((const unsigned char *)sums)[i]);
        }
        record("%d sums hash to %llx", count, (unsigned long long)hash);
    }
    free(sums);
    free(terms);
}

/* Arguments that MPI ignores may hold anything, so the layer must not look into them either. */
static void ignored_arguments(void)
{
    int values[CASE_RANKS];
    int counts[CASE_RANKS];
    int offsets[CASE_RANKS];
    MPI_Datatype types[CASE_RANKS];
    pause_polling();
    for (int i = 0; i < CASE_RANKS; i++) {
        values[i] = world_rank * 10 + i;
        counts[i] = 1;
        offsets[i] = i * (int)sizeof(int);
        types[i] = MPI_INT;
    }
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, values, counts, offsets, types, MPI_COMM_WORLD);
    for (int i = 0; i < CASE_RANKS; i++) {
        CHECK_EQUAL(values[i], i * 10 + world_rank);
    }
    MPI_Allgather(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, values, 1, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < CASE_RANKS; i++) {
        CHECK_EQUAL(values[i], i * 11);
    }
    MPI_Request request;
    if (world_rank == 0) {
        MPI_Igather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, values, 1, MPI_INT, 0, MPI_COMM_WORLD,
                    &request);
    } else {
        MPI_Igather(&world_rank, 1, MPI_INT, NULL, -1, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD,
                    &request);
    }
    pause_polling();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(world_rank != 0 || values[3] == 3);
}

/* The groups differ in size, so an array is as long as the remote group and not the local one. */
static void between_groups(void)
{
    bool alone = world_rank == 0;
    MPI_Comm part;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, alone, world_rank, &part);
    MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, alone ? 1 : 0, TAG, &inter);
    MPI_Datatype one_int;
    MPI_Type_dup(MPI_INT, &one_int);
    const MPI_Datatype types[] = {one_int, one_int, one_int};
    const int counts[] = {1, 1, 1};
    const int offsets[] = {0, sizeof(int), 2 * sizeof(int)};
    const int out[] = {world_rank + 10, world_rank + 20, world_rank + 30};
    int in[3] = {0};
    int sum = 0;
    int news = world_rank == 2 ? 42 : 0;
    int root = world_rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Ialltoallw(out, counts, offsets, types, in, counts, offsets, types, inter, &requests[0]);
    MPI_Iallreduce(&out[0], &sum, 1, MPI_INT, MPI_SUM, inter, &requests[1]);
    MPI_Ibcast(&news, 1, MPI_INT, alone ? 1 : root, inter, &requests[2]);
    pause_polling();
    MPI_Waitall(3, requests, statuses);
    CHECK_EQUAL(sum, alone ? 36 : 10);
    CHECK_EQUAL(news, world_rank % 2 == 0 ? 42 : 0);
    CHECK_EQUAL(in[0], alone ? 11 : 10 * world_rank);
    CHECK_EQUAL(in[2], alone ? 13 : 0);
    MPI_Type_free(&one_int);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&part);
}

/* MPICH 4.0 takes a persistent collective for what its request's memory was last used for. */
static void persistent_after_the_null_process(void)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, TAG, NULL, 0, MPI_INT, MPI_PROC_NULL, TAG,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const struct collective_plan plan = {.kind = ALLREDUCE, .form = FORM_PERSISTENT, .count = 4};
    struct collective *call = collective_new(&plan, MPI_COMM_WORLD);
    collective_start(call, 1);
    collective_finish(call, BY_WAIT);
    collective_free(call);
    pause_polling();
}

const struct test_case collective_cases[] = {
    CASE(blocking_around_a_stash),
    CASE(nonblocking_under_way),
    CASE(persistent_inactive_and_under_way),
    CASE(persistent_started_in_different_orders),
    CASE(persistent_freed_by_some),
    CASE(floating_point_sums),
    CASE(ignored_arguments),
    CASE(between_groups),
    CASE(persistent_after_the_null_process),
    END_OF_CASES,
};
