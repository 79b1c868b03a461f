#include "libclient/participant/participant.h"

#include "libclient/participant/quiescing.h"
#include "libclient/participant/saving.h"

#define LEASE_LAPSED "heard nothing from its daemon in time, and ran on"

struct step {
    /* Either may be NULL. The second is called again and again, until it has reported. */
    void (*begin)(struct participant *participant, const Wire__Order *order);
    void (*advance)(struct participant *participant);
    bool needs_directory;
};

static void begin_align(struct participant *participant, const Wire__Order *order)
{
    saving_prefault(participant);
    quiescing_begin_align(participant, order);
}

static void resume(struct participant *participant, const Wire__Order *order)
{
    saving_end_instant(participant, order);
    if (participant->round.phase != PHASE_FAILED) {
        state_release_rank(participant);
        state_report_done(participant);
    }
}

static void advance_quiesce(struct participant *participant)
{
    if (participant->round.order.must_freeze) {
        saving_advance_freeze(participant);
    } else {
        quiescing_advance_quiesce(participant);
    }
}

static const struct step steps[] = {
    [WIRE__STEP__STEP_PREPARE] = {.begin = saving_prepare, .needs_directory = true},
    [WIRE__STEP__STEP_ALIGN] = {.begin = begin_align, .advance = quiescing_advance_align},
    [WIRE__STEP__STEP_STOP] = {.begin = quiescing_begin_stop, .advance = quiescing_advance_stop},
    [WIRE__STEP__STEP_BOOKMARK] = {.begin = quiescing_begin_bookmark,
                                   .advance = quiescing_advance_bookmark},
    [WIRE__STEP__STEP_FENCE] = {.begin = quiescing_begin_fence, .advance = quiescing_advance_fence},
    [WIRE__STEP__STEP_DRAIN] = {.begin = quiescing_begin_drain, .advance = quiescing_advance_drain},
    [WIRE__STEP__STEP_QUIESCE] = {.advance = advance_quiesce},
    [WIRE__STEP__STEP_CAPTURE] = {.advance = saving_advance_capture, .needs_directory = true},
    [WIRE__STEP__STEP_RESUME] = {.begin = resume},
    [WIRE__STEP__STEP_SAVE] = {.begin = saving_end_instant, .advance = saving_advance_save},
    [WIRE__STEP__STEP_COMMIT] = {.begin = saving_commit},
};

/* NULL for one that this release does not know. */
static const struct step *find_step(Wire__Step step)
{
    bool is_listed = (size_t)step < sizeof steps / sizeof steps[0];
    return is_listed && (steps[step].begin || steps[step].advance) ? &steps[step] : NULL;
}

void participant_init(struct participant *participant, const struct participant_actions *actions,
                      void *rank)
{
    *participant = (struct participant){.actions = actions, .rank = rank};
}

static void begin_round(struct participant *participant, uint64_t number)
{
    participant_abort(participant, "the round was overtaken by another");
    participant->round = (struct round_state){.number = number};
    ACT(participant, begin_round, number);
}

static void begin_step(struct participant *participant, const Wire__Order *order)
{
    const struct step *step = find_step(order->step);
    if (participant->round.phase == PHASE_FAILED || !state_renew_lease(participant)) {
        state_fail_because(participant, LEASE_LAPSED);
    } else if (!step) {
        state_fail_because(
            participant, "does not know this step of a round: its ckptd is older than the daemon");
    } else if (step->needs_directory && !ACT(participant, has_directory)) {
        state_fail_because(participant, "has no snapshot directory");
    } else if (step->begin) {
        step->begin(participant, order);
    }
}

void participant_take_order(struct participant *participant, const Wire__Order *order,
                            uint64_t now_ns)
{
    struct round_state *round = &participant->round;
    participant->now_ns = now_ns;
    round->order.step = WIRE__STEP__STEP_UNKNOWN;
    if (order->round != round->number) {
        begin_round(participant, order->round);
    }
    if (order->step == WIRE__STEP__STEP_ABORT) {
        state_fail_because(participant, "the round was aborted");
        state_abandon_snapshot(participant);
        return;
    }
    /* The snapshot is committed by the time of an exit, whatever has happened here since. */
    if (order->step == WIRE__STEP__STEP_EXIT) {
        ACT(participant, exit, order->round);
        return;
    }
    round->order = (struct open_order){
        .step = order->step,
        .serial = order->serial,
        .lease_ns = order->lease_ns,
        .snapshot = order->snapshot,
        .must_freeze = order->freeze,
        .may_abandon = order->abandon,
    };
    if (order->saving && round->part == PART_NONE) {
        round->part = PART_WANTED;
    }
    begin_step(participant, order);
}

void participant_take_capture(struct participant *participant, const struct error *error,
                              uint64_t now_ns)
{
    participant->now_ns = now_ns;
    saving_end_capture(participant, error);
}

void participant_advance(struct participant *participant, uint64_t now_ns)
{
    participant->now_ns = now_ns;
    if (now_ns >= participant->round.lease_deadline_ns) {
        participant_abort(participant, LEASE_LAPSED);
    }
    if (participant_is_writing(participant)) {
        saving_watch_writer(participant);
    }
    const struct step *step = find_step(participant->round.order.step);
    if (step && step->advance) {
        step->advance(participant);
    }
}

void participant_abort(struct participant *participant, const char *reason)
{
    if (participant_is_in_round(participant)) {
        state_fail_because(participant, reason);
        state_abandon_snapshot(participant);
    }
}

static uint64_t earlier(uint64_t first_ns, uint64_t second_ns)
{
    return first_ns < second_ns ? first_ns : second_ns;
}

uint64_t participant_deadline_ns(const struct participant *participant)
{
    const struct round_state *round = &participant->round;
    if (!participant_is_in_round(participant)) {
        return NO_DEADLINE;
    }
    uint64_t deadline_ns = round->lease_deadline_ns;
    if (round->order.step != WIRE__STEP__STEP_UNKNOWN &&
        round->order.deadline_ns > participant->now_ns) {
        deadline_ns = earlier(deadline_ns, round->order.deadline_ns);
    }
    if (participant_is_writing(participant)) {
        deadline_ns = earlier(deadline_ns, round->next_progress_ns);
    }
    return deadline_ns;
}

Wire__Step participant_open_step(const struct participant *participant)
{
    return participant->round.order.step;
}

bool participant_is_in_round(const struct participant *participant)
{
    return state_holds_gate(participant) || participant->round.phase == PHASE_STANDING_BY ||
           participant->round.owes_commit || participant_is_saving(participant);
}

bool participant_is_stopping(const struct participant *participant)
{
    return participant->round.phase == PHASE_STOPPED;
}

bool participant_is_writing(const struct participant *participant)
{
    /* Not looked at before all have captured, since what the writer reports needs malloc(). */
    return participant->round.part == PART_WRITING && !participant_is_at_instant(participant);
}

bool participant_is_saving(const struct participant *participant)
{
    const struct round_state *round = &participant->round;
    return round->part == PART_WRITING || round->part == PART_DURABLE ||
           (round->part == PART_REPORTED && round->owes_commit);
}

bool participant_is_at_instant(const struct participant *participant)
{
    return participant->round.threads == THREADS_AT_INSTANT;
}
