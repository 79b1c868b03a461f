#include "tests/sim/actions.h"

#include <string.h>

#include "daemon/core/base/bounds.h"
#include "daemon/core/base/messages.h"
#include "tests/sim/agent.h"
#include "tests/sim/faults.h"
#include "tests/sim/fence.h"
#include "tests/sim/oracle.h"

static struct thread *thread_of(struct agent *agent)
{
    return agent->thread;
}

static struct simulated_work *work_of(struct agent *agent)
{
    return &agent->work;
}

static void set_gate(struct agent *agent, bool in_round, bool is_shut)
{
    struct thread *thread = agent->thread;
    if (thread->is_shut && !is_shut) {
        oracle_note_opening(thread->rank, agent->work.round);
    }
    thread->in_round = in_round;
    thread->is_shut = is_shut;
    thread->is_abandoned &= is_shut;
    thread_wake(thread);
}

static void send_with_collectives(struct agent *agent, Wire__Report report)
{
    Wire__CollectiveCount counts[MOST_COMMUNICATORS];
    Wire__CollectiveCount *pointers[MOST_COMMUNICATORS];
    report.counts = pointers;
    for (unsigned i = 0; i < program.communicator_count; i++) {
        const struct collective_counter *counter = &agent->thread->counters[i];
        if (counter->context != 0) {
            wire__collective_count__init(&counts[i]);
            counts[i].context = counter->context;
            counts[i].entered = counter->entered - is_abandoned_on(agent->thread, i);
            counts[i].digest = counter->digest;
            pointers[report.n_counts++] = &counts[i];
        }
    }
    agent_send(agent, MESSAGE(REPORT, report, &report));
}

static void send_with_bookmark(struct agent *agent, Wire__Report report)
{
    uint32_t ranks[MOST_RANKS];
    uint64_t counts[MOST_RANKS];
    Wire__PeerCounts sent = WIRE__PEER_COUNTS__INIT;
    sent.ranks = ranks;
    sent.counts = counts;
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        if (agent->thread->sent[rank] > 0) {
            ranks[sent.n_ranks++] = rank;
            counts[sent.n_counts++] = agent->thread->sent[rank];
        }
    }
    report.sent = &sent;
    agent_send(agent, MESSAGE(REPORT, report, &report));
}

static void send_with_blobs(struct agent *agent, Wire__Report report)
{
    ProtobufCBinaryData blobs[MOST_NODES];
    report.blobs = blobs;
    for (; report.n_blobs < agent->work.publisher_count; report.n_blobs++) {
        blobs[report.n_blobs] = fence_read(agent->work.publishers[report.n_blobs]);
    }
    agent_send(agent, MESSAGE(REPORT, report, &report));
}

static bool is_polling(const struct thread *thread)
{
    return thread->activity == ACTIVITY_WAITING && !thread->is_parked;
}

static void fill_set(struct rank_set *set, uint32_t ranks)
{
    FOR_EACH_RANK (rank, ranks) {
        set->ranks[set->count++] = rank;
    }
}

/*
 * The MPI is called by a parked thread, or by the agent for one that computes, unless that has
 * collectives under way. A rank that has nothing to do needs neither.
 */
static enum task_state drain(struct thread *thread, struct delegated_task *task)
{
    if (thread->is_parked || (!thread->is_abandoned && thread->open_starts == 0)) {
        task->drained_messages += thread_drain(thread, task->quota);
    }
    if (thread->received >= task->quota && (thread->is_parked || thread->open_starts == 0)) {
        oracle_note_drained(thread, task->round, task->drained_messages);
        return TASK_DONE;
    }
    return thread->is_abandoned && !thread->is_parked ? TASK_IMPOSSIBLE : TASK_PENDING;
}

static int send_report(void *rank, Wire__Report *report, enum report_contents contents,
                       struct error *error)
{
    struct agent *agent = rank;
    struct thread *thread = thread_of(rank);
    (void)error;
    if (report->behind || report->waiting || report->in_collective) {
        trace("  rank %u at %ju.%u:%s%s%s%s", thread->rank, (uintmax_t)thread->iteration,
              thread->position, report->behind ? " behind" : "", report->waiting ? " waiting" : "",
              report->in_collective ? " inside" : "", report->blocked ? " blocked" : "");
    }
    EXPECT(world.has_faults || !strstr(report->error, "in time"),
           "a lease ran out although nothing was wrong");
    EXPECT(!agent->work.has_run_on || *report->error,
           "rank %u went on with a round after its threads had left it", thread->rank);
    agent_renew_lease(agent);
    switch (contents) {
    case REPORT_COLLECTIVES:
        send_with_collectives(agent, *report);
        break;
    case REPORT_BOOKMARK:
        send_with_bookmark(agent, *report);
        break;
    case REPORT_BLOBS:
        send_with_blobs(agent, *report);
        break;
    case REPORT_PLAIN:
        agent_send(agent, MESSAGE(REPORT, report, report));
        break;
    }
    return 0;
}

