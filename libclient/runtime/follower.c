#include "libclient/runtime/follower.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "libclient/profile/reporter.h"
#include "libclient/profile/timeline.h"
#include "libclient/runtime/align.h"
#include "libclient/runtime/awaited.h"
#include "libclient/runtime/doorbell.h"
#include "libclient/runtime/events.h"
#include "libclient/runtime/fence.h"
#include "libclient/runtime/gate_keeper.h"
#include "libclient/runtime/readings.h"
#include "libclient/runtime/safepoint.h"
#include "libclient/runtime/session.h"

enum {
    EXIT_AFTER_CHECKPOINT = 75
};

/* A thread can slip into a collective just as the round begins, and then it rings no bell. */
#define RECHECK_PERIOD_NS (2 * NS_PER_MS)
#define PROGRESS_PERIOD_NS (200 * NS_PER_MS)
/* The agent's own deadline comes first, so that the threads' is only ever a last resort. */
#define LEASE_MARGIN_NS NS_PER_S

static struct follower {
    uint64_t round;
    bool failed;
    bool refused;
    struct error failure;
    uint64_t lease_deadline_ns;

    /* The order that is yet to be answered; its step is unknown if there is none. */
    Wire__Step step;
    uint64_t serial;
    bool saving;
    bool must_park;
    uint64_t patience_deadline_ns;
    uint32_t *publishers;
    size_t publisher_count;

    bool holds_gate;
    bool quiescent;
    bool owes_callback;
    bool awaits_callback;
    uint64_t snapshot;
    uint64_t lease_ns;
    bool has_reported_activity;
    uint64_t reported_moves;
    uint64_t reported_idle_polls;

    bool owes_commit;
    bool writing;
    bool captured;
    uint64_t next_progress_ns;
    struct save_status save;
    bool restored;
} follower;

static void send_report(Wire__Report *report)
{
    timeline_note_report(report);
    report->round = follower.round;
    report->serial = follower.serial;
    follower.step = WIRE__STEP__STEP_UNKNOWN;

    /* The coordinator picks its next order by the rank's state, so that must get there first. */
    session_update_state();
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_REPORT;
    message.report = report;
    session_send(&message);
}

static void release_rank(void)
{
    if (follower.holds_gate) {
        align_watch(false);
        gate_open();
        fence_abandon();
    }
    follower.holds_gate = false;
    follower.quiescent = false;
}

static void abandon_snapshot(void)
{
    if (follower.owes_commit || follower.writing) {
        session.setup.saver->abandon();
    }
    follower.owes_commit = false;
}

static void fail_round(const char *reason, bool refused)
{
    if (!follower.failed) {
        follower.failed = true;
        follower.refused = refused;
        error_format(&follower.failure, "%s", reason);
    }
    release_rank();
    /*
     * Rank 0 keeps the snapshot's directory until the round is called off. Without it the other
     * ranks would fail too, and one of them might be heard before the real cause.
     */
    if (!follower.owes_commit) {
        abandon_snapshot();
    }
    follower.writing = false;
    follower.captured = false;

    if (follower.step != WIRE__STEP__STEP_UNKNOWN) {
        Wire__Report report = WIRE__REPORT__INIT;
        report.error = follower.failure.text;
        report.refused = follower.refused;
        send_report(&report);
    }
}

void follower_abort(const char *reason)
{
    if (follower_is_in_round()) {
        fail_round(reason, false);
        abandon_snapshot();
    }
}

static void report_done(void)
{
    Wire__Report report = WIRE__REPORT__INIT;
    report.paused_ns = gate_paused_ns();
    send_report(&report);
}

static bool refuse_for_obstacle(void)
{
    struct error reason;
    bool found = session_find_obstacle(follower.saving, &reason);
    if (found) {
        fail_round(reason.text, true);
    }
    return found;
}

static void begin_align(const Wire__Order *order)
{
    follower.holds_gate = true;
    follower.patience_deadline_ns = deadline_after(clock_now_ns(), order->patience_ns);
    for (size_t i = 0; i < order->n_targets; i++) {
        align_raise_target(order->targets[i]->context, order->targets[i]->entered);
    }
    if (order->release) {
        align_release();
    }
    align_watch(true);
    gate_begin_aligning();
}

static bool take_blocked_reading(struct gate_census census)
{
    uint64_t moves = counter_read(&ledger.moves);
    uint64_t idle_polls = counter_read(&ledger.idle_polls);
    bool in_mpi =
        census.in_collective || census.aligning || idle_polls != follower.reported_idle_polls;
    bool blocked = follower.has_reported_activity && moves == follower.reported_moves && in_mpi;
    follower.has_reported_activity = true;
    follower.reported_moves = moves;
    follower.reported_idle_polls = idle_polls;
    return blocked;
}

