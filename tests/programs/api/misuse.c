/*
 * Calls the API wrongly in every way, and checks the error and that no memory has changed.
 *
 * Its first run saves a snapshot and is stopped. The second meets that snapshot.
 */
#include <ckptclient.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "tests/programs/support/check.h"

enum {
    SAVED = 0x5a,
    FRESH = 0x11,
    TAG = 7
};

static struct {
    unsigned char before[64];
    unsigned char first[5000];
    unsigned char second[100];
    unsigned char after[64];
} memory;

static void check_all(const unsigned char *bytes, size_t size, int expected)
{
    for (size_t i = 0; i < size; i++) {
        CHECK_EQUAL(bytes[i], expected);
    }
}

#define CHECK_ERROR(call, code, words)           \
    do {                                         \
        CHECK_EQUAL(call, code);                 \
        CHECK(strstr(ckpt_last_error(), words)); \
    } while (0)

static void misuse_before_init(void)
{
    size_t size = 0;
    CHECK_ERROR(ckpt_restore(), CKPT_E_ORDER, "MPI_Init");
    CHECK_ERROR(ckpt_safepoint(), CKPT_E_ORDER, "MPI_Init");
    CHECK_ERROR(ckpt_saved_size("first", &size), CKPT_E_ORDER, "MPI_Init");
    CHECK_ERROR(ckpt_request(0), CKPT_E_ORDER, "MPI_Init");
}

static void misuse_arguments(void)
{
    char long_name[CKPT_MAX_NAME + 2] = "";
    memset(long_name, 'n', CKPT_MAX_NAME + 1);
    struct ckpt_outcome outcome = {0};
    CHECK_ERROR(ckpt_protect(NULL, &memory, 1), CKPT_E_NULL, "name");
    CHECK_ERROR(ckpt_protect("x", NULL, 1), CKPT_E_NULL, "\"x\"");
    CHECK_ERROR(ckpt_protect("", &memory, 1), CKPT_E_NAME, "255");
    CHECK_ERROR(ckpt_protect(long_name, &memory, 1), CKPT_E_NAME, "255");
    CHECK_ERROR(ckpt_protect("x", &memory, (size_t)-8), CKPT_E_ARGUMENT, "negative");
    CHECK_ERROR(ckpt_unprotect("never"), CKPT_E_NAME, "\"never\"");
    CHECK_ERROR(ckpt_saved_size("first", NULL), CKPT_E_NULL, "size");
    CHECK_ERROR(ckpt_request(99), CKPT_E_ARGUMENT, "flags");
    CHECK_ERROR(ckpt_test(NULL), CKPT_E_NULL, "outcome");
    CHECK_ERROR(ckpt_test(&outcome), CKPT_E_ORDER, "no round");
    CHECK_ERROR(ckpt_set_callback(99, NULL, NULL), CKPT_E_ARGUMENT, "99");
    CHECK_ERROR(ckpt_abort(&world_size, 1, 1), CKPT_E_ARGUMENT, "no rank");
    CHECK_ERROR(ckpt_abort(NULL, 1, 1), CKPT_E_NULL, "ranks");
    CHECK_ERROR(ckpt_abort(NULL, 0, 0), CKPT_E_ARGUMENT, "exit status");
    CHECK_ERROR(ckpt_count_send(0), CKPT_E_ORDER, "ckpt_transport_open");
}

/* Passes safepoints until rank 0's request has ended. Returns how many of them gave `counted`. */
static int run_round(unsigned flags, int counted, struct ckpt_outcome *outcome)
{
    int count = 0;
    int has_ended = 0;
    if (world_rank == 0) {
        CHECK_EQUAL(ckpt_request(flags), 0);
    }
    while (!has_ended) {
        count += ckpt_safepoint() == counted;
        has_ended = world_rank == 0 && ckpt_test(outcome) == 1;
        MPI_Allreduce(MPI_IN_PLACE, &has_ended, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    return count;
}

static void check_refusal(const struct ckpt_outcome *outcome, const char *words)
{
    if (world_rank == 0) {
        CHECK_EQUAL(outcome->result, CKPT_RESULT_REFUSED);
        CHECK(strstr(outcome->error, words));
    }
}

static void round_before_restore(void)
{
    struct ckpt_outcome outcome = {0};
    CHECK_ERROR(ckpt_safepoint(), CKPT_E_ORDER, "after ckpt_restore");
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0) {
        CHECK_EQUAL(ckpt_request(0), 0);
        CHECK_EQUAL(ckpt_wait(&outcome), 1);
    }
    check_refusal(&outcome, "ckpt_restore");
    MPI_Barrier(MPI_COMM_WORLD);
}

static void round_with_live_request(void)
{
    struct ckpt_outcome outcome = {0};
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == 1) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, TAG, MPI_COMM_WORLD, &request);
    }
    int errors = run_round(0, CKPT_E_LIVE_REQUEST, &outcome);
    CHECK((errors > 0) == (world_rank == 1));
    check_refusal(&outcome, "live MPI request");
    if (world_rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 1, TAG, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void round_with_late_communicator(void)
{
    struct ckpt_outcome outcome = {0};
    MPI_Comm late;
    MPI_Comm_dup(MPI_COMM_WORLD, &late);
    if (world_rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 1, TAG, late);
    }
    run_round(0, 1, &outcome);
    check_refusal(&outcome, "made after ckpt_restore");
    if (world_rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, TAG, late, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&late);
}

