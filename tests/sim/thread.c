#include "tests/sim/thread.h"

#include <stdlib.h>
#include <string.h>

#include "common/list.h"
#include "common/map.h"
#include "common/must.h"
#include "tests/sim/agent.h"

struct thread threads[MOST_RANKS];

struct message {
    struct list entry;
    unsigned source;
    unsigned tag;
    uint64_t iteration;
    uint64_t arrival_ns;
    bool is_stashed;
};

#define MESSAGE_OF(link) CONTAINER_OF(link, struct message, entry)

static struct list inboxes[MOST_RANKS];
static unsigned unmatched[MOST_RANKS][MOST_RANKS]; /* by sender, then receiver */
static uint32_t finalizing;

static void step(void *argument);

static void step_after(struct thread *thread, uint64_t span_ns)
{
    thread->is_wake_due = true;
    schedule(world.now_ns + span_ns, step, thread, &thread->frozen_until_ns);
}

void thread_wake(struct thread *thread)
{
    if (!thread->is_wake_due && thread->activity != ACTIVITY_DONE) {
        step_after(thread, random_span(NS_PER_US, 64 * NS_PER_US));
    }
}

static void wake_all(uint32_t set)
{
    FOR_EACH_RANK (rank, set) {
        if (threads[rank].activity == ACTIVITY_COLLECTIVE ||
            threads[rank].activity == ACTIVITY_WAITING) {
            thread_wake(&threads[rank]);
        }
    }
}

/* NULL in MPI_Finalize. */
static const struct operation *current(const struct thread *thread)
{
    bool is_finalizing = thread->position == program.lengths[thread->rank];
    return is_finalizing ? NULL : &program.bodies[thread->rank][thread->position];
}

static void move_on(struct thread *thread)
{
    thread->activity = ACTIVITY_OUTSIDE;
    if (++thread->position == program.lengths[thread->rank] &&
        thread->iteration < thread->last_iteration) {
        thread->iteration++;
        thread->position = 0;
    }
}

static void note_arrival(void *argument)
{
    const struct thread *thread = argument;
    wake_all(rank_bit(thread->rank));
    agent_ring(thread->rank);
}

static unsigned destination(const struct thread *thread, const struct operation *send)
{
    return send->peer == LAST_SOURCE ? thread->last_source : (unsigned)send->peer;
}

int thread_abandonable(const struct thread *thread)
{
    const struct operation *operation = current(thread);
    bool is_abandonable = thread->activity == ACTIVITY_COLLECTIVE &&
                          operation->kind != OP_DUPLICATE &&
                          program.communicators[operation->communicator].is_counted;
    return is_abandonable ? (int)operation->communicator : -1;
}

uint32_t thread_wait_for(const struct thread *thread)
{
    const struct operation *operation = current(thread);
    if (!operation) {
        return 0;
    }
    if (thread->activity == ACTIVITY_COLLECTIVE) {
        const struct communicator *communicator = &program.communicators[operation->communicator];
        return communicator->is_counted ? 0 : communicator->members;
    }
    bool is_testing = thread->has_polled_in_vain &&
                      (operation->kind == OP_POLL || operation->kind == OP_BUSY_POLL);
    bool is_waiting = thread->activity == ACTIVITY_WAITING && operation->kind <= OP_RECEIVE;
    bool names_one = (is_testing || is_waiting) && operation->peer != ANY_SOURCE;
    return names_one ? rank_bit(destination(thread, operation)) : 0;
}

static void post_message(struct thread *thread, const struct operation *send)
{
    unsigned receiver = destination(thread, send);
    struct message *message = must_alloc(1, sizeof *message);
    message->source = thread->rank;
    message->tag = send->tag;
    message->iteration = thread->iteration;
    message->arrival_ns = world.now_ns + random_span(NS_PER_US, 2 * world.work_ns);
    list_append(&inboxes[receiver], &message->entry);
    unmatched[thread->rank][receiver]++;
    thread->sent[receiver]++;
    thread->peers |= rank_bit(receiver);
    thread->moves++;
    schedule(message->arrival_ns, note_arrival, &threads[receiver], NULL);
}

static bool match_message(struct thread *thread, const struct operation *receive)
{
    LIST_FOR_EACH (entry, &inboxes[thread->rank]) {
        struct message *message = MESSAGE_OF(entry);
        if (message->tag == receive->tag && message->iteration == thread->iteration &&
            message->arrival_ns <= world.now_ns) {
            thread->received += !message->is_stashed;
            thread->moves++;
            thread->last_source = message->source;
            thread->peers |= rank_bit(message->source);
            unmatched[message->source][thread->rank]--;
            wake_all(rank_bit(message->source));
            list_remove(entry);
            free(message);
            return true;
        }
    }
    return false;
}

