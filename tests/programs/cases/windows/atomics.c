/* Operations on one node, which the layer makes itself until one comes that it cannot. */
#include "tests/programs/cases/case.h"

#include "tests/programs/support/window.h"

#include <limits.h>
#include <stdint.h>

enum {
    TURNS = 200,
    OWNER = 2
};

static const enum flavor mapped_flavors[] = {ALLOCATED, SHARED};

static MPI_Comm members_for(enum flavor flavor)
{
    MPI_Comm members;
    if (flavor == SHARED) {
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &members);
    } else {
        MPI_Comm_dup(MPI_COMM_WORLD, &members);
    }
    return members;
}

static int fetch(const struct test_window *window, int operand, MPI_Op op, int cell)
{
    int before = 0;
    MPI_Fetch_and_op(&operand, &before, MPI_INT, 0, cell, op, window->handle);
    MPI_Win_flush(0, window->handle);
    return before;
}

static long take_tickets(const struct test_window *window)
{
    long sum = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        sum += fetch(window, 1, MPI_SUM, 0);
    }
    return sum;
}

static void each_ticket_is_given_once(void)
{
    struct test_window window = test_window_open(ALLOCATED, MPI_COMM_WORLD, 1);
    MPI_Win_lock_all(0, window.handle);
    long sum = take_tickets(&window);
    pause_polling();
    sum += take_tickets(&window);
    MPI_Win_unlock_all(window.handle);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    long count = 2L * TURNS * CASE_RANKS;
    CHECK_EQUAL(sum, count * (count - 1) / 2);
    test_window_close(&window);
}

