/* Buffered, ready, persistent and combined sends, and those that go nowhere. */
#include "tests/programs/cases/case.h"

#include <string.h>

enum {
    ATTACHED_INTS = 4 * LARGE
};

static int *attach_buffer(void)
{
    int *buffer = case_buffer(ATTACHED_INTS);
    MPI_Buffer_attach(buffer, ATTACHED_INTS * sizeof(int));
    return buffer;
}

static void detach_buffer(int *attached)
{
    void *buffer = NULL;
    int size = 0;
    MPI_Buffer_detach((void *)&buffer, &size);
    CHECK(buffer == attached);
    CHECK_EQUAL(size, ATTACHED_INTS * sizeof(int));
    /* It is the program's again, so no message may still depend on it. */
    memset(attached, 0, size);
}

static void buffered_sends(void)
{
    if (world_rank != SENDER) {
        pause_polling();
        meet();
        for (int i = 0; i < 4 && world_rank == RECEIVER; i++) {
            receive(MPI_COMM_WORLD, SENDER, TAG, i, i == 1 ? SMALL : LARGE);
        }
        return;
    }
    int *attached = attach_buffer();
    int *first = case_payload(0, LARGE);
    MPI_Bsend(first, LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
    memset(first, 0, LARGE * sizeof(int));
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Ibsend(case_payload(1, SMALL), SMALL, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Bsend_init(case_payload(2, LARGE), LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD,
                   &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    expect_drained(3);
    pause_polling();
    MPI_Bsend(case_payload(3, LARGE), LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
    meet();
    MPI_Request_free(&requests[1]);
    detach_buffer(attached);
}

static void blocked_in_buffer_detach(void)
{
    if (world_rank == SENDER) {
        int *attached = attach_buffer();
        MPI_Bsend(case_payload(1, LARGE), LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
        expect_drained(1);
        pause_inside("MPI_Buffer_detach");
        detach_buffer(attached);
        return;
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 1, LARGE);
    }
}

/* The receives were posted before the round, and must still count as posted after it. */
static void ready_sends(void)
{
    static const int counts[] = {SMALL, LARGE, SMALL};
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int *values[3];
    for (int i = 0; i < 3; i++) {
        values[i] = world_rank == SENDER ? case_payload(i, counts[i]) : case_buffer(counts[i]);
        if (world_rank == RECEIVER) {
            MPI_Irecv(values[i], counts[i], MPI_INT, SENDER, TAG, MPI_COMM_WORLD, &requests[i]);
        }
    }
    meet();
    pause_polling();
    if (world_rank == SENDER) {
        MPI_Rsend(values[0], counts[0], MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
        MPI_Irsend(values[1], counts[1], MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &requests[0]);
        MPI_Rsend_init(values[2], counts[2], MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &requests[1]);
        MPI_Start(&requests[1]);
    }
    pause_polling();
    if (world_rank == SENDER) {
        MPI_Waitall(2, requests, statuses);
        MPI_Request_free(&requests[1]);
    } else if (world_rank == RECEIVER) {
        MPI_Waitall(3, requests, statuses);
        for (int i = 0; i < 3; i++) {
            CHECK_STATUS(&statuses[i], SENDER, TAG, counts[i]);
            CHECK_PAYLOAD(values[i], i, counts[i]);
        }
    }
}

/* A round finds the requests inactive, then only the send active, then only the receive, then both.
 */
static void persistent_ring(void)
{
    MPI_Comm twin;
    MPI_Datatype block;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Type_contiguous(LARGE, MPI_INT, &block);
    MPI_Type_commit(&block);
    int left = (world_rank + CASE_RANKS - 1) % CASE_RANKS;
    int *out = case_buffer(LARGE);
    int *in = case_buffer(LARGE);
    MPI_Request requests[2];
    MPI_Send_init(out, 1, block, (world_rank + 1) % CASE_RANKS, TAG, twin, &requests[0]);
    MPI_Recv_init(in, 1, block, left, TAG, twin, &requests[1]);
    MPI_Type_free(&block);
    MPI_Comm_free(&twin);

    for (int early = 0; early < 4; early++) {
        memcpy(out, case_payload(early * 10 + world_rank, LARGE), LARGE * sizeof(int));
        for (int i = 0; i < 2; i++) {
            if (early & (1 << i)) {
                MPI_Start(&requests[i]);
            }
        }
        pause_polling();
        for (int i = 0; i < 2; i++) {
            if (!(early & (1 << i))) {
                MPI_Start(&requests[i]);
            }
        }
        MPI_Status statuses[2];
        MPI_Waitall(2, requests, statuses);
        CHECK_STATUS(&statuses[1], left, TAG, LARGE);
        CHECK_PAYLOAD(in, early * 10 + left, LARGE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* None of these is a message, so none may be counted, or the drain would wait for it. */
static void null_process(void)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    int *values = case_buffer(SMALL);
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Message message;
    MPI_Send(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world);
    MPI_Ssend(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world);
    MPI_Irecv(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world, &requests[0]);
    MPI_Recv_init(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world, &requests[1]);
    MPI_Issend(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world, &requests[2]);
    MPI_Send_init(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world, &requests[3]);
    MPI_Start(&requests[1]);
    MPI_Start(&requests[3]);
    MPI_Mprobe(MPI_PROC_NULL, TAG, world, &message, &statuses[0]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    CHECK_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    pause_polling();

    MPI_Waitall(4, requests, statuses);
    MPI_Request_free(&requests[1]);
    MPI_Request_free(&requests[3]);
    MPI_Mrecv(values, SMALL, MPI_INT, &message, &statuses[0]);
    CHECK(message == MPI_MESSAGE_NULL);
    CHECK_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Recv(values, SMALL, MPI_INT, MPI_PROC_NULL, TAG, world, &statuses[0]);
    CHECK_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Sendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, TAG, values, SMALL, MPI_INT, MPI_PROC_NULL, TAG,
                 world, &statuses[0]);
    CHECK_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Probe(MPI_PROC_NULL, TAG, world, &statuses[0]);
    CHECK_STATUS(&statuses[0], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    CHECK_UNTOUCHED(values, SMALL);
    pause_polling();
}

/* The layer copies the data of these two. */
static void copies_from_absolute_addresses(void)
{
    static char attached[SMALL * sizeof(int) + MPI_BSEND_OVERHEAD];
    int peer = reversed(world_rank);
    int *values = case_payload(world_rank, SMALL);
    const int length = SMALL;
    MPI_Aint address;
    MPI_Datatype absolute;
    MPI_Get_address(values, &address);
    MPI_Type_create_hindexed(1, &length, &address, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Buffer_attach(attached, sizeof(attached));

    MPI_Bsend(MPI_BOTTOM, 1, absolute, peer, TAG, MPI_COMM_WORLD);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, absolute, peer, OTHER_TAG, peer, OTHER_TAG, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(values, peer, SMALL);
    receive(MPI_COMM_WORLD, peer, TAG, peer, SMALL);

    void *detached;
    int size;
    MPI_Buffer_detach(&detached, &size);
    MPI_Type_free(&absolute);
}

#if HAVE_MPI_4
/* The sender's call is half done at the round. The receiver's finds its message in the stash. */
static void nonblocking_sendrecv(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int peer = world_rank ^ 1;
    int *in = case_buffer(LARGE);
    int *replaced = case_payload(10 + world_rank, LARGE);
    if (world_rank % 2 == 1) {
        pause_polling();
    }
    MPI_Isendrecv(case_payload(world_rank, LARGE), LARGE, MPI_INT, peer, TAG, in, LARGE, MPI_INT,
                  peer, TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Isendrecv_replace(replaced, LARGE, MPI_INT, peer, OTHER_TAG, peer, OTHER_TAG,
                          MPI_COMM_WORLD, &requests[1]);
    if (world_rank % 2 == 0) {
        expect_drained(2);
        pause_polling();
    }
    MPI_Waitall(2, requests, statuses);
    CHECK_PAYLOAD(in, peer, LARGE);
    CHECK_PAYLOAD(replaced, 10 + peer, LARGE);
}
#endif

#if HAVE_MPI_4_1

static void buffers_of_a_communicator_and_automatic_ones(void)
{
    MPI_Comm own = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &own);
    int room = 2 * LARGE * (int)sizeof(int);
    int *space = case_buffer(2 * LARGE);
    MPI_Comm_attach_buffer(own, space, room);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    if (world_rank == SENDER) {
        MPI_Bsend(case_payload(1, LARGE), LARGE, MPI_INT, RECEIVER, TAG, own);
        MPI_Bsend(case_payload(2, LARGE), LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive(own, SENDER, TAG, 1, LARGE);
        receive(MPI_COMM_WORLD, SENDER, TAG, 2, LARGE);
    }
    MPI_Request flush;
    MPI_Buffer_iflush(&flush);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_flush_buffer(own);
    void *detached = NULL;
    int size = 0;
    MPI_Comm_detach_buffer(own, &detached, &size);
    CHECK(detached == space && size == room);
    MPI_Buffer_detach(&detached, &size);
    CHECK(detached == MPI_BUFFER_AUTOMATIC);
    MPI_Comm_free(&own);
}

#endif

const struct test_case send_cases[] = {
#if HAVE_MPI_4_1
    CASE(buffers_of_a_communicator_and_automatic_ones),
#endif
    CASE(buffered_sends),
    CASE(blocked_in_buffer_detach),
    CASE(ready_sends),
    CASE(persistent_ring),
    CASE(null_process),
    CASE(copies_from_absolute_addresses),
#if HAVE_MPI_4
    CASE(nonblocking_sendrecv),
#endif
    END_OF_CASES,
};
