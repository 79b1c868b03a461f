/*
 * Decides, wave by wave, how to bring every communicator's members to the same count.
 *
 * Raising the targets is not always enough: a rank that is behind may need a message that a waiting
 * rank sends only after its next collective. A release lets waiting ranks open one. But a release
 * that was not needed undoes what had been gained, and from outside a rank that needs one looks
 * much like a rank that needs time. So the two are tried in turn. A stall that lasts a certain span
 * opens a window of releases, and doubles the span. Whichever the job needs, it gets enough of it
 * within a small multiple of the time that it needs.
 */
#pragma once

#include "daemon/core/spreads.h"

/* The kinds of stall, from the surest sign that a release is needed to the weakest. */
enum stall_kind {
    STALL_EVERYONE_BLOCKED,
    STALL_LAGGARDS_BLOCKED, /* they may be waiting for a rank that merely computes */
    STALL_NO_GAIN,          /* they may be computing, or busy while they wait for a message */
    STALL_KINDS,
};

struct stall {
    uint64_t since_ns; /* NO_DEADLINE if it does not hold */
    uint64_t span_ns;
    uint64_t window_ends_ns;
};

struct alignment {
    /* The wave being gathered. */
    struct spreads spreads;
    bool waiting;
    bool in_collective;
    bool busy;
    bool laggard_busy;
    bool released;

    struct map gaps; /* by context: those that the last wave found not aligned */
    uint64_t uncounted_since_ns;
    struct stall stalls[STALL_KINDS];
    Wire__Release last_release;
    uint64_t releases;
    uint64_t releases_of_all;
    uint64_t patience_ns;
};

struct verdict {
    bool aligned;
    /* Otherwise, for the next wave. */
    Wire__Release release;
    uint64_t patience_ns;
    bool has_news; /* a release or a higher target; without any, the wave can wait */
};

void alignment_init(struct alignment *alignment);
void alignment_clear(struct alignment *alignment);

void alignment_add(struct alignment *alignment, const Wire__NodeReport *report);
/* When every node has been added. Leaves it ready for the next wave. */
struct verdict alignment_judge(struct alignment *alignment, uint64_t now_ns);
/* Drops a wave that will not be completed. */
void alignment_discard_wave(struct alignment *alignment);

/* By the last verdict. Zero if no member is behind. */
uint64_t alignment_target(const struct alignment *alignment, uint64_t context);
