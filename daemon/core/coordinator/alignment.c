#include "daemon/core/coordinator/alignment.h"

#include <stdlib.h>

#include "common/memory.h"
#include "daemon/core/bounds.h"

#define SHORTEST_PATIENCE_NS NS_PER_MS
#define LONGEST_PATIENCE_NS (64 * NS_PER_MS)

static const uint64_t first_spans_ns[STALL_KINDS] = {
    [STALL_EVERYONE_BLOCKED] = 1 * NS_PER_MS,
    [STALL_LAGGARDS_BLOCKED] = 8 * NS_PER_MS,
    [STALL_NO_GAIN] = 64 * NS_PER_MS,
};

struct gap {
    uint64_t lowest;
    uint64_t highest;
    uint64_t since_ns; /* when its lowest count last rose */
};

/* How a wave compares with the one before. */
struct change {
    bool has_higher_target;
    uint64_t stuck_since_ns; /* the oldest; NO_DEADLINE if everything has moved */
};

void alignment_init(struct alignment *alignment)
{
    *alignment = (struct alignment){
        .uncounted_since_ns = NO_DEADLINE,
        .patience_ns = SHORTEST_PATIENCE_NS,
    };
    for (int kind = 0; kind < STALL_KINDS; kind++) {
        alignment->stalls[kind] = (struct stall){NO_DEADLINE, first_spans_ns[kind], 0};
    }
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
    spreads_clear(&alignment->spreads);
    alignment->waiting = false;
    alignment->in_collective = false;
    alignment->busy = false;
    alignment->laggard_busy = false;
    alignment->released = false;
}

void alignment_clear(struct alignment *alignment)
{
    alignment_discard_wave(alignment);
    clear_gaps(&alignment->gaps);
}

void alignment_add(struct alignment *alignment, const Wire__NodeReport *report)
{
    for (size_t i = 0; i < report->n_spreads; i++) {
        spreads_add(&alignment->spreads, report->spreads[i]);
    }
    alignment->waiting |= report->waiting;
    alignment->in_collective |= report->in_collective;
    alignment->busy |= report->busy;
    alignment->laggard_busy |= report->laggard_busy;
    alignment->released |= report->released;
}

uint64_t alignment_target(const struct alignment *alignment, uint64_t context)
{
    const struct gap *gap = map_get(&alignment->gaps, context);
    return gap && gap->lowest < gap->highest ? gap->highest : 0;
}

static struct change update_gaps(struct alignment *alignment, uint64_t now_ns)
{
    struct change change = {.stuck_since_ns = NO_DEADLINE};
    struct map gaps = {0};
    for (size_t i = 0; i < alignment->spreads.count; i++) {
        const Wire__Spread *spread = alignment->spreads.items[i];
        if (spread_is_aligned(spread)) {
            continue;
        }
        const struct gap *before = map_get(&alignment->gaps, spread->context);
        struct gap gap = {spread->lowest, spread->highest, now_ns};
        change.has_higher_target |= !before || before->highest < gap.highest;
        if (before && before->lowest == gap.lowest) {
            gap.since_ns = before->since_ns;
            change.stuck_since_ns = earlier_of(change.stuck_since_ns, gap.since_ns);
        }
        map_put(&gaps, spread->context, must_copy(&gap, 1, sizeof gap));
    }
    clear_gaps(&alignment->gaps);
    alignment->gaps = gaps;
    return change;
}

/* A rank can be inside a collective although all counts are equal, if that one has no count. */
static uint64_t update_uncounted(struct alignment *alignment, uint64_t now_ns)
{
    uint64_t stuck_since_ns = alignment->uncounted_since_ns;
    if (!alignment->in_collective || alignment->gaps.count > 0) {
        alignment->uncounted_since_ns = NO_DEADLINE;
        return NO_DEADLINE;
    }
    alignment->uncounted_since_ns = earlier_of(stuck_since_ns, now_ns);
    return stuck_since_ns;
}

static bool stall_calls_for_release(struct stall *stall, uint64_t now_ns)
{
    if (stall->since_ns == NO_DEADLINE) {
        return false;
    }
    if (now_ns >= stall->window_ends_ns && now_ns - stall->since_ns >= stall->span_ns) {
        stall->window_ends_ns = now_ns + stall->span_ns / 2;
        stall->span_ns *= 2;
        return true;
    }
    return now_ns < stall->window_ends_ns;
}

static void note_stall(struct stall *stall, bool holds, uint64_t now_ns)
{
    stall->since_ns = holds ? earlier_of(stall->since_ns, now_ns) : NO_DEADLINE;
}

static bool needs_release(struct alignment *alignment, uint64_t stuck_since_ns, uint64_t now_ns)
{
    struct stall *stalls = alignment->stalls;
    bool is_stuck = stuck_since_ns != NO_DEADLINE;
    note_stall(&stalls[STALL_EVERYONE_BLOCKED], is_stuck && !alignment->busy, now_ns);
    note_stall(&stalls[STALL_LAGGARDS_BLOCKED], is_stuck && !alignment->laggard_busy, now_ns);
    stalls[STALL_NO_GAIN].since_ns = stuck_since_ns;

    for (int kind = 0; alignment->waiting && kind < STALL_KINDS; kind++) {
        if (stall_calls_for_release(&stalls[kind], now_ns)) {
            return true;
        }
    }
    return false;
}

/*
 * Releasing a rank that is ahead widens the gap that the others are closing. It is needed only
 * where a program relies on a collective that does not synchronise, so it is done when no other
 * rank is waiting, and otherwise ever more seldom.
 */
static Wire__Release choose_release(struct alignment *alignment)
{
    bool was_in_vain =
        alignment->last_release == WIRE__RELEASE__RELEASE_FOLLOWERS && !alignment->released;
    if (was_in_vain) {
        return WIRE__RELEASE__RELEASE_ALL;
    }
    uint64_t turn = alignment->releases_of_all + 2;
    if (++alignment->releases >= turn * turn) {
        alignment->releases_of_all++;
        return WIRE__RELEASE__RELEASE_ALL;
    }
    return WIRE__RELEASE__RELEASE_FOLLOWERS;
}

struct verdict alignment_judge(struct alignment *alignment, uint64_t now_ns)
{
    struct change change = update_gaps(alignment, now_ns);
    uint64_t stuck_since_ns =
        earlier_of(change.stuck_since_ns, update_uncounted(alignment, now_ns));
    struct verdict verdict = {.aligned = alignment->gaps.count == 0 && !alignment->in_collective};

    if (needs_release(alignment, stuck_since_ns, now_ns)) {
        verdict.release = choose_release(alignment);
    }
    verdict.has_news = change.has_higher_target || verdict.release != WIRE__RELEASE__RELEASE_NONE;
    alignment->patience_ns = verdict.has_news || stuck_since_ns == NO_DEADLINE
                                 ? SHORTEST_PATIENCE_NS
                                 : earlier_of(alignment->patience_ns * 2, LONGEST_PATIENCE_NS);
    verdict.patience_ns = alignment->patience_ns;
    alignment->last_release = verdict.release;
    alignment_discard_wave(alignment);
    return verdict;
}
