#include "libclient/participant/quiescing.h"

#define FIRST_STOP_TIMEOUT_NS (100 * NS_PER_MS)

static void stand_by(struct participant *participant)
{
    state_release_rank(participant);
    participant->round.phase = PHASE_STANDING_BY;
    state_report(participant, (Wire__Report)WIRE__REPORT__INIT, REPORT_COLLECTIVES);
}

void quiescing_begin_align(struct participant *participant, const Wire__Order *order)
{
    if (order->stand_by) {
        stand_by(participant);
        return;
    }
    participant->round.phase = PHASE_ALIGNING;
    participant->round.order.deadline_ns = deadline_after(participant->now_ns, order->timeout_ns);
    ACT(participant, begin_aligning, order);
}

/* To the coordinator, a rank on its way to a safepoint is like one inside a collective. */
static struct thread_counts count_threads(struct participant *participant)
{
    struct thread_counts threads = ACT(participant, count_threads);
    if (ACT(participant, uses_safepoints) && threads.aligning == 0) {
        threads.in_collective++;
    }
    return threads;
}

/* A rank that polls is in no call between its polls, so for that one there is only a guess. */
static void add_wait_for(Wire__Report *report, struct wait_for_clues *clues, bool has_polled)
{
    struct rank_set *ranks = &clues->named;
    bool only_polls = ranks->count == 0 && has_polled && !report->waiting && !report->in_collective;
    if (only_polls && clues->tested >= 0) {
        ranks->ranks[ranks->count++] = (uint32_t)clues->tested;
    } else if (only_polls) {
        ranks = &clues->peers;
        report->wait_for_is_guess = true;
    }
    report->wait_for = ranks->ranks;
    report->n_wait_for = ranks->count;
}

static void report_wave(struct participant *participant, bool behind, struct thread_counts threads)
{
    struct round_state *round = &participant->round;
    struct activity_counts activity = ACT(participant, count_activity);
    bool has_polled =
        round->waves > 0 && activity.idle_polls != round->reported_activity.idle_polls;
    bool has_stood_still = round->waves > 0 && activity.moves == round->reported_activity.moves;
    round->reported_activity = activity;
    round->waves++;

    Wire__Report report = WIRE__REPORT__INIT;
    report.behind = behind;
    report.waiting = threads.aligning > 0;
    report.in_collective = threads.in_collective > 0;
    report.abandonable = threads.abandonable > 0;
    report.blocked = has_stood_still && (report.waiting || report.in_collective || has_polled);
    struct wait_for_clues clues = {0};
    ACT(participant, read_wait_for, &clues);
    add_wait_for(&report, &clues, has_polled);
    state_report(participant, report, REPORT_COLLECTIVES);
}

void quiescing_advance_align(struct participant *participant)
{
    if (state_refuse_for_blocker(participant)) {
        return;
    }
    bool behind = ACT(participant, is_behind);
    struct thread_counts threads = count_threads(participant);
    bool is_settled = !behind && threads.in_collective == 0;
    if (is_settled || participant->now_ns >= participant->round.order.deadline_ns) {
        report_wave(participant, behind, threads);
    }
}

/*
 * A thread may be stuck in a call that seldom blocks, for want of a rank that is parked: MPICH
 * finishes an MPI_Comm_idup that way. So a stop that takes long is given up, which opens the gates
 * for a while. Each attempt gets longer, in case the rank is merely slow.
 */
void quiescing_begin_stop(struct participant *participant, const Wire__Order *order)
{
    struct round_state *round = &participant->round;
    round->phase = PHASE_STOPPED;
    round->callback = ACT(participant, has_callback) ? CALLBACK_DUE : CALLBACK_NONE;
    round->order.must_park = order->must_park || round->callback == CALLBACK_DUE;
    /* Regions do not hold a thread's stack, from which the call would be made anew. */
    bool can_abandon = !round->order.must_park && !ACT(participant, uses_safepoints);
    ACT(participant, shut_gate, order->abandon && can_abandon);
    if (!order->abandon) {
        round->stop_timeout_ns = 2 * round->stop_timeout_ns + FIRST_STOP_TIMEOUT_NS;
    }
    round->order.deadline_ns = deadline_after(
        participant->now_ns, order->abandon ? FIRST_STOP_TIMEOUT_NS : round->stop_timeout_ns);
}