static void report_with_tallies(Wire__Report *report)
{
    readings_add_tallies(report);
    send_report(report);
    readings_clear_tallies(report);
}

/* To the coordinator, a rank on its way to a safepoint is like one inside a collective. */
static struct gate_census take_census(void)
{
    struct gate_census census = gate_take_census();
    if (safepoints_are_enabled() && census.aligning == 0) {
        census.in_collective++;
    }
    return census;
}

static void advance_align(void)
{
    if (refuse_for_obstacle()) {
        return;
    }
    bool behind = align_is_behind();
    timeline_note_behind(behind);
    struct gate_census census = take_census();
    bool settled = !behind && !census.in_collective;
    if (!settled && clock_now_ns() < follower.patience_deadline_ns) {
        return;
    }
    align_watch(false);
    Wire__Report report = WIRE__REPORT__INIT;
    report.behind = behind;
    report.waiting = census.aligning > 0;
    report.in_collective = census.in_collective > 0;
    uint32_t awaited[AWAITED_LIMIT];
    bool has_polled = follower.has_reported_activity &&
                      counter_read(&ledger.idle_polls) != follower.reported_idle_polls;
    awaited_add_to_report(&report, awaited, has_polled);
    report.blocked = take_blocked_reading(census);
    report_with_tallies(&report);
}

static void advance_stop(void)
{
    struct gate_census census = take_census();
    bool stopped =
        census.busy == 0 && !census.in_collective && (census.parked > 0 || !follower.must_park);
    /* After the census, so that nothing can appear between this check and the stop. */
    if (refuse_for_obstacle() || (!stopped && !census.in_collective)) {
        return;
    }
    Wire__Report report = WIRE__REPORT__INIT;
    report.stopped = stopped;
    report.in_collective = census.in_collective > 0;
    report_with_tallies(&report);
}

static void begin_chore(enum chore_kind kind, const Wire__Order *order)
{
    struct chore chore = {
        .kind = kind,
        .round = order->round,
        .quota = order->quota,
        .saving = follower.saving,
    };
    gate_assign_chore(&chore);
}

static bool chore_is_done(struct chore *chore)
{
    enum chore_state state = gate_check_chore(chore);
    if (state == CHORE_FAILED) {
        fail_round(chore->error.text, false);
    }
    return state == CHORE_DONE;
}

static void advance_bookmark(void)
{
    struct chore chore;
    if (!chore_is_done(&chore)) {
        return;
    }
    gate_dismiss_chore();
    Wire__Report report = WIRE__REPORT__INIT;
    report.sent = readings_of_peers(COLUMN_BOOKMARK);
    send_report(&report);
    readings_free(&report.sent->base);
}

static void advance_drain(void)
{
    struct chore chore;
    if (!chore_is_done(&chore)) {
        return;
    }
    Wire__Report report = WIRE__REPORT__INIT;
    report.drained_messages = chore.drained_messages;
    report.drained_bytes = chore.drained_bytes;
    send_report(&report);
}

static bool has_told_program(void)
{
    struct chore chore = {
        .kind = CHORE_TELL, .round = follower.round, .snapshot = follower.snapshot};
    if (follower.owes_callback) {
        follower.owes_callback = false;
        follower.awaits_callback = true;
        gate_assign_chore(&chore);
    }
    if (follower.awaits_callback && chore_is_done(&chore)) {
        follower.awaits_callback = false;
        gate_dismiss_chore();
    }
    return !follower.awaits_callback;
}

static void advance_quiesce(void)
{
    if (!follower.quiescent && gate_dismiss_chore()) {
        session.setup.transport->conclude();
        safepoints.quiescent_rounds++;
        follower.quiescent = true;
    }
    /* When saving, the callback waits for the capture, which has a snapshot and more time. */
    if (follower.quiescent && (follower.saving || has_told_program())) {
        report_done();
    }
}

static void begin_fence(const Wire__Order *order)
{
    free(follower.publishers);
    follower.publishers = must_copy(order->publishers, order->n_publishers, sizeof(uint32_t));
    follower.publisher_count = order->n_publishers;
    struct error error;
    if (fence_enter(order->round, order->blob, &error) < 0) {
        fail_round(error.text, false);
    }
}