static void first_run(void)
{
    struct ckpt_outcome outcome = {0};
    size_t size = 0;
    MPI_Comm early;
    MPI_Comm_dup(MPI_COMM_WORLD, &early);
    CHECK_EQUAL(ckpt_protect("first", memory.first, sizeof memory.first), 0);
    CHECK_EQUAL(ckpt_protect("second", memory.after, 1), 0);
    CHECK_EQUAL(ckpt_protect("empty", NULL, 0), 0);
    round_before_restore();
    CHECK_EQUAL(ckpt_restore(), 0);
    CHECK_ERROR(ckpt_restore(), CKPT_E_ORDER, "already");
    CHECK_ERROR(ckpt_saved_size("first", &size), CKPT_E_ORDER, "before ckpt_restore");
    round_with_live_request();
    round_with_late_communicator();

    CHECK_EQUAL(run_round(CKPT_QUIESCE_ONLY, 1, &outcome), 1);
    CHECK(world_rank != 0 || (outcome.result == CKPT_RESULT_OK && outcome.snapshot == 0));

    /* The second has moved, and the first ends in a page of zeros, which is not stored. */
    CHECK_EQUAL(ckpt_protect("second", memory.second, sizeof memory.second), 0);
    memset(memory.first, SAVED, 4096);
    memset(memory.first + 4096, 0, sizeof memory.first - 4096);
    memset(memory.second, SAVED, sizeof memory.second);
    if (world_rank == 0) {
        MPI_Send(&world_size, 1, MPI_INT, 1, TAG, early);
    }
    run_round(CKPT_THEN_STOP, 1, &outcome);
    CHECK_FAIL("the job was not stopped: %s", outcome.error);
}

/* Rank 1 alone is wrong, and all must hear of it. */
static void check_restore_fails(int code, const char *words)
{
    CHECK_ERROR(ckpt_restore(), code, words);
    CHECK(strstr(ckpt_last_error(), "rank 1"));
    check_all((const unsigned char *)&memory, sizeof memory, FRESH);
}

static void second_run(void)
{
    size_t size = 0;
    bool errs = world_rank == 1;
    CHECK_ERROR(ckpt_saved_size("third", &size), CKPT_E_MISSING, "\"third\"");
    ckpt_protect("empty", NULL, 0);
    ckpt_protect("first", memory.first, sizeof memory.first);
    ckpt_protect("second", memory.second, sizeof memory.second - errs);
    check_restore_fails(CKPT_E_SIZE, "\"second\" has 99 bytes, and had 100");
    if (errs) {
        ckpt_unprotect("second");
    }
    check_restore_fails(CKPT_E_UNCLAIMED, "\"second\"");
    ckpt_protect("second", memory.second, sizeof memory.second);
    ckpt_protect(errs ? "third" : "empty", memory.after, errs);
    check_restore_fails(CKPT_E_MISSING, "\"third\"");
    ckpt_unprotect("third");
    check_restore_fails(CKPT_E_COMMUNICATOR, "communicator");

    MPI_Comm early;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &early);
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &request);
    if (!errs) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    check_restore_fails(CKPT_E_LIVE_REQUEST, "live MPI request");
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    CHECK_EQUAL(ckpt_restore(), 1);
    check_all(memory.before, sizeof memory.before, FRESH);
    check_all(memory.first, 4096, SAVED);
    check_all(memory.first + 4096, sizeof memory.first - 4096, 0);
    check_all(memory.second, sizeof memory.second, SAVED);
    check_all(memory.after, sizeof memory.after, FRESH);
    if (world_rank == 1) {
        int value = 0;
        int count = 0;
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, early, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK(value == world_size && count == 1 && status.MPI_SOURCE == 0 && status.MPI_TAG == TAG);
        puts("restored");
    }
}

int main(int argc, char **argv)
{
    memset(&memory, FRESH, sizeof memory);
    misuse_before_init();
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    misuse_arguments();
    size_t size = 0;
    if (ckpt_saved_size("first", &size) == 0) {
        first_run();
    } else {
        CHECK_EQUAL(size, sizeof memory.first);
        second_run();
    }
    MPI_Finalize();
    CHECK_ERROR(ckpt_safepoint(), CKPT_E_ORDER, "MPI_Finalize");
    return 0;
}
