#include "daemon/core/coordinator/alignment.h"

#include <stdlib.h>

#include "common/must.h"
#include "daemon/core/base/bounds.h"

#define SHORTEST_TIMEOUT_NS NS_PER_MS
#define LONGEST_TIMEOUT_NS (64 * NS_PER_MS)
#define FIRST_TURN_NS (32 * NS_PER_MS)
/* Before a release that a rank which merely computes may have made needless. */
#define SHORTEST_DOUBT_NS (4 * NS_PER_MS)
#define FIRST_LAST_RESORT_NS (128 * NS_PER_MS)

enum {
    /* A doubt lasts this part of the time that aligning has taken so far. */
    CAREFUL_SHARE = 16,
    HASTY_SHARE = 256,
    /* While ranks are let go, waves are this part of the patience apart. */
    LET_GO_SHARE = 16,

    FIRST_LEAD_LIMIT = 2,
    LAST_LEAD_LIMIT = 128,
};

/* How a wave compares with the one before. */
struct change {
    bool has_higher_target;
    uint64_t stuck_since_ns; /* the oldest; NO_DEADLINE if everything has moved */
};

void alignment_init(struct alignment *alignment, uint64_t patience_ns, uint64_t abandon_after_ns,
                    uint64_t now_ns)
{
    *alignment = (struct alignment){
        .began_ns = now_ns,
        .patience_ns = patience_ns,
        .abandon_after_ns = abandon_after_ns,
        .gained_ns = now_ns,
        .uncounted_since_ns = NO_DEADLINE,
        .last_resort_span_ns = FIRST_LAST_RESORT_NS,
    };
}

static void clear_gaps(struct map *gaps)
{
    MAP_FOR_EACH (slot, gaps) {
        free(slot->value);
    }
    map_clear(gaps);
}

void alignment_discard_wave(struct alignment *alignment)
{
    min_max_table_clear(&alignment->wave.min_maxes);
    map_clear(&alignment->wave.wait_for);
    alignment->wave = (struct wave){0};
}

void alignment_clear(struct alignment *alignment)
{
    alignment_discard_wave(alignment);
    clear_gaps(&alignment->gaps);
    map_clear(&alignment->needed);
}

void alignment_add(struct alignment *alignment, const Wire__NodeReport *report)
{
    struct wave *wave = &alignment->wave;
    for (size_t i = 0; i < report->n_min_maxes; i++) {
        min_max_table_add(&wave->min_maxes, report->min_maxes[i]);
    }
    for (size_t i = 0; i < report->n_wait_for; i++) {
        must_put(&wave->wait_for, report->wait_for[i], wave);
    }
    wave->waiting |= report->waiting;
    wave->in_collective |= report->in_collective;
    wave->abandonable |= report->abandonable;
    wave->busy |= report->busy;
    wave->laggard_busy |= report->laggard_busy;
    wave->released |= report->released;
}

const struct gap *alignment_gap(const struct alignment *alignment, uint64_t context)
{
    const struct gap *gap = map_get(&alignment->gaps, context);
    return gap && gap->lowest < gap->target ? gap : NULL;
}

static bool is_past_patience(const struct alignment *alignment, uint64_t since_ns)
{
    return alignment->patience_ns > 0 &&
           alignment->judged_ns >= deadline_after(since_ns, alignment->patience_ns);
}

bool alignment_is_stuck_on(const struct alignment *alignment, uint64_t context)
{
    const struct gap *gap = map_get(&alignment->gaps, context);
    return gap && is_past_patience(alignment, gap->since_ns);
}

bool alignment_needs(const struct alignment *alignment, uint32_t rank)
{
    return map_get(&alignment->needed, rank) != NULL;
}

static struct change update_gaps(struct alignment *alignment, uint64_t now_ns)
{
    struct change change = {.stuck_since_ns = NO_DEADLINE};
    struct map gaps = {0};
    for (size_t i = 0; i < alignment->wave.min_maxes.count; i++) {
        const Wire__MinMax *min_max = alignment->wave.min_maxes.items[i];
        if (min_max_is_aligned(min_max)) {
            continue;
        }
        const struct gap *before = map_get(&alignment->gaps, min_max->context);
        struct gap gap = {min_max->lowest, min_max->highest, now_ns};
        if (before && before->lowest == gap.lowest) {
            /* Equal counts of different collectives, twice over: each member has more to start. */
            gap.target += min_max->lowest == min_max->highest;
            gap.since_ns = before->since_ns;
            change.stuck_since_ns = earlier_of(change.stuck_since_ns, gap.since_ns);
        }
        if (before && before->lowest < gap.lowest) {
            alignment->gained_ns = now_ns;
        }
        change.has_higher_target |= !before || before->target < gap.target;
        must_put(&gaps, min_max->context, must_copy(&gap, 1, sizeof gap));
    }
    clear_gaps(&alignment->gaps);
    alignment->gaps = gaps;
    return change;
}

