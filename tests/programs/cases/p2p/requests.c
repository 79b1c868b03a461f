/* Requests that are pending, complete, cancelled or freed when a round comes. */
#include "tests/programs/cases/case.h"

#include "tests/programs/support/completion.h"

struct pending {
    int *values;
    MPI_Request request;
};

static struct pending irecv(int source, int tag, int count)
{
    struct pending pending = {.values = case_buffer(count)};
    MPI_Irecv(pending.values, count, MPI_INT, source, tag, MPI_COMM_WORLD, &pending.request);
    return pending;
}

static bool wait_was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled = 0;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

/* All match every message, so only the order of posting decides. Handles are not in that order. */
static void pending_receives_keep_their_order(void)
{
    enum {
        RECEIVES = 200
    };
    struct pending pending[RECEIVES];
    if (world_rank == RECEIVER) {
        for (int i = 0; i < RECEIVES; i++) {
            pending[i] = irecv(SENDER, OTHER_TAG, 1);
        }
        for (int i = 0; i < RECEIVES; i++) {
            MPI_Request *request = &pending[i * 7 % RECEIVES].request;
            MPI_Cancel(request);
            CHECK(wait_was_cancelled(request));
        }
        for (int i = 0; i < RECEIVES; i++) {
            pending[i] = irecv(i & 1 ? MPI_ANY_SOURCE : SENDER, i & 2 ? MPI_ANY_TAG : TAG, SMALL);
        }
    }
    for (int half = 0; half < 2; half++) {
        pause_polling();
        for (int i = 0; i < RECEIVES / 2 && world_rank == SENDER; i++) {
            post(MPI_COMM_WORLD, RECEIVER, TAG, half * RECEIVES / 2 + i, SMALL);
        }
    }
    for (int i = RECEIVES - 1; i >= 0 && world_rank == RECEIVER; i--) {
        MPI_Wait(&pending[i].request, MPI_STATUS_IGNORE);
        CHECK_PAYLOAD(pending[i].values, i, SMALL);
    }
}

/* Each form gets a receive that the drain completed, one served from the stash, and one still open.
 */
static void every_wait_and_test(void)
{
    enum {
        DRAINED,
        STASHED,
        LATE,
        KINDS
    };
    struct pending pending[COMPLETION_COUNT][KINDS];
    for (int how = 0; how < COMPLETION_COUNT; how++) {
        if (world_rank == SENDER) {
            post(MPI_COMM_WORLD, RECEIVER, how * KINDS + DRAINED, how, SMALL + DRAINED);
            post(MPI_COMM_WORLD, RECEIVER, how * KINDS + STASHED, how, SMALL + STASHED);
        } else if (world_rank == RECEIVER) {
            pending[how][DRAINED] = irecv(MPI_ANY_SOURCE, how * KINDS + DRAINED, 2 * SMALL);
            pending[how][LATE] = irecv(SENDER, how * KINDS + LATE, 2 * SMALL);
        }
    }
    pause_polling();
    for (int how = 0; how < COMPLETION_COUNT; how++) {
        meet();
        if (world_rank == SENDER) {
            post(MPI_COMM_WORLD, RECEIVER, how * KINDS + LATE, how, SMALL + LATE);
        } else if (world_rank == RECEIVER) {
            pending[how][STASHED] = irecv(SENDER, how * KINDS + STASHED, 2 * SMALL);
            MPI_Request requests[KINDS];
            MPI_Status statuses[KINDS] = {{0}};
            for (int kind = 0; kind < KINDS; kind++) {
                requests[kind] = pending[how][kind].request;
            }
            complete_requests(how, KINDS, requests, statuses);
            for (int kind = 0; kind < KINDS; kind++) {
                CHECK(requests[kind] == MPI_REQUEST_NULL);
                record_status(completion_name(how), &statuses[kind], MPI_INT);
                CHECK_STATUS(&statuses[kind], SENDER, how * KINDS + kind, SMALL + kind);
                CHECK_PAYLOAD(pending[how][kind].values, how, SMALL + kind);
            }
        }
    }
}

static void testall_takes_all_or_none(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
    } else if (world_rank == RECEIVER) {
        requests[0] = irecv(SENDER, TAG, SMALL).request;
        requests[1] = irecv(SENDER, OTHER_TAG, SMALL).request;
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        const MPI_Request before[2] = {requests[0], requests[1]};
        int done = 1;
        MPI_Testall(2, requests, &done, statuses);
        CHECK(!done && requests[0] == before[0] && requests[1] == before[1]);
    }
    meet();
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, OTHER_TAG, 2, 1);
    } else if (world_rank == RECEIVER) {
        MPI_Waitall(2, requests, statuses);
        CHECK_STATUS(&statuses[0], SENDER, TAG, SMALL);
        CHECK_STATUS(&statuses[1], SENDER, OTHER_TAG, 1);
    }
}