static void send_progress(void *rank, Wire__SaveProgress *progress)
{
    struct agent *agent = rank;
    agent_send(agent, MESSAGE(SAVE_PROGRESS, save_progress, progress));
}

static bool find_blocker(void *rank, bool saving, struct error *reason)
{
    (void)rank;
    (void)saving;
    (void)reason;
    return false;
}

static bool is_behind(void *rank)
{
    struct thread *thread = thread_of(rank);
    return thread_is_behind(thread);
}

static struct thread_counts count_threads(void *rank)
{
    struct thread *thread = thread_of(rank);
    bool is_outside = thread->activity == ACTIVITY_OUTSIDE || thread->activity == ACTIVITY_DONE;
    return (struct thread_counts){
        .parked = thread->is_parked,
        .aligning = thread->activity == ACTIVITY_ALIGNING,
        .in_collective = thread->activity == ACTIVITY_COLLECTIVE && !thread->is_abandoned,
        .abandonable = thread_abandonable(thread) >= 0,
        .busy = !is_outside && !thread->is_parked && !thread->is_abandoned,
    };
}

static struct activity_counts count_activity(void *rank)
{
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    /* A waiting thread is not woken for each of its polls, so they are counted here. */
    work->idle_polls += thread->has_polled_in_vain || is_polling(thread);
    return (struct activity_counts){thread->moves, work->idle_polls};
}

static void read_wait_for(void *rank, struct wait_for_clues *clues)
{
    struct thread *thread = thread_of(rank);
    clues->tested = -1;
    fill_set(&clues->named, thread_wait_for(thread));
    fill_set(&clues->peers, thread->peers);
    thread->has_polled_in_vain = is_polling(thread);
}

static bool uses_safepoints(void *rank)
{
    (void)rank;
    return false;
}

static bool has_callback(void *rank)
{
    (void)rank;
    return false;
}

/* Children come and go at random, also just as the rank freezes. */
static bool has_young_child(void *rank)
{
    struct simulated_work *work = work_of(rank);
    work->has_child = one_in(16);
    agent_renew_lease(rank);
    return work->has_child;
}

static uint64_t paused_ns(void *rank)
{
    (void)rank;
    return 0;
}

static void begin_round(void *rank, uint64_t round)
{
    struct agent *agent = rank;
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    EXPECT(round > agent->last_round, "round %ju came after round %ju", (uintmax_t)round,
           (uintmax_t)agent->last_round);
    EXPECT(!work->has_partial_snapshot && work->writer_ends_ns == 0,
           "rank %u has left a snapshot of round %ju behind", thread->rank, (uintmax_t)work->round);
    *work = (struct simulated_work){.round = round,
                                    .frozen_round = work->frozen_round,
                                    .earlier_frozen_round = work->frozen_round};
    agent->last_round = round;
    for (unsigned i = 0; i < program.communicator_count; i++) {
        thread->counters[i].target = 0;
    }
}

/* A thread that finds the lease over lets itself go, as when the agent has been kept waiting. */
static bool renew_lease(void *rank, uint64_t deadline_ns)
{
    struct simulated_work *work = work_of(rank);
    if (thread_of(rank)->in_round && world.now_ns >= work->threads_lease_ns) {
        work->has_run_on = true;
        set_gate(rank, false, false);
    }
    work->threads_lease_ns = deadline_ns;
    return !work->has_run_on;
}

static void begin_aligning(void *rank, const Wire__Order *order)
{
    struct thread *thread = thread_of(rank);
    for (size_t i = 0; i < order->n_targets; i++) {
        for (unsigned j = 0; j < program.communicator_count; j++) {
            struct collective_counter *counter = &thread->counters[j];
            if (counter->context == order->targets[i]->context) {
                counter->target = greater_of(counter->target, order->targets[i]->entered);
            }
        }
    }
    thread->releases += order->release;
    set_gate(rank, true, false);
}

static void shut_gate(void *rank, bool abandons)
{
    struct thread *thread = thread_of(rank);
    thread->is_serving = true;
    set_gate(rank, true, true);
    thread->is_abandoned = abandons && !thread->is_parked && thread_abandonable(thread) >= 0;
}

static void open_gate(void *rank)
{
    struct agent *agent = rank;
    struct simulated_work *work = work_of(rank);
    EXPECT(!work->is_frozen, "a gate was opened for frozen threads");
    set_gate(agent, false, false);
    agent->can_fence &= !work->is_in_fence;
    work->is_in_fence = false;
}

