/*
 * Runs the real daemon core against seeded random MPI programs, triggers and faults.
 *
 *   simulate COUNT [FIRST]   that many seeds
 *   simulate --trace SEED    one seed, with its story
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/values/duration.h"
#include "daemon/core/base/bounds.h"
#include "tests/sim/faults.h"
#include "tests/sim/fence.h"
#include "tests/sim/oracle.h"
#include "tests/sim/tools.h"

enum {
    /* From this many on, every step must have met every fault. */
    SEEDS_FOR_FULL_COVERAGE = 20000,
    SEEDS_FOR_ABANDONING = 1000,
    MOST_CALLS = 200 * 1000 * 1000,
};

#define LONGEST_WAIT_NS (3600 * NS_PER_S)

static void choose_world(void)
{
    world.has_faults = one_in(3);
    world.ends_early = one_in(10);
    world.has_pmix = !one_in(3);
    world.saves = !one_in(3);
    /* Outages last seconds, which a program of microseconds would take too long to sit out. */
    world.work_ns = random_span(world.has_faults ? 8 * NS_PER_MS : 100 * NS_PER_US, 16 * NS_PER_MS);
    world.jitter_ns = random_span(128 * NS_PER_US, 16 * NS_PER_MS);
    /* No simulated rank computes for seconds, so some worlds count less than that as long. */
    world.patience_ns = one_in(3) ? random_span(world.work_ns, 16 * world.work_ns) : 3 * NS_PER_S;
    program_generate();

    world.nodes = 1 + random_below(world.ranks < MOST_NODES ? world.ranks : MOST_NODES);
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        world.node_of[rank] = rank < world.nodes ? rank : random_below(world.nodes);
    }
    trace("%s: %u ranks on %u nodes, %u communicators, work of %s", program.shape, world.ranks,
          world.nodes, program.communicator_count, duration_format(world.work_ns).text);
}

static void run_until(bool (*is_done)(void), const char *what)
{
    uint64_t deadline_ns = world.now_ns + LONGEST_WAIT_NS;
    while (!is_done()) {
        EXPECT(world_advance() && world.now_ns < deadline_ns && world.calls < MOST_CALLS,
               "waited in vain for %s", what);
    }
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void run_to(uint64_t time_ns)
{
    bool is_time = false;
    schedule(time_ns, set_flag, &is_time, NULL);
    while (!is_time) {
        world_advance();
    }
}

static void signal_every_rank(void *unused)
{
    (void)unused;
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        agent_ask_for_round(&agents[rank]);
    }
}

static void finish_program(void *unused)
{
    (void)unused;
    threads_finish_soon();
}

static void run_storm(void)
{
    uint64_t span_ns = 64 * world.work_ns;
    for (unsigned i = 1 + random_below(5); i > 0; i--) {
        tools_start_any(random_span(span_ns / 64, span_ns));
    }
    if (one_in(6)) {
        schedule(world.now_ns + random_span(span_ns / 64, span_ns), signal_every_rank, NULL, NULL);
    }
    if (world.ends_early) {
        schedule(world.now_ns + random_span(span_ns / 64, span_ns), finish_program, NULL, NULL);
    }
    run_to(world.now_ns + span_ns + 8 * world.jitter_ns);
    run_until(tools_are_done, "the answer to a request");
}

static bool no_rank_is_held(void)
{
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        if (threads[rank].in_round && !agents[rank].is_gone) {
            return false;
        }
    }
    return true;
}

static void run_recovery(void)
{
    uint64_t healed_ns = faults_stop();
    if (world.has_faults) {
        run_to(greater_of(healed_ns, tools_last_hold_ends_ns()));
    }
    run_until(no_rank_is_held, "the ranks to be let go");
}

static void check_survivors_were_told(void)
{
    uint64_t deaths = (uint64_t)__builtin_popcount(faults_killed_ranks());
    if (!faults_spared_daemons() || oracle_saw_exit() || world.ends_early) {
        return;
    }
    FOR_EACH_RANK (rank, ~faults_killed_ranks()) {
        EXPECT(agents[rank].epoch == deaths,
               "rank %u has heard of %" PRIu64 " deaths, not %" PRIu64, rank, agents[rank].epoch,
               deaths);
    }
}

static void run_ending(void)
{
    check_survivors_were_told();
    if (faults_killed_ranks() == 0 && !oracle_saw_exit() && !world.ends_early) {
        oracle_demand_success();
        tools_start_trigger();
        run_until(tools_are_done, "the round after the storm");
    }
    if (faults_killed_ranks() != 0 || (oracle_saw_exit() && world.has_faults)) {
        /* As the launcher does when one rank has gone. */
        for (unsigned rank = 0; rank < world.ranks; rank++) {
            agent_exit(&agents[rank]);
        }
    }
    threads_finish_soon();
    run_until(agents_are_gone, "the job to end");
    for (uint64_t deadline_ns = world.now_ns + LONGEST_WAIT_NS; world_advance();) {
        EXPECT(world.now_ns < deadline_ns, "a daemon never falls idle");
    }
}

static void run_seed(uint64_t seed, bool is_traced)
{
    world_begin(seed, is_traced);
    choose_world();
    oracle_reset();
    fence_reset();
    tools_reset();
    faults_plan();
    network_start();
    threads_start();
    agents_start();

    run_storm();
    run_recovery();
    run_ending();

    network_end();
    threads_clear();
    world_end();
}

static bool parse_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = strtoull(text, &end, 10);
    return end != text && !*end;
}

int main(int count, char **words)
{
    uint64_t seeds = 0;
    uint64_t first = 1;
    if (count == 3 && strcmp(words[1], "--trace") == 0 && parse_number(words[2], &first)) {
        run_seed(first, true);
        return EXIT_SUCCESS;
    }
    if (count < 2 || count > 3 || !parse_number(words[1], &seeds) ||
        (count == 3 && !parse_number(words[2], &first))) {
        fputs("Usage: simulate COUNT [FIRST]\n       simulate --trace SEED\n", stderr);
        return 2;
    }
    for (uint64_t i = 0; i < seeds; i++) {
        run_seed(first + i, false);
    }
    printf("%" PRIu64 " seeds from %" PRIu64 " passed\n", seeds, first);
    oracle_report();
    unsigned gaps = faults_report_coverage();
    if (gaps > 0 && seeds >= SEEDS_FOR_FULL_COVERAGE) {
        fprintf(stderr, "%u pairs of a step and a fault never came up\n", gaps);
        return EXIT_FAILURE;
    }
    if (!oracle_saw_abandoning() && seeds >= SEEDS_FOR_ABANDONING) {
        fputs("no round ever abandoned a collective\n", stderr);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