static void null_and_inactive_requests(void)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Recv_init(case_buffer(1), 1, MPI_INT, SENDER, TAG, MPI_COMM_WORLD, &requests[1]);
    pause_polling();
    MPI_Status statuses[2];
    int index = 0;
    int done = 0;
    for (int i = 0; i < 2; i++) {
        MPI_Wait(&requests[i], &statuses[i]);
        CHECK_STATUS(&statuses[i], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
        MPI_Request_get_status(requests[i], &done, &statuses[i]);
        CHECK(done);
    }
    statuses[0].MPI_TAG = statuses[1].MPI_TAG = TAG;
    MPI_Waitall(2, requests, statuses);
    CHECK_STATUS(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    CHECK_STATUS(&statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    MPI_Waitany(2, requests, &index, &statuses[0]);
    CHECK_EQUAL(index, MPI_UNDEFINED);
    MPI_Testany(2, requests, &index, &done, &statuses[0]);
    CHECK(done && index == MPI_UNDEFINED);
    MPI_Waitsome(2, requests, &done, &index, statuses);
    CHECK_EQUAL(done, MPI_UNDEFINED);
    MPI_Testall(0, NULL, &done, statuses);
    CHECK(done);
    CHECK(requests[1] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[1]);
}

/* One is cancelled before the round and one after. Neither may take the message that follows. */
static void cancelled_receives(void)
{
    struct pending before = {0};
    struct pending after = {0};
    if (world_rank == RECEIVER) {
        before = irecv(SENDER, TAG, SMALL);
        after = irecv(MPI_ANY_SOURCE, TAG, SMALL);
        MPI_Cancel(&before.request);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        MPI_Cancel(&after.request);
        CHECK(wait_was_cancelled(&before.request));
        CHECK(wait_was_cancelled(&after.request));
    }
    meet();
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
        expect_drained(1);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 1, SMALL);
        CHECK_UNTOUCHED(before.values, SMALL);
        CHECK_UNTOUCHED(after.values, SMALL);
    }
}

static void cancelled_too_late(void)
{
    struct pending pending[2] = {0};
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 0, SMALL);
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
    } else if (world_rank == RECEIVER) {
        pending[0] = irecv(SENDER, TAG, SMALL);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        MPI_Probe(SENDER, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        pending[1] = irecv(SENDER, TAG, SMALL);
        for (int i = 0; i < 2; i++) {
            MPI_Cancel(&pending[i].request);
            CHECK(!wait_was_cancelled(&pending[i].request));
            CHECK_PAYLOAD(pending[i].values, i, SMALL);
        }
    }
    pause_polling();
}

static void cancelled_persistent_receive_starts_again(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int *values = case_buffer(SMALL);
    if (world_rank == RECEIVER) {
        MPI_Recv_init(values, SMALL, MPI_INT, SENDER, TAG, MPI_COMM_WORLD, &request);
        MPI_Start(&request);
        MPI_Cancel(&request);
        CHECK(wait_was_cancelled(&request));
    }
    meet();
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
        expect_drained(1);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        MPI_Start(&request);
        CHECK(!wait_was_cancelled(&request));
        CHECK_PAYLOAD(values, 1, SMALL);
        MPI_Request_free(&request);
    }
}

/* Whichever way it goes, the sender's status and the receiver must agree. */
static void cancelled_send(void)
{
    int cancelled = 0;
    if (world_rank == SENDER) {
        MPI_Request request;
        MPI_Isend(case_payload(1, SMALL), SMALL, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &request);
        MPI_Cancel(&request);
        cancelled = wait_was_cancelled(&request);
        record("cancelled: %d", cancelled);
    }
    pause_polling();
    MPI_Bcast(&cancelled, 1, MPI_INT, SENDER, MPI_COMM_WORLD);
    if (world_rank == RECEIVER && !cancelled) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 1, SMALL);
    }
}

