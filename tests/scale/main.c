/* Measures what one round of a very large job costs its coordinator, and prints that as JSON. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/scale/coordinator.h"
#include "tests/scale/job.h"

enum {
    REPLAYS = 5
};

static struct job_shape read_arguments(int count, char **words)
{
    static const struct option options[] = {
        {"ranks", required_argument, NULL, 'r'},
        {"communicators", required_argument, NULL, 'c'},
        {"dense", no_argument, NULL, 'd'},
        {"pmix", no_argument, NULL, 'p'},
        {"link", no_argument, NULL, 'l'},
        {"save", no_argument, NULL, 's'},
        {0},
    };
    struct job_shape shape = {.ranks = 1 << 20};
    for (int option; (option = getopt_long(count, words, "", options, NULL)) != -1;) {
        shape.ranks = option == 'r' ? (uint32_t)strtoul(optarg, NULL, 10) : shape.ranks;
        shape.communicators =
            option == 'c' ? (uint32_t)strtoul(optarg, NULL, 10) : shape.communicators;
        shape.is_dense |= option == 'd';
        shape.has_pmix |= option == 'p';
        shape.saves |= option == 's';
        if (option == '?') {
            errx(2,
                 "usage: scale [--ranks=N] [--communicators=N] [--dense] [--pmix|--link] [--save]");
        }
    }
    if (shape.ranks < 2 * RANKS_PER_NODE || shape.ranks % RANKS_PER_NODE != 0) {
        errx(2, "--ranks takes a multiple of %d, for at least two nodes", RANKS_PER_NODE);
    }
    return shape;
}

static void record(const struct job_shape *shape, FILE *tape)
{
    job_run(shape, tape);
    fflush(tape);
}

static void replay(const struct job_shape *shape, FILE *tape)
{
    struct cost cost = coordinator_replay(tape, job_peer_count(shape));
    printf("{\"join_s\": %.4f, \"round_s\": %.4f, \"peak_bytes\": %" PRIu64
           ", \"link_messages\": %" PRIu64 ", \"link_bytes\": %" PRIu64
           ", \"largest_frame\": %" PRIu64 "}\n",
           cost.join_seconds, cost.round_seconds, cost.peak_bytes, cost.link_messages,
           cost.link_bytes, cost.largest_frame);
    fflush(stdout);
}

/* Each starts with no memory in use, and leaves the freeing of millions of blocks to its exit. */
static void run_apart(void (*task)(const struct job_shape *, FILE *), const struct job_shape *shape,
                      FILE *tape)
{
    pid_t child = fork();
    if (child == 0) {
        task(shape, tape);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
        errx(EXIT_FAILURE, "the run has failed");
    }
}

int main(int count, char **words)
{
    struct job_shape shape = read_arguments(count, words);
    FILE *tape = tmpfile();
    if (!tape || sodium_init() < 0) {
        err(EXIT_FAILURE, "cannot start");
    }
    run_apart(record, &shape, tape);
    for (int i = 0; i < REPLAYS; i++) {
        run_apart(replay, &shape, tape);
    }
    fclose(tape);
    return EXIT_SUCCESS;
}