static void advance_fence(void)
{
    struct error error;
    int result = fence_poll(&error);
    if (result == 0) {
        return;
    }
    Wire__Report report = WIRE__REPORT__INIT;
    AUTO_FREE ProtobufCBinaryData *blobs = must_alloc(follower.publisher_count, sizeof *blobs);
    report.blobs = blobs;
    for (; result >= 0 && report.n_blobs < follower.publisher_count; report.n_blobs++) {
        uint32_t publisher = follower.publishers[report.n_blobs];
        result = fence_read(follower.round, publisher, &blobs[report.n_blobs], &error);
    }
    if (result < 0) {
        fail_round(error.text, false);
    } else {
        send_report(&report);
    }
    for (size_t i = 0; i < report.n_blobs; i++) {
        free(blobs[i].data);
    }
}

static void prepare_snapshot(void)
{
    Wire__Report report = WIRE__REPORT__INIT;
    struct error error;
    follower.saving = true;
    if (refuse_for_obstacle()) {
        return;
    }
    if (session.setup.saver->prepare(&report.snapshot, &error) < 0) {
        fail_round(error.text, false);
        return;
    }
    follower.owes_commit = true;
    send_report(&report);
}

static void advance_capture(void)
{
    if (follower.quiescent && !has_told_program()) {
        return;
    }
    /* No thread may let itself go in the middle of this, nor in the process restored from it. */
    if (!follower.quiescent || !gate_renew_lease(NO_DEADLINE)) {
        fail_round("was told to capture while it was not quiescent", false);
        return;
    }
    struct error error;
    doorbell_close();
    enum capture_result result = session.setup.saver->capture(follower.snapshot, &error);
    if (result == CAPTURE_RESTORED) {
        follower.restored = true;
        return;
    }
    if (result != CAPTURE_STARTED) {
        fail_round(error.text, result == CAPTURE_REFUSED);
        return;
    }
    follower.writing = true;
    follower.captured = true;
    follower.lease_deadline_ns = deadline_after(clock_now_ns(), follower.lease_ns);
    gate_renew_lease(deadline_after(follower.lease_deadline_ns, LEASE_MARGIN_NS));
    report_done();
}

static void send_progress(void)
{
    Wire__SaveProgress progress = WIRE__SAVE_PROGRESS__INIT;
    progress.round = follower.round;
    progress.written_bytes = follower.save.written_bytes;
    progress.total_bytes = follower.save.total_bytes;
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_SAVE_PROGRESS;
    message.save_progress = &progress;
    session_send(&message);
}

static void watch_writer(void)
{
    struct error error;
    int result = session.setup.saver->poll_writer(&follower.save, &error);
    if (result < 0) {
        fail_round(error.text, false);
    } else if (result > 0) {
        follower.writing = false;
    } else if (clock_now_ns() >= follower.next_progress_ns) {
        follower.next_progress_ns = clock_now_ns() + PROGRESS_PERIOD_NS;
        send_progress();
    }
}

static void advance_save(void)
{
    if (!follower.captured) {
        fail_round("was told to save, and has captured nothing", false);
    } else if (!follower.writing) {
        Wire__Report report = WIRE__REPORT__INIT;
        report.part = &follower.save.part;
        follower.captured = follower.owes_commit;
        send_report(&report);
    }
}

static void commit(const Wire__Order *order)
{
    struct error error;
    if (!follower.owes_commit) {
        fail_round("was told to commit a snapshot that it had not prepared", false);
    } else if (session.setup.saver->commit(order->snapshot, order->parts, order->n_parts, &error) <
               0) {
        fail_round(error.text, false);
    } else {
        follower.owes_commit = false;
        follower.captured = false;
        session.last_snapshot = order->snapshot;
        report_done();
    }
}

static void begin_step(const Wire__Order *order)
{
    switch (order->step) {
    case WIRE__STEP__STEP_PREPARE:
        prepare_snapshot();
        break;
    case WIRE__STEP__STEP_ALIGN:
        begin_align(order);
        break;
    case WIRE__STEP__STEP_STOP:
        follower.holds_gate = true;
        gate_shut();
        follower.owes_callback = events_need_parked_thread();
        follower.must_park = order->must_park || follower.owes_callback;
        break;
    case WIRE__STEP__STEP_BOOKMARK:
        begin_chore(CHORE_ANNOUNCE, order);
        break;
    case WIRE__STEP__STEP_FENCE:
        begin_fence(order);
        break;
    case WIRE__STEP__STEP_DRAIN:
        begin_chore(CHORE_DRAIN, order);
        break;
    case WIRE__STEP__STEP_QUIESCE:
    case WIRE__STEP__STEP_SAVE:
        break;
    case WIRE__STEP__STEP_CAPTURE:
        follower.snapshot = order->snapshot;
        follower.lease_ns = order->lease_ns;
        break;
    case WIRE__STEP__STEP_COMMIT:
        commit(order);
        break;
    case WIRE__STEP__STEP_RESUME:
        release_rank();
        report_done();
        break;
    case WIRE__STEP__STEP_EXIT:
        events_tell_terminate(order->round);
        /* What the program has buffered is in the snapshot, and comes out after the restart. */
        _exit(EXIT_AFTER_CHECKPOINT);
    default:
        fail_round("does not know this step of a round: its ckptd is older than the daemon", false);
    }
}

