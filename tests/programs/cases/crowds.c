/* So many of one thing that a table, a batch or an MPI's own supply could run out. */
#include "tests/programs/cases/case.h"

/* MPICH has room for about 2,000 at once, so freeing must really free. */
static void communicators_freed_all_at_once(void)
{
    enum {
        COUNT = ON_OPEN_MPI ? 100 : 1200
    };
    static MPI_Comm comms[COUNT];
    for (int generation = 0; generation < 2; generation++) {
        for (int i = 0; i < COUNT; i++) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        }
        for (int i = 0; i < COUNT; i++) {
            MPI_Comm_free(&comms[world_rank % 2 ? i : COUNT - 1 - i]);
        }
    }
    for (int i = 0; i < 3 * COUNT; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comms[0]);
        MPI_Comm_free(&comms[0]);
    }
    pause_polling();
}

static void synchronous_sends_with_one_envelope(void)
{
    enum {
        COUNT = 3000,
        KEPT = COUNT / 2,
    };
    static MPI_Request requests[COUNT];
    const int *values = case_payload(0, COUNT);
    for (int i = 0; i < COUNT && world_rank == SENDER; i++) {
        MPI_Issend(&values[i], 1, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &requests[i]);
        expect_drained(i + 1);
    }
    pause_polling();
    for (int i = 0; i < COUNT; i++) {
        if (i == KEPT) {
            CHECK(world_rank != SENDER || !completes_soon(&requests[KEPT]));
            pause_polling();
        }
        int value = UNTOUCHED;
        if (world_rank == RECEIVER) {
            MPI_Recv(&value, 1, MPI_INT, SENDER, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(value, values[i]);
        } else if (world_rank == SENDER) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        }
        if (i == KEPT - 1) {
            meet();
        }
    }
}

/* Every other one has its message by the time of the round. */
static void pending_receives(void)
{
    enum {
        COUNT = 1000
    };
    static MPI_Request requests[COUNT];
    static MPI_Status statuses[COUNT];
    int *values = case_buffer(COUNT);
    for (int i = 0; i < COUNT && world_rank == RECEIVER; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, i % 2, MPI_COMM_WORLD, &requests[i]);
    }
    for (int tag = 0; tag < 2; tag++) {
        for (int i = tag; i < COUNT && world_rank == SENDER; i += 2) {
            post(MPI_COMM_WORLD, RECEIVER, tag, i, 1);
        }
        pause_polling();
    }
    if (world_rank == RECEIVER) {
        MPI_Waitall(COUNT, requests, statuses);
        CHECK_PAYLOAD(values, 0, COUNT);
    }
}

/* The buffer holds one message, and each is answered before the next is sent. */
static void buffered_sends_through_a_tight_buffer(void)
{
    int size = LARGE * sizeof(int) + MPI_BSEND_OVERHEAD;
    void *buffer = test_allocate(size, 1);
    const int *values = case_payload(1, LARGE);
    MPI_Buffer_attach(buffer, size);
    for (int i = 0; i < 20; i++) {
        if (world_rank == SENDER) {
            MPI_Bsend(values, LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
        }
        if (i == 10) {
            pause_polling();
        }
        if (world_rank == RECEIVER) {
            receive(MPI_COMM_WORLD, SENDER, TAG, 1, LARGE);
        }
        meet();
        CHECK(!arrives_soon(MPI_COMM_WORLD, MPI_ANY_SOURCE, OTHER_TAG));
    }
    MPI_Buffer_detach((void *)&buffer, &size);
    free(buffer);
}

const struct test_case crowd_cases[] = {
    CASE(communicators_freed_all_at_once),
    CASE(synchronous_sends_with_one_envelope),
    CASE(pending_receives),
    CASE(buffered_sends_through_a_tight_buffer),
    END_OF_CASES,
};
