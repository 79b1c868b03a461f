#include "libclient/rank/agent/actions.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "libclient/rank/agent/events.h"
#include "libclient/rank/agent/fence.h"
#include "libclient/rank/agent/observer.h"
#include "libclient/rank/agent/readings.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/gate/doorbell.h"
#include "libclient/rank/gate/gate_control.h"
#include "libclient/rank/gate/safepoint.h"
#include "libclient/rank/gate/wait_for.h"

enum {
    EXIT_AFTER_CHECKPOINT = 75
};

void actions_clear(struct rank_work *work)
{
    free(work->publishers);
    *work = (struct rank_work){0};
}

static void send_as_it_is(Wire__Report *report)
{
    OBSERVE(note_report, report);
    /* The coordinator picks its next order by the rank's state, so that must get there first. */
    session_update_state();
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_REPORT;
    message.report = report;
    session_send(&message);
}

static int send_with_blobs(const struct rank_work *work, Wire__Report *report, struct error *error)
{
    AUTO_FREE ProtobufCBinaryData *blobs = try_alloc(work->publisher_count, sizeof *blobs);
    if (!blobs) {
        return NO_MEMORY(error, "for the other nodes' bookmarks");
    }
    int result = 0;
    for (size_t i = 0; i < work->publisher_count && result == 0; i++) {
        result = fence_read(report->round, work->publishers[i], &blobs[i], error);
    }
    if (result == 0) {
        report->blobs = blobs;
        report->n_blobs = work->publisher_count;
        send_as_it_is(report);
    }
    for (size_t i = 0; i < work->publisher_count; i++) {
        free(blobs[i].data);
    }
    return result;
}

static int send_report(void *rank, Wire__Report *report, enum report_contents contents,
                       struct error *error)
{
    if (contents == REPORT_BLOBS) {
        return send_with_blobs(rank, report, error);
    }
    struct readings readings __attribute__((cleanup(readings_clear))) = {0};
    if (contents == REPORT_COLLECTIVES) {
        align_watch(false);
    }
    if ((contents == REPORT_COLLECTIVES && !readings_add_collectives(&readings, report)) ||
        (contents == REPORT_BOOKMARK && !readings_add_bookmark(&readings, report))) {
        return NO_MEMORY(error, "for its report");
    }
    send_as_it_is(report);
    return 0;
}

static void send_progress(void *rank, Wire__SaveProgress *progress)
{
    (void)rank;
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_SAVE_PROGRESS;
    message.save_progress = progress;
    session_send(&message);
}

static bool find_blocker(void *rank, bool saving, struct error *reason)
{
    (void)rank;
    return session_find_blocker(saving, reason);
}

static bool is_behind(void *rank)
{
    (void)rank;
    bool behind = align_is_behind();
    OBSERVE(note_behind, behind);
    return behind;
}

static struct thread_counts count_threads(void *rank)
{
    (void)rank;
    return gate_count_threads();
}

static struct activity_counts count_activity(void *rank)
{
    (void)rank;
    return (struct activity_counts){
        .moves = counter_read(&message_counters.moves),
        .idle_polls = counter_read(&message_counters.idle_polls),
    };
}

static void read_wait_for(void *rank, struct wait_for_clues *clues)
{
    (void)rank;
    wait_for_read(clues);
}

static bool uses_safepoints(void *rank)
{
    (void)rank;
    return safepoints_are_enabled();
}

static bool has_callback(void *rank)
{
    (void)rank;
    return events_need_parked_thread();
}

static bool has_young_child(void *rank)
{
    (void)rank;
    return session.setup.saver->has_young_child();
}

static uint64_t paused_ns(void *rank)
{
    (void)rank;
    return gate_paused_ns();
}

static void begin_round(void *rank, uint64_t round)
{
    (void)rank;
    if (round > session.last_round) {
        session.last_round = round;
    }
    align_begin_round();
    gate_reset_pause();
}

static bool renew_lease(void *rank, uint64_t deadline_ns)
{
    (void)rank;
    return gate_renew_lease(deadline_ns);
}

static void begin_aligning(void *rank, const Wire__Order *order)
{
    (void)rank;
    for (size_t i = 0; i < order->n_targets; i++) {
        align_raise_target(order->targets[i]->context, order->targets[i]->entered);
    }
    if (order->release) {
        align_release();
    }
    align_watch(true);
    gate_begin_aligning();
}