static void freed_active_sends(void)
{
    if (world_rank == SENDER) {
        MPI_Request request;
        MPI_Isend(case_payload(1, LARGE), LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Issend(case_payload(2, SMALL), SMALL, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Send_init(case_payload(3, LARGE), LARGE, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD,
                      &request);
        MPI_Start(&request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        expect_drained(3);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 1, LARGE);
        receive(MPI_COMM_WORLD, SENDER, TAG, 2, SMALL);
        receive(MPI_COMM_WORLD, SENDER, TAG, 3, LARGE);
    }
}

/* Nobody will wait for these, yet their messages must be counted: one before a round, one after. */
static void freed_active_receives(void)
{
    struct pending pending[2] = {0};
    for (int i = 0; i < 2 && world_rank == RECEIVER; i++) {
        pending[i] = irecv(SENDER, TAG, SMALL);
        MPI_Request_free(&pending[i].request);
    }
    for (int i = 0; i < 2; i++) {
        if (world_rank == SENDER) {
            post(MPI_COMM_WORLD, RECEIVER, TAG, i, SMALL);
        }
        pause_polling();
    }
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 2, SMALL);
    } else if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 2, SMALL);
        CHECK_PAYLOAD(pending[0].values, 0, SMALL);
        CHECK_PAYLOAD(pending[1].values, 1, SMALL);
    }
}

/* The message must be counted once, though the program sees its completion twice. */
static void status_read_before_the_round(void)
{
    struct pending pending = {0};
    MPI_Status status;
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
    } else if (world_rank == RECEIVER) {
        pending = irecv(SENDER, TAG, SMALL);
        for (int done = 0; !done;) {
            MPI_Request_get_status(pending.request, &done, &status);
        }
    }
    pause_polling();
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 2, SMALL);
        expect_drained(1);
    } else if (world_rank == RECEIVER) {
        MPI_Request request = MPI_Request_f2c(MPI_Request_c2f(pending.request));
        MPI_Wait(&request, &status);
        CHECK_STATUS(&status, SENDER, TAG, SMALL);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive(MPI_COMM_WORLD, SENDER, TAG, 2, SMALL);
    }
}

static void finished_sends_starve_no_receive(void)
{
    int news = 0;
    MPI_Request requests[2];
    MPI_Irecv(&news, 1, MPI_INT, world_rank, OTHER_TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Send(&world_rank, 1, MPI_INT, world_rank, OTHER_TAG, MPI_COMM_WORLD);
    MPI_Isend(NULL, 0, MPI_INT, reversed(world_rank), TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Recv(NULL, 0, MPI_INT, reversed(world_rank), TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int index = -1;
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    /* Later MPICHs prefer the send. */
    CHECK(index == 0 || (HAVE_MPI_4_1 && !ON_OPEN_MPI));
    pause_polling();
    MPI_Wait(&requests[1 - index], MPI_STATUS_IGNORE);
}

#if HAVE_MPI_4_1

static void statuses_of_several_without_completing_them(void)
{
    int next = (world_rank + 1) % CASE_RANKS;
    int previous = (world_rank + CASE_RANKS - 1) % CASE_RANKS;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(case_buffer(SMALL), SMALL, MPI_INT, previous, OTHER_TAG, MPI_COMM_WORLD,
              &requests[0]);
    MPI_Irecv(case_buffer(SMALL), SMALL, MPI_INT, previous, TAG, MPI_COMM_WORLD, &requests[1]);
    post(MPI_COMM_WORLD, next, TAG, 1, SMALL);
    pause_polling();
    int index = 0;
    for (int is_done = 0; !is_done;) {
        MPI_Request_get_status_any(2, requests, &index, &is_done, &statuses[0]);
    }
    int source = 0;
    MPI_Status_get_source(&statuses[0], &source);
    CHECK(index == 1 && source == previous);
    int count = 0;
    int indices[2];
    int are_done = 0;
    MPI_Request_get_status_some(2, requests, &count, indices, statuses);
    MPI_Request_get_status_all(2, requests, &are_done, statuses);
    CHECK(count == 1 && indices[0] == 1 && !are_done);
    meet();
    post(MPI_COMM_WORLD, next, OTHER_TAG, 2, SMALL);
    pause_polling();
    while (!are_done) {
        MPI_Request_get_status_all(2, requests, &are_done, statuses);
    }
    CHECK_STATUS(&statuses[0], previous, OTHER_TAG, SMALL);
    CHECK(requests[0] != MPI_REQUEST_NULL);
    MPI_Waitall(2, requests, statuses);
}

#endif

const struct test_case request_cases[] = {
#if HAVE_MPI_4_1
    CASE(statuses_of_several_without_completing_them),
#endif
    CASE(pending_receives_keep_their_order),
    CASE(every_wait_and_test),
    CASE(testall_takes_all_or_none),
    CASE(null_and_inactive_requests),
    CASE(cancelled_receives),
    CASE(cancelled_too_late),
    CASE(cancelled_persistent_receive_starts_again),
    CASE(cancelled_send),
    CASE(freed_active_sends),
    CASE(freed_active_receives),
    CASE(status_read_before_the_round),
    CASE(finished_sends_starve_no_receive),
    END_OF_CASES,
};