uint64_t thread_drain(struct thread *thread, uint64_t quota)
{
    uint64_t before = thread->received;
    LIST_FOR_EACH (entry, &inboxes[thread->rank]) {
        struct message *message = MESSAGE_OF(entry);
        if (thread->received < quota && !message->is_stashed &&
            message->arrival_ns <= world.now_ns) {
            message->is_stashed = true;
            thread->received++;
        }
    }
    return thread->received - before;
}

uint64_t thread_count_in_flight(const struct thread *thread)
{
    uint64_t count = 0;
    LIST_FOR_EACH (entry, &inboxes[thread->rank]) {
        count += !MESSAGE_OF(entry)->is_stashed;
    }
    return count;
}

/* By how many collectives the thread is ahead of the slowest in the set. */
static uint64_t lead_over(const struct thread *thread, unsigned communicator, uint32_t set)
{
    uint64_t own = thread->true_entered[communicator];
    uint64_t lead = 0;
    FOR_EACH_RANK (rank, set) {
        uint64_t other = threads[rank].true_entered[communicator];
        lead = other < own && own - other > lead ? own - other : lead;
    }
    return lead;
}

static bool collective_is_complete(const struct thread *thread, const struct operation *operation)
{
    unsigned communicator = operation->communicator;
    uint64_t lead = lead_over(thread, communicator, program.communicators[communicator].members);
    bool is_root = operation->peer == (int)thread->rank;
    if (operation->kind == OP_BROADCAST && !is_root) {
        return lead_over(thread, communicator, rank_bit((unsigned)operation->peer)) == 0;
    }
    bool only_gives = operation->kind == (is_root ? OP_BROADCAST : OP_REDUCE);
    return lead <= (only_gives ? program.window : 0);
}

bool thread_is_behind(const struct thread *thread)
{
    for (unsigned i = 0; i < program.communicator_count; i++) {
        if (thread->counters[i].entered < thread->counters[i].target) {
            return true;
        }
    }
    return false;
}

static void open_collective(struct thread *thread, const struct operation *operation)
{
    unsigned communicator = operation->communicator;
    uint64_t mark = operation->tag ? hash_u64(operation->tag) : 0;
    thread->true_entered[communicator]++;
    thread->true_digest[communicator] += mark;
    if (program.communicators[communicator].is_counted) {
        thread->counters[communicator].entered++;
        thread->counters[communicator].digest += mark;
        thread->moves++;
    }
    wake_all(program.communicators[communicator].members & ~rank_bit(thread->rank));
    if (operation->kind == OP_START) {
        thread->open_starts++;
        move_on(thread);
    } else {
        thread->activity = ACTIVITY_COLLECTIVE;
    }
}

static void serve_flushers(struct thread *thread)
{
    FOR_EACH_RANK (rank, thread->flushers) {
        thread_wake(&threads[rank]);
    }
    thread->flushers = 0;
}

static void begin_flush(struct thread *thread, struct thread *target)
{
    thread->activity = ACTIVITY_FLUSHING;
    target->flushers |= rank_bit(thread->rank);
    /* One that computes, or moves a collective's data, has a step due anyway. */
    thread_wake(target);
}

/* Each of these returns whether the thread goes straight on. */

static bool try_to_open(struct thread *thread)
{
    bool may_open = !thread->in_round || thread->has_slipped || thread_is_behind(thread);
    if (may_open || thread->releases != thread->releases_seen) {
        open_collective(thread, current(thread));
        return true;
    }
    thread->activity = ACTIVITY_ALIGNING;
    thread->is_parked = thread->is_shut;
    thread->has_polled_in_vain = true;
    return false;
}

static bool try_to_leave_collective(struct thread *thread)
{
    const struct operation *operation = current(thread);
    if (!collective_is_complete(thread, operation)) {
        return false;
    }
    if (!thread->has_moved_data && operation->span_ns > 0) {
        thread->has_moved_data = true;
        step_after(thread, operation->span_ns);
        return false;
    }
    if (thread->is_abandoned) {
        thread->is_parked = true;
        return false;
    }
    thread->has_moved_data = false;
    if (operation->kind == OP_DUPLICATE) {
        uint64_t context = hash_u64((thread->iteration + 1) << 8 | (unsigned)operation->peer);
        thread->counters[operation->peer] = (struct collective_counter){.context = context};
    }
    move_on(thread);
    return true;
}

static bool wait_is_over(struct thread *thread, const struct operation *operation)
{
    switch (operation->kind) {
    case OP_SEND:
        return unmatched[thread->rank][destination(thread, operation)] <= program.window;
    case OP_SYNCHRONOUS_SEND:
        return unmatched[thread->rank][destination(thread, operation)] == 0;
    case OP_WAIT:
        thread->open_starts = collective_is_complete(thread, operation) ? 0 : thread->open_starts;
        return thread->open_starts == 0;
    default:
        return match_message(thread, operation);
    }
}