static void assign_task(void *rank, const struct delegated_task *task)
{
    struct simulated_work *work = work_of(rank);
    thread_of(rank)->is_serving = false;
    work->task = *task;
}

static enum task_state check_task(void *rank, struct delegated_task *task)
{
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    enum task_state state = work->task.kind == TASK_DRAIN ? drain(thread, &work->task) : TASK_DONE;
    *task = work->task;
    return state;
}

static bool dismiss_task(void *rank)
{
    (void)rank;
    return true;
}

static void note_quiescent(void *rank)
{
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    oracle_note_quiescent(thread, work->round);
}

static int enter_fence(void *rank, const Wire__Order *order, struct error *error)
{
    struct agent *agent = rank;
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    if (!agent->can_fence) {
        return FAIL(error, ENOTSUP, "cannot fence");
    }
    EXPECT(order->n_publishers < MOST_NODES, "there are more publishers than other nodes");
    for (size_t i = 0; i < order->n_publishers; i++) {
        work->publishers[i] = order->publishers[i];
    }
    work->publisher_count = order->n_publishers;
    work->is_in_fence = true;
    fence_enter(thread->rank, order->round, order->blob);
    return 0;
}

static int poll_fence(void *rank, struct error *error)
{
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    (void)error;
    work->is_in_fence = !fence_is_complete(thread->rank);
    return !work->is_in_fence;
}

static bool has_directory(void *rank)
{
    (void)rank;
    return world.saves;
}

static int prepare(void *rank, uint64_t *snapshot, struct error *error)
{
    struct simulated_work *work = work_of(rank);
    (void)error;
    *snapshot = 1000 + work->round;
    work->has_partial_snapshot = true;
    return 0;
}

static uint64_t prefault(void *rank, uint64_t deadline_ns)
{
    (void)rank;
    (void)deadline_ns;
    return world.now_ns;
}

static int freeze(void *rank, struct error *error)
{
    (void)error;
    struct simulated_work *work = work_of(rank);
    EXPECT(!work->is_frozen, "a rank froze twice");
    work->is_frozen = true;
    work->frozen_round = work->round;
    return 0;
}

static bool is_frozen(void *rank)
{
    return work_of(rank)->is_frozen;
}

static void thaw(void *rank)
{
    struct simulated_work *work = work_of(rank);
    work->is_frozen = false;
    /* A freeze that met a child does not count. */
    work->frozen_round = work->has_child ? work->earlier_frozen_round : work->frozen_round;
}

static void begin_capture(void *rank, uint64_t snapshot)
{
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    for (unsigned other = 0; other < world.ranks; other++) {
        EXPECT(agents[other].work.frozen_round >= work->round,
               "rank %u captured before rank %u had frozen", thread->rank, other);
    }
    EXPECT(!work->has_child, "rank %u captured with a child that it could have waited for",
           thread->rank);
    work->must_capture = true;
    work->snapshot = snapshot;
    work->writer_ends_ns = world.now_ns + random_span(NS_PER_US, 8 * world.work_ns);
    oracle_note_capture(thread->rank, work->round);
}

static int poll_writer(void *rank, struct save_status *status, struct error *error)
{
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    EXPECT(work->writer_ends_ns > 0, "rank %u waits for a writer that it has ended", thread->rank);
    if (world.now_ns < work->writer_ends_ns) {
        return 0;
    }
    work->writer_ends_ns = 0;
    if (faults_fail_write(thread->rank)) {
        return FAIL(error, ENOSPC, "No space left on device");
    }
    oracle_note_durable(thread->rank, work->round);
    wire__saved_part__init(&status->part);
    status->part.rank = thread->rank;
    status->part.bytes = PART_BYTES;
    return 1;
}

static int commit(void *rank, const Wire__Order *order, struct error *error)
{
    struct agent *agent = rank;
    struct thread *thread = thread_of(rank);
    struct simulated_work *work = work_of(rank);
    EXPECT(work->has_partial_snapshot && order->snapshot == work->snapshot,
           "a rank committed a snapshot that it had not prepared");
    if (faults_fail_write(thread->rank)) {
        return FAIL(error, ENOSPC, "No space left on device");
    }
    oracle_check_commit(order);
    work->has_partial_snapshot = false;
    agent->last_snapshot = order->snapshot;
    return 0;
}

static void abandon(void *rank)
{
    struct simulated_work *work = work_of(rank);
    work->has_partial_snapshot = false;
    work->writer_ends_ns = 0;
}

static void exit_rank(void *rank, uint64_t round)
{
    struct agent *agent = rank;
    oracle_check_exit(round);
    agent_exit(agent);
}

const struct participant_actions simulated_actions = {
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
