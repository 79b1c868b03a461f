/*
 * Runs named cases on four ranks, many in one launch, and leaves a transcript for each rank.
 *
 *     mpirun -n 4 cases [--multiple] GROUP_OR_CASE...
 *
 * --multiple asks for MPI_THREAD_MULTIPLE, which the groups "threads" and "abandoned_threads" need.
 */
#include "tests/programs/cases/case.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    const struct test_case *cases;
} groups[] = {
    {"stash", stash_cases},
    {"delivery", delivery_cases},
    {"synchronous", synchronous_cases},
    {"sends", send_cases},
    {"requests", request_cases},
    {"blocked", blocked_cases},
    {"partitioned", partitioned_cases},
    {"collectives", collective_cases},
    {"stragglers", straggler_cases},
    {"computing", computing_cases},
    {"abandoned", abandoned_cases},
    {"abandoned_threads", abandoned_thread_cases},
    {"communicators", communicator_cases},
    {"objects", object_cases},
    {"callbacks", callback_cases},
    {"errors", error_cases},
    {"large_counts", large_count_cases},
    {"files", file_cases},
    {"windows", window_cases},
    {"epochs", epoch_cases},
    {"window_waits", window_wait_cases},
    {"atomics", atomic_cases},
    {"polling", polling_cases},
    {"refusals", refusal_cases},
    {"processes", process_cases},
    {"crowds", crowd_cases},
    {"cut_off", cut_off_cases},
    {"threads", thread_cases},
};

static void run_case(const struct test_case *test)
{
    test_set_subject(test->name);
    test->run();
    case_end();
    CHECK(!arrives_soon(MPI_COMM_WORLD, MPI_ANY_SOURCE, MPI_ANY_TAG));
    record("passed");
    meet();
}

/* The driver names those that the MPI at hand fails by itself, each between commas. */
static bool is_left_out(const char *name)
{
    const char *list = getenv("TEST_LEFT_OUT");
    char entry[128];
    snprintf(entry, sizeof entry, ",%s,", name);
    return list && strstr(list, entry);
}

static void run_named(const char *name)
{
    bool known = false;
    for (size_t i = 0; i < sizeof(groups) / sizeof(groups[0]); i++) {
        bool whole_group = strcmp(name, groups[i].name) == 0;
        known |= whole_group;
        for (const struct test_case *test = groups[i].cases; test->name != NULL; test++) {
            if (whole_group || strcmp(name, test->name) == 0) {
                known = true;
                if (!is_left_out(groups[i].name) && !is_left_out(test->name)) {
                    run_case(test);
                }
            }
        }
    }
    if (!known) {
        CHECK_FAIL("there is no group or case \"%s\"", name);
    }
}

int main(int argc, char **argv)
{
    bool multiple = argc > 1 && strcmp(argv[1], "--multiple") == 0;
    int first = multiple ? 2 : 1;
    test_init(&argc, &argv, multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    CHECK_EQUAL(world_size, CASE_RANKS);
    CHECK(argc > first);
    for (int i = first; i < argc; i++) {
        run_named(argv[i]);
    }
    MPI_Finalize();
    transcript_write();
    return 0;
}