static void shut_gate(void *rank, bool abandons)
{
    (void)rank;
    gate_shut(abandons);
}

static void open_gate(void *rank)
{
    (void)rank;
    align_watch(false);
    gate_open();
    fence_abandon();
}

static void assign_task(void *rank, const struct delegated_task *task)
{
    (void)rank;
    gate_assign_task(task);
}

static enum task_state check_task(void *rank, struct delegated_task *task)
{
    (void)rank;
    return gate_check_task(task);
}

static bool dismiss_task(void *rank)
{
    (void)rank;
    return gate_dismiss_task();
}

static void note_quiescent(void *rank)
{
    (void)rank;
    session.setup.transport->conclude();
    safepoints.quiescent_rounds++;
}

static int enter_fence(void *rank, const Wire__Order *order, struct error *error)
{
    struct rank_work *work = rank;
    free(work->publishers);
    work->publishers = try_copy(order->publishers, order->n_publishers, sizeof *work->publishers);
    work->publisher_count = order->n_publishers;
    if (!work->publishers) {
        return NO_MEMORY(error, "to enter the fence");
    }
    return fence_enter(order->round, order->blob, error);
}

static int poll_fence(void *rank, struct error *error)
{
    (void)rank;
    return fence_poll(error);
}

static bool has_directory(void *rank)
{
    (void)rank;
    return session.has_directory;
}

static int prepare(void *rank, uint64_t *snapshot, struct error *error)
{
    (void)rank;
    return session.setup.saver->prepare(snapshot, error);
}

static uint64_t prefault(void *rank, uint64_t deadline_ns)
{
    (void)rank;
    session.setup.saver->prefault(deadline_ns);
    return clock_now_ns();
}

static int freeze(void *rank, struct error *error)
{
    (void)rank;
    /* It is not part of the image. */
    doorbell_close();
    return session.setup.saver->freeze(error);
}

static bool is_frozen(void *rank)
{
    (void)rank;
    return session.setup.saver->is_frozen();
}

static void thaw(void *rank)
{
    (void)rank;
    session.setup.saver->thaw();
}

static void begin_capture(void *rank, uint64_t snapshot)
{
    struct rank_work *work = rank;
    work->must_capture = true;
    work->snapshot = snapshot;
}

static int poll_writer(void *rank, struct save_status *status, struct error *error)
{
    (void)rank;
    return session.setup.saver->poll_writer(status, error);
}

static int commit(void *rank, const Wire__Order *order, struct error *error)
{
    (void)rank;
    int result = session.setup.saver->commit(order->snapshot, order->parts, order->n_parts, error);
    if (result == 0) {
        session.last_snapshot = order->snapshot;
        session.last_snapshot_unix_ns = clock_unix_ns();
    }
    return result;
}

static void abandon(void *rank)
{
    (void)rank;
    session.setup.saver->abandon();
}

static void exit_rank(void *rank, uint64_t round)
{
    if (events_need_thread_at_exit()) {
        thaw(rank);
    }
    events_tell_terminate(round);
    session.setup.saver->leave();
    /* What the program has buffered is in the snapshot, and comes out after the restart. */
    _exit(EXIT_AFTER_CHECKPOINT);
}

const struct participant_actions rank_actions = {
    .send_report = send_report,
    .send_progress = send_progress,
    .find_blocker = find_blocker,
    .is_behind = is_behind,
    .count_threads = count_threads,
    .count_activity = count_activity,
    .read_wait_for = read_wait_for,
    .uses_safepoints = uses_safepoints,
    .has_callback = has_callback,
    .has_young_child = has_young_child,
    .paused_ns = paused_ns,
    .begin_round = begin_round,
    .renew_lease = renew_lease,
    .begin_aligning = begin_aligning,
    .shut_gate = shut_gate,
    .open_gate = open_gate,
    .assign_task = assign_task,
    .check_task = check_task,
    .dismiss_task = dismiss_task,
    .note_quiescent = note_quiescent,
    .enter_fence = enter_fence,
    .poll_fence = poll_fence,
    .has_directory = has_directory,
    .prepare = prepare,
    .prefault = prefault,
    .freeze = freeze,
    .is_frozen = is_frozen,
    .thaw = thaw,
    .begin_capture = begin_capture,
    .poll_writer = poll_writer,
    .commit = commit,
    .abandon = abandon,
    .exit = exit_rank,
};
