/* Single decisions. Whether they add up to convergence is the simulator's question. */
#include "common/clock.h"
#include "daemon/core/coordinator/alignment.h"
#include "tests/unit/unit.h"

enum {
    CONTEXT = 9
};

static struct alignment alignment;
static uint64_t now_ns;

static void begin(void)
{
    alignment_clear(&alignment);
    now_ns = NS_PER_S;
    alignment_init(&alignment, 0, 0, now_ns);
}

/* Two nodes, each with one member of the communicator. */
static const struct verdict *wave(Wire__NodeReport report, uint64_t first, uint64_t second,
                                  uint64_t second_digest)
{
    Wire__MinMax min_max = WIRE__MIN_MAX__INIT;
    min_max.context = CONTEXT;
    report.min_maxes = (Wire__MinMax *[]){&min_max};
    report.n_min_maxes = 1;
    min_max.lowest = min_max.highest = first;
    alignment_add(&alignment, &report);
    min_max.lowest = min_max.highest = second;
    min_max.digest = second_digest;
    alignment_add(&alignment, &report);
    now_ns += NS_PER_MS;
    alignment_judge(&alignment, now_ns);
    return &alignment.verdict;
}

UNIT_TEST(equal_counts_are_aligned_once_nobody_is_inside)
{
    begin();
    assert_false(wave((Wire__NodeReport){0}, 3, 5, 0)->aligned);
    assert_int_equal(alignment_gap(&alignment, CONTEXT)->target, 5);
    assert_false(wave((Wire__NodeReport){.in_collective = true}, 5, 5, 0)->aligned);
    assert_true(wave((Wire__NodeReport){0}, 5, 5, 0)->aligned);
    assert_null(alignment_gap(&alignment, CONTEXT));
}

UNIT_TEST(equal_counts_of_different_collectives_call_for_one_more)
{
    begin();
    assert_false(wave((Wire__NodeReport){0}, 5, 5, 1)->aligned);
    assert_null(alignment_gap(&alignment, CONTEXT));
    assert_false(wave((Wire__NodeReport){0}, 5, 5, 1)->aligned);
    assert_int_equal(alignment_gap(&alignment, CONTEXT)->target, 6);
}

UNIT_TEST(nobody_is_released_while_a_laggard_computes)
{
    begin();
    Wire__NodeReport report = {.waiting = true, .busy = true, .laggard_busy = true};
    for (int i = 0; i < 100; i++) {
        assert_int_equal(wave(report, 3, 5, 0)->release, WIRE__RELEASE__RELEASE_NONE);
    }
}

UNIT_TEST(a_rank_that_is_waited_for_is_released_as_soon_as_the_gap_is_stuck)
{
    begin();
    Wire__NodeReport report = {.waiting = true, .wait_for = (uint32_t[]){7}, .n_wait_for = 1};
    assert_int_equal(wave(report, 3, 5, 0)->release, WIRE__RELEASE__RELEASE_NONE);
    assert_int_equal(wave(report, 3, 5, 0)->release, WIRE__RELEASE__RELEASE_NEEDED);
    assert_true(alignment_needs(&alignment, 7));
    assert_false(alignment_needs(&alignment, 6));
}

UNIT_TEST(late_in_a_round_a_few_quiet_waves_release_no_rank_that_is_ahead)
{
    begin();
    now_ns += 9 * NS_PER_S;
    Wire__NodeReport report = {.waiting = true, .wait_for = (uint32_t[]){7}, .n_wait_for = 1};
    wave(report, 3, 50, 0);
    assert_true(wave(report, 3, 50, 0)->heed_guesses);
    report.released = true;
    wave(report, 3, 50, 0);
    report.released = false;
    for (int i = 0; i < 20; i++) {
        assert_int_equal(wave(report, 3, 50, 0)->lead_limit, 2);
    }
    for (int i = 0; wave(report, 3, 50, 0)->lead_limit != 0; i++) {
        assert_true(i < 30);
    }
    assert_int_equal(alignment.verdict.release, WIRE__RELEASE__RELEASE_NEEDED);
}

UNIT_TEST(a_blocked_laggard_that_names_nobody_gets_ever_wider_releases)
{
    begin();
    Wire__NodeReport report = {.waiting = true};
    for (int i = 0; wave(report, 3, 5, 0)->release == WIRE__RELEASE__RELEASE_NONE; i++) {
        assert_true(i < 8);
    }
    assert_int_equal(alignment.verdict.release, WIRE__RELEASE__RELEASE_NOT_AHEAD);
    assert_int_equal(wave(report, 3, 5, 0)->release, WIRE__RELEASE__RELEASE_ALL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_counts_are_aligned_once_nobody_is_inside),
        cmocka_unit_test(equal_counts_of_different_collectives_call_for_one_more),
        cmocka_unit_test(nobody_is_released_while_a_laggard_computes),
        cmocka_unit_test(a_rank_that_is_waited_for_is_released_as_soon_as_the_gap_is_stuck),
        cmocka_unit_test(late_in_a_round_a_few_quiet_waves_release_no_rank_that_is_ahead),
        cmocka_unit_test(a_blocked_laggard_that_names_nobody_gets_ever_wider_releases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
