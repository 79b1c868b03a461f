#include "libclient/participant/state.h"

bool state_holds_gate(const struct participant *participant)
{
    enum phase phase = participant->round.phase;
    return phase == PHASE_ALIGNING || phase == PHASE_STOPPED || phase == PHASE_QUIESCENT;
}

bool state_is_saving_round(const struct participant *participant)
{
    return participant->round.part != PART_NONE;
}

static int send_report(struct participant *participant, Wire__Report *report,
                       enum report_contents contents, struct error *error)
{
    struct round_state *round = &participant->round;
    report->round = round->number;
    report->serial = round->order.serial;
    int result = ACT(participant, send_report, report, contents, error);
    if (result == 0) {
        round->order.step = WIRE__STEP__STEP_UNKNOWN;
    }
    return result;
}

void state_report(struct participant *participant, Wire__Report report,
                  enum report_contents contents)
{
    struct error error;
    if (send_report(participant, &report, contents, &error) < 0) {
        state_fail(participant, &error);
    }
}

void state_report_done(struct participant *participant)
{
    Wire__Report report = WIRE__REPORT__INIT;
    report.paused_ns = ACT(participant, paused_ns);
    state_report(participant, report, REPORT_PLAIN);
}

bool state_renew_lease(struct participant *participant)
{
    struct round_state *round = &participant->round;
    round->lease_deadline_ns = deadline_after(participant->now_ns, round->order.lease_ns);
    /* Frozen threads keep no lease, and to wake one would mean waiting for it. */
    return round->threads != THREADS_FREE ||
           ACT(participant, renew_lease, deadline_after(round->lease_deadline_ns, LEASE_MARGIN_NS));
}

void state_thaw(struct participant *participant)
{
    if (participant->round.threads != THREADS_FREE) {
        participant->round.threads = THREADS_FREE;
        ACT(participant, thaw);
    }
}

void state_release_rank(struct participant *participant)
{
    state_thaw(participant);
    if (state_holds_gate(participant)) {
        ACT(participant, open_gate);
        participant->round.phase = PHASE_RUNNING;
    }
}

void state_abandon_snapshot(struct participant *participant)
{
    struct round_state *round = &participant->round;
    bool has_work_under_way = round->part >= PART_PREFAULTED && round->part <= PART_WRITING;
    if (round->owes_commit || has_work_under_way) {
        ACT(participant, abandon);
    }
    round->owes_commit = false;
    round->part = PART_NONE;
}

void state_fail(struct participant *participant, const struct error *error)
{
    struct round_state *round = &participant->round;
    if (round->phase != PHASE_FAILED) {
        state_release_rank(participant);
        round->failure = *error;
        round->phase = PHASE_FAILED;
    }
    /*
     * Rank 0 keeps the snapshot's directory until the round is called off. Without it the other
     * ranks would fail too, and one of them might be heard before the real cause.
     */
    if (!round->owes_commit) {
        state_abandon_snapshot(participant);
    }
    round->part = PART_NONE;

    if (round->order.step != WIRE__STEP__STEP_UNKNOWN) {
        Wire__Report report = WIRE__REPORT__INIT;
        struct error ignored;
        report.error = round->failure.text;
        report.refused = round->failure.class == ERROR_REFUSED;
        report.try_again = round->may_try_again;
        send_report(participant, &report, REPORT_PLAIN, &ignored);
    }
}

void state_fail_because(struct participant *participant, const char *reason)
{
    struct error error;
    error_format(&error, "%s", reason);
    state_fail(participant, &error);
}

bool state_refuse_for_blocker(struct participant *participant)
{
    struct error reason;
    bool found = ACT(participant, find_blocker, state_is_saving_round(participant), &reason);
    if (found) {
        reason.class = ERROR_REFUSED;
        state_fail(participant, &reason);
    }
    return found;
}
