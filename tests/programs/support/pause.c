/*
 * The program's side of pause points. These names appear in TEST_DIRECTORY:
 *
 *   at.N.RANK   from a rank at pause point N: a symbolic link, whose text describes the situation
 *   go.N        from the driver: go on
 *   spoil       from the driver, before the launch: see spoil_rounds()
 *   relent.N    from the driver: stop spoiling
 *   stop        from the driver: see driver_says_stop()
 *
 * A link is made whole in one step and without a descriptor, so a snapshot never finds one open.
 */
#include "tests/programs/support/pause.h"

#include "tests/programs/support/check.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    POLL_INTERVAL_US = 500,
    UNUSED_TAG = 32767,
};

struct expectation {
    int drained;
    const char *outcome;
    const char *culprit;
};

static const struct expectation success = {.outcome = "ok", .culprit = ""};
static struct expectation expected = {.outcome = "ok", .culprit = ""};
static int pause_number;

static struct {
    MPI_Op op;
    MPI_Request request;
    int value;
} reduction;

static const char *test_directory(void)
{
    return getenv("TEST_DIRECTORY");
}

void test_path(char *path, size_t size, const char *name)
{
    const char *directory = test_directory();
    snprintf(path, size, "%s/%s", directory != NULL ? directory : ".", name);
}

static bool driver_made(const char *name)
{
    char path[PATH_MAX];
    test_path(path, sizeof(path), name);
    return test_directory() != NULL && access(path, F_OK) == 0;
}

bool driver_says_stop(void)
{
    return driver_made("stop");
}

void tell_driver(const char *name)
{
    char path[PATH_MAX];
    test_path(path, sizeof(path), name);
    CHECK(test_directory() == NULL || symlink(test_subject(), path) == 0);
}

void expect_drained(int messages)
{
    expected.drained = messages;
}

void expect_refusal(const char *function)
{
    expected.outcome = "refused";
    expected.culprit = function;
}

void expect_timeout(const char *function)
{
    expected.outcome = "timeout";
    expected.culprit = function;
}

static void announce(const char *place)
{
    pause_number++;
    if (test_directory() != NULL) {
        char name[64];
        char path[PATH_MAX];
        char text[512];
        snprintf(name, sizeof(name), "at.%d.%d", pause_number, world_rank);
        test_path(path, sizeof(path), name);
        snprintf(text, sizeof(text), "%s,%s,%d,%s,%s", test_subject(), place, expected.drained,
                 expected.outcome, expected.culprit);
        /* A rank that was restarted from an earlier snapshot comes by a second time. */
        unlink(path);
        CHECK(symlink(text, path) == 0);
    }
    expected = success;
}

static void wait_for_driver(const char *word, bool polling)
{
    char name[64];
    snprintf(name, sizeof(name), "%s.%d", word, pause_number);
    while (test_directory() != NULL && !driver_made(name)) {
        if (polling) {
            int found = 0;
            MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            CHECK(!found);
        }
        usleep(POLL_INTERVAL_US);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's
static void keep_result(void *input, void *in_out, int *length, MPI_Datatype *datatype)
{
    (void)input;
    (void)in_out;
    (void)length;
    (void)datatype;
}

/* The agent does not drain beside a thread that computes, if that might call our function. */
void go_out_of_reach(void)
{
    MPI_Op_create(keep_result, true, &reduction.op);
    MPI_Iallreduce(MPI_IN_PLACE, &reduction.value, 1, MPI_INT, reduction.op, MPI_COMM_SELF,
                   &reduction.request);
}

void come_within_reach(void)
{
    MPI_Wait(&reduction.request, MPI_STATUS_IGNORE);
    MPI_Op_free(&reduction.op);
}

/* A round then fails as late as it can: in the drain, when the others have filled their stashes. */
static void spoil_rounds(void)
{
    go_out_of_reach();
    announce("spoiling");
    wait_for_driver("relent", false);
    come_within_reach();
}

void pause_polling(void)
{
    if (world_rank == world_size - 1 && driver_made("spoil")) {
        spoil_rounds();
    } else {
        announce("polling");
    }
    wait_for_driver("go", true);
}

void pause_outside(void)
{
    announce("outside");
    wait_for_driver("go", false);
}

void pause_inside(const char *function)
{
    announce(function);
}