/* A rank can be inside a collective although all counts are equal, if that one has no count. */
static uint64_t update_uncounted(struct alignment *alignment, uint64_t now_ns)
{
    uint64_t stuck_since_ns = alignment->uncounted_since_ns;
    if (!alignment->wave.in_collective || alignment->gaps.count > 0) {
        alignment->uncounted_since_ns = NO_DEADLINE;
        return NO_DEADLINE;
    }
    alignment->uncounted_since_ns = earlier_of(stuck_since_ns, now_ns);
    return stuck_since_ns;
}

/* Returns whether a chain of waits has reached a rank that it had not before. */
static bool update_needed(struct alignment *alignment)
{
    bool has_grown = false;
    MAP_FOR_EACH (slot, &alignment->wave.wait_for) {
        has_grown |= !map_get(&alignment->needed, slot->key);
    }
    map_clear(&alignment->needed);
    alignment->needed = alignment->wave.wait_for;
    alignment->wave.wait_for = (struct map){0};
    return has_grown;
}

/* Each doubling of the age is hasty in its first half, and careful in its second. */
static bool is_turn_of_care(uint64_t age_ns)
{
    uint64_t turns = age_ns / FIRST_TURN_NS;
    while (turns > 3) {
        turns /= 2;
    }
    return turns == 3;
}

static bool is_last_resort(struct alignment *alignment, uint64_t stuck_ns, uint64_t now_ns)
{
    /* A gap may well stay open while others close, so that counts for less. */
    uint64_t barren_ns =
        greater_of(earlier_of(stuck_ns, now_ns - alignment->gained_ns), stuck_ns / 8);
    if (now_ns >= alignment->last_resort_ends_ns && barren_ns >= alignment->last_resort_span_ns) {
        alignment->last_resort_ends_ns = now_ns + alignment->last_resort_span_ns / 8;
        alignment->last_resort_span_ns *= 2;
    }
    return now_ns < alignment->last_resort_ends_ns;
}

/*
 * Releasing a rank that is ahead widens the gap that the others are closing, so it is done when no
 * other rank is waiting, and otherwise ever more seldom. Releasing the same ranks each time can
 * keep a program in a cycle that has no aligned state, which a choice at random breaks.
 */
static Wire__Release choose_wide_release(struct alignment *alignment)
{
    bool was_in_vain =
        alignment->verdict.release == WIRE__RELEASE__RELEASE_NOT_AHEAD && !alignment->wave.released;
    if (was_in_vain) {
        return WIRE__RELEASE__RELEASE_ALL;
    }
    uint64_t turn = alignment->releases_of_all + 2;
    if (++alignment->wide_releases >= turn * turn) {
        alignment->releases_of_all++;
        return WIRE__RELEASE__RELEASE_ALL;
    }
    return alignment->releases_of_all % 2 == 0 ? WIRE__RELEASE__RELEASE_NOT_AHEAD
                                               : WIRE__RELEASE__RELEASE_SOME;
}

/*
 * Of the ranks that a guess names, one that is far ahead has most likely sent what it had to. So
 * the limit starts low, and rises for as long as nothing moves. Zero is no limit. A few quiet waves
 * are no reason to raise it: a rank that got a release for each slow message would keep its lead.
 */
static uint64_t choose_lead_limit(const struct alignment *alignment, bool has_moved,
                                  bool has_doubted)
{
    const struct verdict *last = &alignment->verdict;
    if (!last->heed_guesses) {
        return 0;
    }
    if (last->release != WIRE__RELEASE__RELEASE_NEEDED || has_moved) {
        return FIRST_LEAD_LIMIT;
    }
    if (!has_doubted) {
        return last->lead_limit;
    }
    return last->lead_limit < LAST_LEAD_LIMIT ? last->lead_limit * 4 : 0;
}

static void choose_release(struct alignment *alignment, uint64_t stuck_ns, uint64_t now_ns,
                           struct verdict *verdict)
{
    const struct wave *wave = &alignment->wave;
    uint64_t age_ns = now_ns - alignment->began_ns;
    uint64_t calm_ns = earlier_of(stuck_ns, now_ns - alignment->released_ns);
    bool is_careful = is_turn_of_care(age_ns);
    uint64_t doubt_ns =
        greater_of(SHORTEST_DOUBT_NS, age_ns / (is_careful ? CAREFUL_SHARE : HASTY_SHARE));
    bool has_doubted = calm_ns >= doubt_ns;
    bool is_due = has_doubted || !is_careful;
    bool is_at_dead_end = alignment->fruitless_waves >= 2 && !wave->laggard_busy && has_doubted;

