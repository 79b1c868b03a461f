/* Delegated tasks: who carries them out, and when. */
#include <sys/param.h>

#include "common/clock.h"
#include "libclient/rank/gate/doorbell.h"
#include "libclient/rank/gate/gate_state.h"

/* A thread of the program's that comes within this time is preferred to the agent. */
#define STAND_IN_DELAY_NS (20 * NS_PER_MS)
/* The agent shares a core with a thread that computes, so it does not spin in vain for long. */
#define LONGEST_SPIN_NS (2 * NS_PER_S)
#define IDLE_POLL_NS NS_PER_MS
/* Nearly every drain has begun by this time after the bookmark. */
#define LATE_SERVICE_DELAY_NS (200 * NS_PER_MS)

static struct {
    struct delegated_task task;
    enum task_state state;
    uint64_t serial;
    uint64_t running_serial;
    uint64_t moved_ns;
    uint64_t earliest_ns;
    bool is_assigned;
    bool is_running;
} tasks;

void tasks_withdraw(void)
{
    tasks.is_assigned = false;
    tasks.serial++;
}

bool tasks_have_stale_runner(void)
{
    return tasks.is_running && tasks.running_serial != tasks.serial;
}

/* On a copy, because the agent may look at the task, or replace it, in the meantime. */
void tasks_advance(void)
{
    struct delegated_task task = tasks.task;
    tasks.running_serial = tasks.serial;
    tasks.is_running = true;
    gate_set_attention(GATE_AT_TASK, !(gate_attention & GATE_LOCKING));
    pthread_mutex_unlock(&gate.mutex);

    gate_lock_if_needed();
    uint64_t moves = counter_read(&message_counters.moves);
    enum task_state state =
        task.kind == TASK_TELL ? gate.callbacks.quiescent(&task) : gate.transport->advance(&task);
    bool moved = counter_read(&message_counters.moves) != moves;
    gate_unlock_if_held();
    if (!moved) {
        sched_yield();
    }

    pthread_mutex_lock(&gate.mutex);
    tasks.moved_ns = moved ? clock_now_ns() : tasks.moved_ns;
    tasks.is_running = false;
    gate_set_attention(GATE_AT_TASK, false);
    if (tasks.running_serial != tasks.serial) {
        pthread_cond_broadcast(&gate.changed);
        doorbell_ring();
    } else if (tasks.state == TASK_PENDING) {
        tasks.task = task;
        tasks.state = state;
        if (state != TASK_PENDING) {
            doorbell_ring();
        }
    }
}

/* Without a lock, the transport takes one thread only. */
static bool transport_is_taken(void)
{
    return !(gate_attention & GATE_LOCKING) && abandon_has_thread_inside();
}

/* A drain goes on when it is done, for the sake of its peers. */
static bool is_open_to_runners(void)
{
    if (!tasks.is_assigned || tasks.is_running || transport_is_taken()) {
        return false;
    }
    /* This one comes before the rank has stopped. */
    if (tasks.task.kind == TASK_SERVE && gate_tally_threads().busy > 0) {
        return false;
    }
    return tasks.state == TASK_PENDING ||
           (tasks.state == TASK_DONE && tasks.task.kind != TASK_TELL);
}

bool tasks_want_thread(void)
{
    return is_open_to_runners() && clock_now_ns() >= tasks.earliest_ns;
}

static bool may_stand_in(void)
{
    return gate.transport->allows_stand_in && gate.transport->allows_stand_in();
}

static bool wants_stand_in(void)
{
    return is_open_to_runners() && tasks.task.kind != TASK_TELL &&
           gate_tally_threads().parked == 0 && may_stand_in();
}

/* A thread in an abandoned call will not come to the task, and the rank may have no other. */
static bool may_find_no_runner(void)
{
    return transport_is_taken() ||
           (abandon_has_thread_inside() && gate_tally_threads().parked == 0 && !may_stand_in());
}

uint64_t gate_stand_in(void)
{
    pthread_mutex_lock(&gate.mutex);
    uint64_t now_ns = clock_now_ns();
    uint64_t due_ns =
        wants_stand_in() ? MAX(gate.shut_ns + STAND_IN_DELAY_NS, tasks.earliest_ns) : NO_DEADLINE;
    if (now_ns >= due_ns) {
        tasks_advance();
        /* A thread that has parked meanwhile found the task taken. */
        pthread_cond_signal(&gate.changed);
        bool spins = tasks.state == TASK_PENDING && tasks.task.kind != TASK_SERVE &&
                     now_ns < tasks.moved_ns + LONGEST_SPIN_NS;
        due_ns = spins ? now_ns : now_ns + IDLE_POLL_NS;
    }
    pthread_mutex_unlock(&gate.mutex);
    return due_ns;
}

static void assign(const struct delegated_task *task, uint64_t delay_ns)
{
    tasks.task = *task;
    tasks.state = TASK_PENDING;
    tasks.serial++;
    tasks.moved_ns = clock_now_ns();
    tasks.earliest_ns = tasks.moved_ns + delay_ns;
    tasks.is_assigned = gate.shut;
}

void gate_assign_task(const struct delegated_task *task)
{
    pthread_mutex_lock(&gate.mutex);
    assign(task, 0);
    pthread_cond_signal(&gate.changed);
    pthread_mutex_unlock(&gate.mutex);
}

enum task_state gate_check_task(struct delegated_task *task)
{
    pthread_mutex_lock(&gate.mutex);
    if (tasks.is_assigned && tasks.state == TASK_PENDING && !tasks.is_running &&
        tasks.task.kind != TASK_TELL) {
        tasks.task.is_in_collective = transport_is_taken();
        if (gate.transport->is_needless(&tasks.task)) {
            tasks.state = TASK_DONE;
        } else if (may_find_no_runner()) {
            tasks.state = TASK_IMPOSSIBLE;
        }
    }
    *task = tasks.task;
    enum task_state state = tasks.state;
    pthread_mutex_unlock(&gate.mutex);
    return state;
}

/*
 * A rank that serves may get into a call that needs all its peers, as when MPICH finishes an
 * MPI_Comm_idup, and then cannot give its bookmark. So if the drain is long in coming, they serve.
 */
bool gate_dismiss_task(void)
{
    pthread_mutex_lock(&gate.mutex);
    if (tasks.is_assigned && tasks.task.kind == TASK_ANNOUNCE && gate.transport->must_serve) {
        assign(&(struct delegated_task){.kind = TASK_SERVE}, LATE_SERVICE_DELAY_NS);
    } else {
        tasks_withdraw();
    }
    bool idle = !tasks.is_running;
    pthread_mutex_unlock(&gate.mutex);
    return idle;
}
