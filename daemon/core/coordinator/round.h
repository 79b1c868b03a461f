/*
 * One round's state machine. It sends each step to the nodes, and takes the next when all have
 * answered. Its owner feeds it events, and then looks at its stage.
 */
#pragma once

#include "daemon/core/coordinator/alignment.h"
#include "daemon/core/coordinator/quotas.h"
#include "daemon/core/coordinator/status_query.h"

enum round_stage {
    ROUND_QUIESCING,
    ROUND_SAVING,
    ROUND_HELD,
    ROUND_ENDING,     /* the ranks are resuming, or confirming that they may exit */
    ROUND_EXPLAINING, /* it has timed out, and the job runs on */
    ROUND_OVER,
};

struct round_plan {
    uint64_t asked_ns;
    uint64_t deadline_ns; /* until quiescent */
    uint64_t save_timeout_ns;
    uint64_t hold_limit_ns;
    bool save;
    bool hold;
    bool then_stop;
    bool unattended;
    bool may_fence;
};

struct round {
    struct roster *roster;
    struct round_plan plan;
    enum round_stage stage;
    uint64_t deadline_ns; /* of the stage */

    uint64_t serial;
    Wire__Step step;
    uint64_t step_began_ns;
    uint64_t clocked_ns; /* up to when the phases' times are counted */
    size_t reports_due;
    uint64_t repeat_ns; /* when to send the next wave, or renew a hold */

    struct alignment alignment;
    bool is_abandoning; /* the latest STOP was */
    struct quotas quotas;
    uint64_t snapshot;
    bool wants_freeze;
    bool is_freezing;        /* the current QUIESCE asks for that */
    Wire__SavedPart **parts; /* until the order to commit takes them over */
    size_t part_count;
    uint64_t part_bytes;
    uint64_t written_bytes;
    uint64_t total_bytes;
    char *fault; /* that came during the commit, which it cannot stop */
    struct status_query *status_query;
    char *timeout;

    /* For the owner. */
    Wire__RoundResult result;
    Wire__PhaseTimes phases;
    bool spoiled_fence; /* a fence may be left open, so the job must never enter another */
    bool told_to_exit;
};

/* Every rank must be registered. */
struct round *round_start(struct roster *roster, const struct round_plan *plan);
/* Takes no action. Accepts NULL. */
void round_destroy(struct round *round);

/* May take the parts out of the report, which must have been unpacked. */
void round_take_report(struct round *round, struct member *member, Wire__NodeReport *report);
void round_take_progress(struct round *round, struct member *member,
                         const Wire__SaveProgress *progress);
void round_take_view(struct round *round, struct member *member, const Wire__NodeView *view);

/* A rank has died, or a link is lost. */
void round_fault(struct round *round, const char *text);
/* Before the member is freed. */
void round_lose_member(struct round *round, struct member *member);

/* For a round that is held. Without `as_planned` the job resumes, even if it was to stop. */
void round_end_hold(struct round *round, bool as_planned);

/* A held round's deadline is its limit, at which the owner ends the hold. */
uint64_t round_next_deadline(const struct round *round);
void round_tick(struct round *round);

const char *round_phase_name(const struct round *round);