    verdict->heed_guesses = has_doubted || !wave->busy;
    /* Time in which a release was held back says nothing against following the waits. */
    alignment->held_back_ns = is_due ? alignment->held_back_ns : now_ns;
    uint64_t tried_ns = earlier_of(stuck_ns, now_ns - alignment->held_back_ns);
    if (is_last_resort(alignment, tried_ns, now_ns) || is_at_dead_end) {
        verdict->release = choose_wide_release(alignment);
    } else if (is_due && alignment->needed.count > 0) {
        verdict->release = WIRE__RELEASE__RELEASE_NEEDED;
        verdict->lead_limit = choose_lead_limit(alignment, verdict->has_news, has_doubted);
    }
}

static void choose_letting_go(struct alignment *alignment, uint64_t stuck_since_ns,
                              struct verdict *verdict)
{
    if (alignment->verdict.lets_go && stuck_since_ns != alignment->let_go_for_ns) {
        /* The straggler has come. The others are called back before their counts mean anything. */
        verdict->aligned = false;
        verdict->has_news = true;
        alignment->patience_ns *= 2;
        return;
    }
    verdict->lets_go = alignment->verdict.lets_go || (alignment->wave.laggard_busy &&
                                                      is_past_patience(alignment, stuck_since_ns));
    if (verdict->lets_go) {
        alignment->let_go_for_ns = stuck_since_ns;
        /* Ranks that run free bring news in every wave, and none of it matters. */
        verdict->has_news = false;
        verdict->timeout_ns = earlier_of(alignment->patience_ns / LET_GO_SHARE, LONGEST_TIMEOUT_NS);
    }
}

/* Not while ranks are let go: the straggler has then been tried for, and they are not to stop. */
static bool choose_abandoning(struct alignment *alignment, uint64_t stuck_since_ns,
                              const struct verdict *verdict)
{
    if (stuck_since_ns != alignment->abandoned_for_ns) {
        alignment->abandoned_for_ns = stuck_since_ns;
        alignment->abandon_doublings = 0;
    }
    uint64_t wait_ns = alignment->abandon_after_ns << alignment->abandon_doublings;
    bool is_due = wait_ns > 0 && alignment->judged_ns >= deadline_after(stuck_since_ns, wait_ns);
    bool abandons =
        is_due && alignment->wave.abandonable && !verdict->lets_go && !alignment->verdict.lets_go;
    alignment->abandon_doublings += abandons;
    return abandons;
}

bool alignment_judge_abandoned(struct alignment *alignment)
{
    const struct min_max_table *counts = &alignment->wave.min_maxes;
    bool is_aligned = !alignment->wave.in_collective;
    for (size_t i = 0; i < counts->count; i++) {
        is_aligned &= min_max_is_aligned(counts->items[i]);
    }
    alignment_discard_wave(alignment);
    return is_aligned;
}

void alignment_judge(struct alignment *alignment, uint64_t now_ns)
{
    const struct wave *wave = &alignment->wave;
    alignment->judged_ns = now_ns;
    struct change change = update_gaps(alignment, now_ns);
    uint64_t stuck_since_ns =
        earlier_of(change.stuck_since_ns, update_uncounted(alignment, now_ns));
    bool is_stuck = stuck_since_ns != NO_DEADLINE;
    bool has_moved = update_needed(alignment) || change.has_higher_target || wave->released;
    bool is_fruitless =
        !has_moved && alignment->verdict.heed_guesses && alignment->verdict.lead_limit == 0;
    alignment->fruitless_waves = is_fruitless ? alignment->fruitless_waves + 1 : 0;
    alignment->released_ns = wave->released ? now_ns : alignment->released_ns;

    struct verdict verdict = {.aligned = alignment->gaps.count == 0 && !wave->in_collective};
    verdict.has_news = has_moved;
    if (is_stuck && wave->waiting) {
        choose_release(alignment, now_ns - stuck_since_ns, now_ns, &verdict);
    }
    verdict.timeout_ns = SHORTEST_TIMEOUT_NS;
    if (is_stuck && !has_moved && verdict.release == WIRE__RELEASE__RELEASE_NONE) {
        verdict.timeout_ns = earlier_of(alignment->verdict.timeout_ns * 2, LONGEST_TIMEOUT_NS);
    }
    choose_letting_go(alignment, change.stuck_since_ns, &verdict);
    verdict.abandons = choose_abandoning(alignment, change.stuck_since_ns, &verdict);
    alignment->verdict = verdict;
    alignment_discard_wave(alignment);
}
