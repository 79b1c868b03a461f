#include "tests/sim/oracle.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/values/duration.h"
#include "daemon/core/base/bounds.h"
#include "tests/sim/faults.h"

enum {
    MOST_ROUNDS = 128,
    DOUBLINGS = 64,
};

struct round_record {
    uint32_t quiescent; /* sets of ranks */
    uint32_t captured;
    uint32_t durable;
    uint64_t drained;
    const char *flaw;     /* the first thing that was wrong while a rank took it for quiescent */
    uint64_t reopened_ns; /* when the first rank went on after having drained; zero if none has */
    uint32_t has_drained;
    uint64_t snapshot; /* zero unless it is committed */
    bool has_abandoned;
    bool is_counted;
};

static struct {
    struct round_record rounds[MOST_ROUNDS];
    bool demands_success;
    bool saw_exit;
} oracle;

static struct {
    uint64_t succeeded;
    uint64_t abandoned;
    uint64_t failed;
    uint64_t drained;
    uint64_t by_exchange[3];
    uint64_t by_align_time[DOUBLINGS]; /* of rounds without faults */
    uint64_t longest_align_ns;
    uint64_t slowest_seed;
} totals;

void oracle_reset(void)
{
    memset(&oracle, 0, sizeof oracle);
}

void oracle_demand_success(void)
{
    oracle.demands_success = true;
}

uint64_t oracle_timeout_ns(void)
{
    return world.has_faults && !oracle.demands_success ? 4 * NS_PER_S : 600 * NS_PER_S;
}

bool oracle_saw_exit(void)
{
    return oracle.saw_exit;
}

static struct round_record *record_of(uint64_t round)
{
    EXPECT(round > 0 && round < MOST_ROUNDS, "there is a round %" PRIu64, round);
    return &oracle.rounds[round];
}

static bool is_everyone(uint32_t set)
{
    return __builtin_popcount(set) == (int)world.ranks;
}

/* As a restart would find it. */
static uint64_t count_entered(const struct thread *thread, unsigned communicator)
{
    return thread->true_entered[communicator] - is_abandoned_on(thread, communicator);
}

static bool collectives_are_whole(void)
{
    for (unsigned i = 0; i < program.communicator_count; i++) {
        uint32_t members = program.communicators[i].members;
        const struct thread *first = &threads[__builtin_ctz(members)];
        FOR_EACH_RANK (rank, members) {
            if (count_entered(&threads[rank], i) != count_entered(first, i) ||
                threads[rank].true_digest[i] != first->true_digest[i]) {
                return false;
            }
        }
    }
    return true;
}

/* The job as it stands at this instant. Returns NULL if it is quiescent. */
static const char *find_flaw(void)
{
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        const struct thread *thread = &threads[rank];
        bool is_outside = thread->activity == ACTIVITY_OUTSIDE || thread->activity == ACTIVITY_DONE;
        if (!thread->is_shut || (!thread->is_parked && !is_outside && !thread->is_abandoned)) {
            return "a rank was free to communicate";
        }
        if (thread_count_in_flight(thread) > 0) {
            return "a message was in flight";
        }
    }
    return collectives_are_whole() ? NULL : "a collective was partly entered";
}

static void inspect(struct round_record *record)
{
    record->flaw = record->flaw ? record->flaw : find_flaw();
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        record->has_abandoned |= threads[rank].is_abandoned;
    }
}

void oracle_note_drained(const struct thread *thread, uint64_t round, uint64_t messages)
{
    record_of(round)->drained += messages;
    record_of(round)->has_drained |= rank_bit(thread->rank);
}

/* A hold repeats the order, and by then a resume may rightly have overtaken it on another node. */
void oracle_note_quiescent(const struct thread *thread, uint64_t round)
{
    struct round_record *record = record_of(round);
    if (!(record->quiescent & rank_bit(thread->rank))) {
        record->quiescent |= rank_bit(thread->rank);
        inspect(record);
    }
}

void oracle_note_capture(unsigned rank, uint64_t round)
{
    record_of(round)->captured |= rank_bit(rank);
    inspect(record_of(round));
}

void oracle_note_durable(unsigned rank, uint64_t round)
{
    record_of(round)->durable |= rank_bit(rank);
}

void oracle_note_opening(unsigned rank, uint64_t round)
{
    struct round_record *record = record_of(round);
    if ((record->has_drained & rank_bit(rank)) && record->reopened_ns == 0) {
        record->reopened_ns = world.now_ns;
    }
}

void oracle_note_unknown_job(void)
{
    EXPECT(!oracle.demands_success, "a daemon has not got the job back");
}

static void check_quiescence(uint64_t round)
{
    const struct round_record *record = record_of(round);
    EXPECT(is_everyone(record->quiescent), "round %" PRIu64 " did not reach every rank", round);
    EXPECT(!record->flaw, "round %" PRIu64 " was taken for quiescent, but %s", round, record->flaw);
}