void follower_forget(void)
{
    free(follower.publishers);
    follower = (struct follower){0};
}

static void begin_round(uint64_t round)
{
    follower_abort("the round was overtaken by another");
    follower_forget();
    follower.round = round;
    if (round > session.last_round) {
        session.last_round = round;
    }
    align_begin_round();
    gate_reset_pause();
}

static bool renew_lease(uint64_t lease_ns)
{
    follower.lease_deadline_ns = deadline_after(clock_now_ns(), lease_ns);
    return gate_renew_lease(deadline_after(follower.lease_deadline_ns, LEASE_MARGIN_NS));
}

static bool needs_directory(Wire__Step step)
{
    return step == WIRE__STEP__STEP_PREPARE || step == WIRE__STEP__STEP_CAPTURE;
}

void follower_take_order(const Wire__Order *order)
{
    timeline_note_order(order);
    reporter_note_order(order);
    follower.step = WIRE__STEP__STEP_UNKNOWN;
    if (order->round != follower.round) {
        begin_round(order->round);
    }
    if (order->step == WIRE__STEP__STEP_ABORT) {
        fail_round("the round was aborted", false);
        abandon_snapshot();
        return;
    }
    follower.step = order->step;
    follower.serial = order->serial;
    follower.saving = follower.saving || order->saving;

    /* The snapshot is committed by the time of an exit, whatever has happened here since. */
    if (order->step != WIRE__STEP__STEP_EXIT &&
        (follower.failed || !renew_lease(order->lease_ns))) {
        fail_round("heard nothing from its daemon in time, and ran on", false);
    } else if (needs_directory(order->step) && !session.directory) {
        fail_round("has no snapshot directory", false);
    } else {
        begin_step(order);
    }
}

void follower_advance(void)
{
    if (follower.restored) {
        return;
    }
    if (follower_is_in_round() && clock_now_ns() >= follower.lease_deadline_ns) {
        follower_abort("heard nothing from its daemon in time, and ran on");
    }
    if (follower.writing) {
        watch_writer();
    }
    switch (follower.step) {
    case WIRE__STEP__STEP_ALIGN:
        advance_align();
        break;
    case WIRE__STEP__STEP_STOP:
        advance_stop();
        break;
    case WIRE__STEP__STEP_BOOKMARK:
        advance_bookmark();
        break;
    case WIRE__STEP__STEP_FENCE:
        advance_fence();
        break;
    case WIRE__STEP__STEP_DRAIN:
        advance_drain();
        break;
    case WIRE__STEP__STEP_QUIESCE:
        advance_quiesce();
        break;
    case WIRE__STEP__STEP_CAPTURE:
        advance_capture();
        break;
    case WIRE__STEP__STEP_SAVE:
        advance_save();
        break;
    default:
        break;
    }
}

static uint64_t earlier(uint64_t first_ns, uint64_t second_ns)
{
    return first_ns < second_ns ? first_ns : second_ns;
}

uint64_t follower_deadline_ns(void)
{
    if (!follower_is_in_round()) {
        return NO_DEADLINE;
    }
    uint64_t deadline_ns = follower.lease_deadline_ns;
    if (follower.step == WIRE__STEP__STEP_ALIGN) {
        deadline_ns = earlier(deadline_ns, follower.patience_deadline_ns);
    }
    if (follower.step == WIRE__STEP__STEP_ALIGN || follower.step == WIRE__STEP__STEP_STOP) {
        deadline_ns = earlier(deadline_ns, clock_now_ns() + RECHECK_PERIOD_NS);
    }
    return follower.writing ? earlier(deadline_ns, follower.next_progress_ns) : deadline_ns;
}

int follower_fd(void)
{
    if (follower.step == WIRE__STEP__STEP_FENCE) {
        return fence_fd();
    }
    return follower.writing ? session.setup.saver->writer_fd() : -1;
}

bool follower_is_in_round(void)
{
    return follower.holds_gate || follower.owes_commit || follower.captured;
}

bool follower_is_saving(void)
{
    return follower.captured;
}

bool follower_was_restored(void)
{
    return follower.restored;
}