void quiescing_advance_stop(struct participant *participant)
{
    const struct open_order *order = &participant->round.order;
    struct thread_counts threads = count_threads(participant);
    bool stopped = threads.busy == 0 && threads.in_collective == 0 &&
                   (threads.parked > 0 || !order->must_park);
    bool is_stuck =
        (threads.busy > 0 || order->may_abandon) && participant->now_ns >= order->deadline_ns;
    /* After the count, so that nothing can appear between this check and the stop. */
    if (state_refuse_for_blocker(participant)) {
        return;
    }
    if (stopped || threads.in_collective > 0 || is_stuck) {
        Wire__Report report = WIRE__REPORT__INIT;
        report.stopped = stopped;
        report.in_collective = threads.in_collective > 0;
        state_report(participant, report, REPORT_COLLECTIVES);
    }
}

static void assign_task(struct participant *participant, enum task_kind kind, uint64_t quota)
{
    struct delegated_task task = {
        .kind = kind,
        .round = participant->round.number,
        .quota = quota,
        .snapshot = participant->round.order.snapshot,
        .saving = state_is_saving_round(participant),
    };
    ACT(participant, assign_task, &task);
}

static bool task_is_done(struct participant *participant, struct delegated_task *task)
{
    enum task_state state = ACT(participant, check_task, task);
    if (state == TASK_FAILED) {
        state_fail_because(participant, task->error.text);
    } else if (state == TASK_IMPOSSIBLE) {
        participant->round.may_try_again = true;
        state_fail_because(participant, "has messages to drain while it is inside a collective");
    }
    return state == TASK_DONE;
}

void quiescing_begin_bookmark(struct participant *participant, const Wire__Order *order)
{
    (void)order;
    assign_task(participant, TASK_ANNOUNCE, 0);
}

void quiescing_advance_bookmark(struct participant *participant)
{
    struct delegated_task task;
    if (task_is_done(participant, &task)) {
        ACT(participant, dismiss_task);
        state_report(participant, (Wire__Report)WIRE__REPORT__INIT, REPORT_BOOKMARK);
    }
}

void quiescing_begin_fence(struct participant *participant, const Wire__Order *order)
{
    struct error error;
    if (ACT(participant, enter_fence, order, &error) < 0) {
        state_fail(participant, &error);
    }
}

void quiescing_advance_fence(struct participant *participant)
{
    struct error error;
    int result = ACT(participant, poll_fence, &error);
    if (result < 0) {
        state_fail(participant, &error);
    } else if (result > 0) {
        state_report(participant, (Wire__Report)WIRE__REPORT__INIT, REPORT_BLOBS);
    }
}

void quiescing_begin_drain(struct participant *participant, const Wire__Order *order)
{
    assign_task(participant, TASK_DRAIN, order->quota);
}

void quiescing_advance_drain(struct participant *participant)
{
    struct delegated_task task;
    if (task_is_done(participant, &task)) {
        Wire__Report report = WIRE__REPORT__INIT;
        report.drained_messages = task.drained_messages;
        report.drained_bytes = task.drained_bytes;
        state_report(participant, report, REPORT_PLAIN);
    }
}

bool quiescing_has_told_program(struct participant *participant)
{
    struct round_state *round = &participant->round;
    if (round->callback == CALLBACK_DUE) {
        round->callback = CALLBACK_RUNNING;
        assign_task(participant, TASK_TELL, 0);
    }
    struct delegated_task task;
    if (round->callback == CALLBACK_RUNNING && task_is_done(participant, &task)) {
        round->callback = CALLBACK_NONE;
        ACT(participant, dismiss_task);
    }
    return round->callback == CALLBACK_NONE;
}

void quiescing_advance_quiesce(struct participant *participant)
{
    struct round_state *round = &participant->round;
    if (round->phase == PHASE_STOPPED && ACT(participant, dismiss_task)) {
        ACT(participant, note_quiescent);
        round->phase = PHASE_QUIESCENT;
    }
    if (round->phase == PHASE_RUNNING || round->phase == PHASE_ALIGNING ||
        round->phase == PHASE_STANDING_BY) {
        state_fail_because(participant, "was called quiescent while it was not stopped");
    }
    /* When saving, the callback waits for the capture, which has a snapshot and more time. */
    if (round->phase == PHASE_QUIESCENT &&
        (state_is_saving_round(participant) || quiescing_has_told_program(participant))) {
        Wire__Report report = WIRE__REPORT__INIT;
        report.paused_ns = ACT(participant, paused_ns);
        report.wants_freeze =
            state_is_saving_round(participant) && !ACT(participant, uses_safepoints);
        state_report(participant, report, REPORT_PLAIN);
    }
}