static void count_success(const Wire__RoundResult *result)
{
    struct round_record *record = record_of(result->round);
    if (record->is_counted) {
        return;
    }
    record->is_counted = true;
    totals.succeeded++;
    totals.abandoned += record->has_abandoned;
    totals.drained += result->drained_messages;
    totals.by_exchange[result->exchange]++;
    uint64_t align_ns = result->phases->align_ns;
    if (!world.has_faults) {
        totals.by_align_time[DOUBLINGS - 1 - __builtin_clzll(align_ns | 1)]++;
    }
    if (!world.has_faults && align_ns > totals.longest_align_ns) {
        totals.longest_align_ns = align_ns;
        totals.slowest_seed = world.seed;
    }
}

static void check_failure(const Wire__RoundResult *result)
{
    bool is_ending = (world.ends_early || oracle.saw_exit || strstr(result->error, "stopping")) &&
                     result->outcome == WIRE__OUTCOME__OUTCOME_FAILED;
    EXPECT(*result->error, "a round failed, and did not say why");
    EXPECT(!oracle.demands_success && (world.has_faults || is_ending),
           "round %" PRIu64 " failed with no fault to excuse it: %s", result->round, result->error);
    totals.failed++;
}

void oracle_check_result(const Wire__RoundResult *result)
{
    if (result->outcome != WIRE__OUTCOME__OUTCOME_OK) {
        check_failure(result);
        return;
    }
    const struct round_record *record = record_of(result->round);
    check_quiescence(result->round);
    EXPECT(result->ranks == world.ranks && result->nodes == world.nodes &&
               result->drained_messages == record->drained,
           "round %" PRIu64 " has the wrong figures", result->round);
    EXPECT(result->snapshot == record->snapshot &&
               result->snapshot_bytes == (record->snapshot ? world.ranks * PART_BYTES : 0),
           "round %" PRIu64 " misreports its snapshot", result->round);
    EXPECT(!record->has_abandoned || (result->abandoned && result->snapshot > 0),
           "round %" PRIu64 " left a collective partly entered, and saved nothing", result->round);
    count_success(result);
}

void oracle_check_resume(const Wire__RoundResult *result, uint64_t round, uint64_t resumed_ns)
{
    uint64_t reopened_ns = record_of(round)->reopened_ns;
    if (result->outcome == WIRE__OUTCOME__OUTCOME_OK) {
        EXPECT(result->round == round && (reopened_ns == 0 || reopened_ns >= resumed_ns),
               "the hold of round %" PRIu64 " was called unbroken, but a rank had run on", round);
    } else if (!strstr(result->error, "time limit") && !strstr(result->error, "is not held")) {
        check_failure(result);
    }
}

void oracle_check_commit(const Wire__Order *order)
{
    struct round_record *record = record_of(order->round);
    uint32_t listed = 0;
    for (size_t i = 0; i < order->n_parts; i++) {
        listed |= rank_bit(order->parts[i]->rank);
    }
    check_quiescence(order->round);
    EXPECT(is_everyone(record->captured) && is_everyone(record->durable) && is_everyone(listed) &&
               order->n_parts == world.ranks,
           "a snapshot was committed that is not whole");
    record->snapshot = order->snapshot;
}

void oracle_check_exit(uint64_t round)
{
    EXPECT(record_of(round)->snapshot > 0, "a rank was told to exit with no snapshot committed");
    EXPECT(world.has_faults || world.ends_early || record_of(round)->reopened_ns == 0,
           "a rank ran on in a job that was to stop");
    oracle.saw_exit = true;
}

void oracle_check_fault(const struct agent *agent, const Wire__Fault *fault)
{
    EXPECT(fault->epoch > agent->epoch, "rank %u heard twice of epoch %" PRIu64,
           agent->thread->rank, fault->epoch);
    EXPECT(fault->n_dead > 0 && fault->n_dead == fault->dead_count, "a fault names no rank");
    for (size_t i = 0; i < fault->n_dead; i++) {
        EXPECT(agents[fault->dead[i]].is_gone, "rank %u was called dead", fault->dead[i]);
    }
}

static uint64_t align_percentile_ns(unsigned percent)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < DOUBLINGS; i++) {
        count += totals.by_align_time[i];
    }
    unsigned doubling = 0;
    for (uint64_t below = 0; below * 100 < count * percent; doubling++) {
        below += totals.by_align_time[doubling];
    }
    return UINT64_C(1) << doubling;
}

bool oracle_saw_abandoning(void)
{
    return totals.abandoned > 0;
}

void oracle_report(void)
{
    printf("%" PRIu64 " rounds succeeded (%" PRIu64 " local, %" PRIu64 " by PMIx, %" PRIu64
           " by link), and drained %" PRIu64 " messages\n",
           totals.succeeded, totals.by_exchange[WIRE__EXCHANGE__EXCHANGE_LOCAL],
           totals.by_exchange[WIRE__EXCHANGE__EXCHANGE_PMIX],
           totals.by_exchange[WIRE__EXCHANGE__EXCHANGE_LINK], totals.drained);
    printf("%" PRIu64 " of them saved ranks inside a collective\n", totals.abandoned);
    printf("%" PRIu64 " requests failed, each after a fault or at the job's end\n", totals.failed);
    printf("without faults, half aligned within %s and 99%% within %s; the slowest took %s (seed "
           "%" PRIu64 ")\n",
           duration_format(align_percentile_ns(50)).text,
           duration_format(align_percentile_ns(99)).text,
           duration_format(totals.longest_align_ns).text, totals.slowest_seed);
}
