/*
 * Decides, wave by wave, how to bring every communicator's members to the same count.
 *
 * Raising the targets is not always enough: a rank that is behind may need a message that a waiting
 * rank sends only after its next collective. A release lets a waiting rank open one. But a release
 * that was not needed moves the goal, and where communicators overlap it can do so for ever. So the
 * waves follow who waits for whom, from the ranks that are behind, and release only those at the
 * end of such a chain. Wider releases are the last resort, for waits that name nobody.
 *
 * From outside, a rank that needs a message looks much like one whose message is slow. So haste and
 * care take turns, each for longer than before, and the job gets enough of whichever it needs.
 *
 * A rank that computes for long keeps its communicators' gaps open, whatever is released. The ranks
 * outside those are then let go. Their members are not, or the straggler would never catch up.
 * Before that, a round that saves tries to do without the straggler, by abandoning the collectives
 * in which others wait for it.
 */
#pragma once

#include "daemon/core/base/min_max.h"

/* A communicator that is not aligned. */
struct gap {
    uint64_t lowest;
    uint64_t target;
    uint64_t since_ns; /* when its lowest count last rose */
};

/* What the nodes say in one wave. */
struct wave {
    struct min_max_table min_maxes;
    struct map wait_for; /* a set of ranks */
    bool waiting;
    bool in_collective;
    bool abandonable;
    bool busy;
    bool laggard_busy;
    bool released;
};

struct verdict {
    bool aligned;
    bool abandons; /* a stop that does so is worth a try */
    /* Otherwise, for the next wave. */
    Wire__Release release;
    bool heed_guesses;
    bool lets_go;
    uint64_t lead_limit;
    uint64_t timeout_ns;
    bool has_news; /* without any, the wave can wait */
};

struct alignment {
    struct wave wave; /* that is being gathered */

    /* By the last wave. */
    struct map gaps;   /* by context: those that are not aligned */
    struct map needed; /* the set of ranks that hold up one that is behind */
    struct verdict verdict;

    uint64_t began_ns;
    uint64_t judged_ns;
    uint64_t let_go_for_ns; /* the `since_ns` of the gap for which ranks are let go */
    uint64_t patience_ns;   /* it doubles after each letting go, so that the round ends at last */
    uint64_t abandon_after_ns; /* that a gap has been stuck; it doubles with each try for one */
    uint64_t abandon_doublings;
    uint64_t abandoned_for_ns; /* the `since_ns` of that gap */
    uint64_t released_ns;
    uint64_t held_back_ns;
    uint64_t gained_ns; /* when the lowest count of any gap last rose */
    uint64_t uncounted_since_ns;
    unsigned fruitless_waves; /* in a row, in which even the guesses have led to nobody new */
    uint64_t wide_releases;
    uint64_t releases_of_all;

    /* A gap that stays open for the span opens a window of wide releases, and doubles the span. */
    uint64_t last_resort_span_ns;
    uint64_t last_resort_ends_ns;
};

/* With a patience of zero nobody is ever let go, and with the other at zero nothing is abandoned.
 */
void alignment_init(struct alignment *alignment, uint64_t patience_ns, uint64_t abandon_after_ns,
                    uint64_t now_ns);
void alignment_clear(struct alignment *alignment);

void alignment_add(struct alignment *alignment, const Wire__NodeReport *report);
/* When every node has been added. Sets the verdict, and leaves it ready for the next wave. */
void alignment_judge(struct alignment *alignment, uint64_t now_ns);
/* The same for a stop that abandons, whose counts say nothing of the way to alignment. */
bool alignment_judge_abandoned(struct alignment *alignment);
/* Drops a wave that will not be completed. */
void alignment_discard_wave(struct alignment *alignment);

/* By the last verdict. NULL if no member is behind. */
const struct gap *alignment_gap(const struct alignment *alignment, uint64_t context);
bool alignment_is_stuck_on(const struct alignment *alignment, uint64_t context);
bool alignment_needs(const struct alignment *alignment, uint32_t rank);