/* The long accumulations leave the others time to fall between their loads and their stores. */
static void accumulating_beside_fetching_loses_nothing(void)
{
    enum {
        CELLS = 4096
    };
    int *ones = case_buffer(CELLS);
    for (int cell = 0; cell < CELLS; cell++) {
        ones[cell] = 1;
    }
    struct test_window window = test_window_open(ALLOCATED, MPI_COMM_WORLD, CELLS);
    MPI_Win_lock_all(0, window.handle);
    if (world_rank == 0) {
        for (int turn = 0; turn < TURNS; turn++) {
            MPI_Accumulate(ones, CELLS, MPI_INT, 0, 0, CELLS, MPI_INT, MPI_SUM, window.handle);
            MPI_Win_flush(0, window.handle);
        }
        fetch(&window, 1, MPI_SUM, CELLS - 1);
    }
    /* Rank 0's last addition shows that it has finished. */
    int additions = 0;
    while (world_rank != 0 && fetch(&window, 0, MPI_NO_OP, CELLS - 1) <= TURNS) {
        fetch(&window, 1, MPI_SUM, 0);
        additions++;
    }
    MPI_Allreduce(MPI_IN_PLACE, &additions, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(fetch(&window, 0, MPI_NO_OP, 0), TURNS + additions);
    MPI_Win_unlock_all(window.handle);
    test_window_close(&window);
}

static int swap_if(const struct test_window *window, int expected, int desired, int cell)
{
    int before = 0;
    MPI_Compare_and_swap(&desired, &expected, &before, MPI_INT, 0, cell, window->handle);
    MPI_Win_flush(0, window->handle);
    return before;
}

static void check_narrow_words(const struct test_window *window)
{
    CHECK_EQUAL(fetch(window, -1, MPI_REPLACE, 0), 0);
    CHECK_EQUAL(fetch(window, 3, MPI_SUM, 0), -1);
    CHECK_EQUAL(fetch(window, 9, MPI_NO_OP, 0), 2);
    CHECK_EQUAL(swap_if(window, 1, 5, 0), 2);
    CHECK_EQUAL(swap_if(window, 2, -5, 0), 2);
    CHECK_EQUAL(fetch(window, 0, MPI_NO_OP, 0), -5);
    CHECK_EQUAL(fetch(window, 0, MPI_NO_OP, 1), 0);
}

static void check_wide_word(const struct test_window *window, int cell)
{
    const int64_t operand = UINT_MAX;
    for (int turn = 0; turn < 3; turn++) {
        int64_t before = -1;
        MPI_Fetch_and_op(&operand, &before, MPI_INT64_T, 0, cell, MPI_SUM, window->handle);
        MPI_Win_flush(0, window->handle);
        CHECK_EQUAL(before, turn * operand);
    }
}

static void words_of_both_widths(void)
{
    for (size_t i = 0; i < sizeof mapped_flavors / sizeof *mapped_flavors; i++) {
        MPI_Comm members = members_for(mapped_flavors[i]);
        struct test_window window = test_window_open(mapped_flavors[i], members, 4);
        MPI_Win_lock_all(0, window.handle);
        if (window.rank == window.size - 1) {
            check_narrow_words(&window);
            check_wide_word(&window, 2);
            CHECK_EQUAL(fetch(&window, 7, MPI_MAX, 0), -5);
            CHECK_EQUAL(fetch(&window, 1, MPI_SUM, 0), 7);
        }
        MPI_Win_unlock_all(window.handle);
        test_window_close(&window);
        MPI_Comm_free(&members);
    }
}

/* The owner's unit counts, and the others have no memory at all. */
static void one_member_has_the_memory(void)
{
    bool is_owner = world_rank == OWNER;
    double *cells = NULL;
    MPI_Win window;
    MPI_Win_allocate(is_owner ? CASE_RANKS * sizeof *cells : 0, is_owner ? sizeof *cells : 1,
                     MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&cells, &window);
    double own = world_rank + 0.5;
    MPI_Win_fence(0, window);
    MPI_Put(&own, 1, MPI_DOUBLE, OWNER, world_rank, 1, MPI_DOUBLE, window);
    pause_polling();
    MPI_Win_fence(0, window);
    double all[CASE_RANKS] = {0};
    MPI_Get(all, CASE_RANKS, MPI_DOUBLE, OWNER, 0, CASE_RANKS, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    for (int rank = 0; rank < CASE_RANKS; rank++) {
        CHECK(all[rank] == rank + 0.5 && (!is_owner || cells[rank] == all[rank]));
    }
    MPI_Win_free(&window);
}

/* The message is too large to go without its sender's MPI, whose rank only polls the window. */
static void polling_lets_a_send_progress(void)
{
    struct test_window window = test_window_open(ALLOCATED, MPI_COMM_WORLD, 1);
    MPI_Win_lock_all(0, window.handle);
    if (world_rank == SENDER) {
        MPI_Datatype gaps;
        MPI_Type_vector(LARGE / 2, 1, 2, MPI_INT, &gaps);
        MPI_Type_commit(&gaps);
        MPI_Request request;
        MPI_Isend(case_payload(1, LARGE), 1, gaps, RECEIVER, TAG, MPI_COMM_WORLD, &request);
        while (fetch(&window, 0, MPI_NO_OP, 0) == 0) {
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Type_free(&gaps);
    } else if (world_rank == RECEIVER) {
        MPI_Recv(case_buffer(LARGE), LARGE, MPI_INT, SENDER, TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        CHECK_EQUAL(fetch(&window, 1, MPI_REPLACE, 0), 0);
    }
    MPI_Win_unlock_all(window.handle);
    test_window_close(&window);
}

const struct test_case atomic_cases[] = {
    CASE(each_ticket_is_given_once),
    CASE(accumulating_beside_fetching_loses_nothing),
    CASE(words_of_both_widths),
    CASE(one_member_has_the_memory),
    END_OF_CASES,
};

/* The bare Open MPI 5 hangs in this, so it has no transcript to compare with. */
const struct test_case polling_cases[] = {
    CASE(polling_lets_a_send_progress),
    END_OF_CASES,
};