static bool poll_once(struct thread *thread)
{
    const struct operation *operation = current(thread);
    if (!operation && __builtin_popcount(finalizing) == (int)world.ranks) {
        thread->activity = ACTIVITY_DONE;
        return false;
    }
    if (operation && wait_is_over(thread, operation)) {
        move_on(thread);
        return true;
    }
    thread->has_polled_in_vain = true;
    if (operation && (operation->kind == OP_POLL || operation->kind == OP_BUSY_POLL)) {
        thread->moves += operation->kind == OP_BUSY_POLL;
        thread->activity = ACTIVITY_OUTSIDE;
        step_after(thread, operation->span_ns);
    } else {
        thread->is_parked = thread->is_shut;
    }
    return false;
}

static bool try_to_end_flush(struct thread *thread)
{
    bool is_served = !(threads[current(thread)->peer].flushers & rank_bit(thread->rank));
    if (is_served) {
        move_on(thread);
    }
    return is_served;
}

static bool act(struct thread *thread)
{
    const struct operation *operation = current(thread);
    if (operation && operation->kind >= OP_ALLREDUCE && operation->kind != OP_WAIT) {
        thread->releases_seen = thread->releases;
        return try_to_open(thread);
    }
    if (operation && operation->kind == OP_FLUSH) {
        begin_flush(thread, &threads[operation->peer]);
        return false;
    }
    if (!operation) {
        finalizing |= rank_bit(thread->rank);
        wake_all(finalizing);
    } else if (operation->kind == OP_SEND || operation->kind == OP_SYNCHRONOUS_SEND) {
        post_message(thread, operation);
    }
    thread->activity = ACTIVITY_WAITING;
    return true;
}

static bool pass_gate(struct thread *thread)
{
    if (thread->is_shut) {
        thread->is_parked = true;
        return false;
    }
    thread->activity = ACTIVITY_ADMITTED;
    thread->has_slipped = !thread->in_round && one_in(2);
    /* Now and then it loses the processor here, and acts on a gate that has shut since. */
    if (one_in(8)) {
        step_after(thread, random_span(NS_PER_US, world.work_ns));
        return false;
    }
    return true;
}

static bool compute_or_call(struct thread *thread)
{
    const struct operation *operation = current(thread);
    if (operation && operation->kind == OP_COMPUTE) {
        step_after(thread, random_span(operation->span_ns * 3 / 4, operation->span_ns * 2));
        move_on(thread);
        return false;
    }
    thread->activity = ACTIVITY_AT_GATE;
    return true;
}

static bool advance(struct thread *thread)
{
    if (thread->activity > ACTIVITY_ADMITTED) {
        serve_flushers(thread);
    }
    switch (thread->activity) {
    case ACTIVITY_OUTSIDE:
        return compute_or_call(thread);
    case ACTIVITY_AT_GATE:
        return pass_gate(thread);
    case ACTIVITY_ADMITTED:
        return act(thread);
    case ACTIVITY_ALIGNING:
        return try_to_open(thread);
    case ACTIVITY_COLLECTIVE:
        return try_to_leave_collective(thread);
    case ACTIVITY_WAITING:
        return poll_once(thread);
    case ACTIVITY_FLUSHING:
        return try_to_end_flush(thread);
    default:
        return false;
    }
}

static void step(void *argument)
{
    struct thread *thread = argument;
    thread->is_wake_due = false;
    bool has_been_let_out = thread->activity == ACTIVITY_COLLECTIVE && !thread->is_abandoned;
    if (!thread->is_parked || !thread->is_shut || has_been_let_out) {
        thread->is_parked = false;
        while (advance(thread)) {
        }
        agent_ring(thread->rank);
    }
    if (thread->is_parked && thread->is_serving) {
        serve_flushers(thread);
    }
}

void threads_start(void)
{
    memset(unmatched, 0, sizeof unmatched);
    finalizing = 0;
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        struct thread *thread = &threads[rank];
        *thread = (struct thread){.rank = rank, .last_iteration = UINT64_MAX};
        list_init(&inboxes[rank]);
        for (unsigned i = 0; i < program.communicator_count; i++) {
            const struct communicator *communicator = &program.communicators[i];
            bool counts = communicator->is_counted && (communicator->members & rank_bit(rank));
            thread->counters[i].context = counts ? i + 1 : 0;
        }
        thread_wake(thread);
    }
}

void threads_finish_soon(void)
{
    for (unsigned rank = 0; rank < world.ranks && threads[rank].last_iteration == UINT64_MAX;
         rank++) {
        threads[rank].last_iteration = 0;
        FOR_EACH_RANK (partner, program.partners[rank]) {
            if (threads[partner].iteration > threads[rank].last_iteration) {
                threads[rank].last_iteration = threads[partner].iteration;
            }
        }
    }
}

void threads_clear(void)
{
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        LIST_FOR_EACH (entry, &inboxes[rank]) {
            free(MESSAGE_OF(entry));
        }
    }
}
