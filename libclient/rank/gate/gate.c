#include "libclient/rank/gate/gate_state.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "libclient/rank/gate/doorbell.h"

static void do_nothing(void)
{
}

struct gate_hooks gate_hooks = {.begin_pause = do_nothing, .end_pause = do_nothing};
THREAD_LOCAL struct gate_thread gate_thread;
_Atomic unsigned gate_attention = GATE_LOCKING;

/* Never taken with gate.mutex held. */
static pthread_mutex_t transport_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic unsigned transport_lock_waiters;

struct gate_state gate = {
    .mutex = PTHREAD_MUTEX_INITIALIZER,
    .changed = PTHREAD_COND_INITIALIZER,
    .threads = LIST_INIT(gate.threads),
    .lease_deadline_ns = NO_DEADLINE,
};

static pthread_key_t departure_key;

static void depart(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&gate.mutex);
    list_remove(&gate_thread.link);
    gate_thread.enrolled = false;
    pthread_mutex_unlock(&gate.mutex);
}

static void create_departure_key(void)
{
    pthread_key_create(&departure_key, depart);
}

void gate_enrol(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_departure_key);
    pthread_setspecific(departure_key, &gate_thread);

    pthread_mutex_lock(&gate.mutex);
    list_append(&gate.threads, &gate_thread.link);
    gate_thread.enrolled = true;
    pthread_mutex_unlock(&gate.mutex);
}

void gate_set_attention(unsigned bit, bool value)
{
    if (value) {
        atomic_fetch_or(&gate_attention, bit);
    } else {
        atomic_fetch_and(&gate_attention, ~bit);
    }
}

void gate_set_locking(bool locking)
{
    gate_set_attention(GATE_LOCKING, locking);
}

void gate_set_profiling(bool profiling)
{
    gate_set_attention(GATE_PROFILING, profiling);
}

unsigned gate_drop_lock(void)
{
    unsigned depth = gate_thread.lock_depth;
    gate_thread.lock_depth = 0;
    pthread_mutex_unlock(&transport_lock);
    return depth;
}

void gate_retake_lock(unsigned depth)
{
    if (pthread_mutex_trylock(&transport_lock) != 0) {
        atomic_fetch_add(&transport_lock_waiters, 1);
        pthread_mutex_lock(&transport_lock);
        atomic_fetch_sub(&transport_lock_waiters, 1);
    }
    gate_thread.lock_depth = depth;
}

void gate_lock_if_needed(void)
{
    if (gate_thread.lock_depth > 0) {
        gate_thread.lock_depth++;
    } else if (gate_attention & GATE_LOCKING) {
        gate_retake_lock(1);
    }
}

void gate_unlock_if_held(void)
{
    if (gate_thread.lock_depth > 1) {
        gate_thread.lock_depth--;
    } else if (gate_thread.lock_depth == 1) {
        gate_drop_lock();
    }
}

static void begin_pause(void)
{
    if (gate.pause_causes++ == 0) {
        gate.paused_since_ns = clock_now_ns();
    }
}

static uint64_t paused_so_far_ns(void)
{
    uint64_t current_ns = gate.pause_causes > 0 ? clock_now_ns() - gate.paused_since_ns : 0;
    return gate.paused_ns + current_ns;
}

static void end_pause(void)
{
    gate.paused_ns = paused_so_far_ns();
    gate.paused_since_ns = clock_now_ns();
    gate.pause_causes--;
}

static void set_shut(bool shut)
{
    if (gate.shut == shut) {
        return;
    }
    gate.shut = shut;
    if (shut) {
        gate.shut_ns = clock_now_ns();
        begin_pause();
    } else {
        end_pause();
        tasks_withdraw();
        abandon_release_threads();
        pthread_cond_broadcast(&gate.changed);
    }
}

static void end_round(void)
{
    set_shut(false);
    gate_set_attention(GATE_IN_ROUND, false);
    gate.lease_deadline_ns = NO_DEADLINE;
}

static void enforce_lease(void)
{
    if (clock_now_ns() >= gate.lease_deadline_ns) {
        gate.lease_lapsed = true;
        end_round();
    }
}

/*
 * A round can fail in the middle of a task. At any thread level that may be in the hands of a
 * thread which only came for MPI_Wtime, and then the one that communicates has to wait for it.
 */
static bool is_closed(void)
{
    return gate.shut || gate_attention & GATE_AT_TASK;
}

/* Never for long, since gate_cut_lease() wakes nobody. */
static void sleep_until_changed(void)
{
    uint64_t deadline_ns = gate.lease_deadline_ns;
    uint64_t latest_ns = clock_now_ns() + NS_PER_S;
    struct timespec until = deadline_as_timespec(deadline_ns < latest_ns ? deadline_ns : latest_ns);
    pthread_cond_clockwait(&gate.changed, &gate.mutex, CLOCK_MONOTONIC, &until);
}

void gate_cut_lease(void)
{
    gate.lease_deadline_ns = 0;
}

void gate_park(void)
{
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    gate_hooks.begin_pause();
    pthread_mutex_lock(&gate.mutex);
    gate_thread.parked = true;
    doorbell_ring();
    while (is_closed()) {
        if (tasks_want_thread()) {
            tasks_advance();
        } else {
            sleep_until_changed();
        }
        enforce_lease();
    }
    gate_thread.parked = false;
    pthread_mutex_unlock(&gate.mutex);
    gate_hooks.end_pause();
    gate.callbacks.resumed();
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

/* A call from a callback or a signal handler cannot park: the MPI is in the middle of something. */
static bool must_park(bool nested)
{
    atomic_thread_fence(memory_order_seq_cst);
    return is_closed() && !nested && gate_thread.upcalls == 0;
}

void gate_enter_slowly(bool nested)
{
    if (must_park(nested)) {
        gate_park();
    }
    gate_lock_if_needed();
}

void gate_enter_unlocked(bool nested)
{
    if (must_park(nested)) {
        gate_park();
    }
    /* Leaving must not give up the lock of the call that this one is in. */
    if (gate_thread.lock_depth > 0) {
        gate_thread.lock_depth++;
    }
}

void gate_lock(void)
{
    if (gate_thread.lock_depth == 0) {
        gate_lock_if_needed();
    }
}

/* A thread that polls would otherwise win the lock back for ever. */
static void let_others_lock(void)
{
    if (transport_lock_waiters > 0) {
        sched_yield();
    }
}

void gate_leave_slowly(void)
{
    if (gate_is_profiling()) {
        gate_hooks.switch_call();
    }
    gate_unlock_if_held();
    let_others_lock();
    if (gate.shut && !gate_current_function()) {
        doorbell_ring();
    }
}

void gate_idle_slowly(void)
{
    bool parking = must_park(false);
    if (!parking && transport_lock_waiters == 0) {
        return;
    }
    unsigned depth = gate_unlock();
    if (parking) {
        gate_park();
    }
    let_others_lock();
    gate_relock(depth);
}

void gate_begin_align_wait(void)
{
    gate_hooks.begin_pause();
    pthread_mutex_lock(&gate.mutex);
    gate_thread.aligning = true;
    begin_pause();
    pthread_mutex_unlock(&gate.mutex);
}

void gate_end_align_wait(void)
{
    pthread_mutex_lock(&gate.mutex);
    gate_thread.aligning = false;
    end_pause();
    pthread_mutex_unlock(&gate.mutex);
    gate_hooks.end_pause();
}

void gate_align_idle(void)
{
    gate.transport->progress();
    if (clock_now_ns() >= gate.lease_deadline_ns) {
        pthread_mutex_lock(&gate.mutex);
        enforce_lease();
        pthread_mutex_unlock(&gate.mutex);
    }
    gate_idle();
    sched_yield();
}

static int membarrier(int command)
{
    return (int)syscall(SYS_membarrier, command, 0, 0);
}

const struct transport *gate_transport(void)
{
    return gate.transport;
}

void gate_prepare(const struct transport *transport, struct gate_callbacks callbacks)
{
    gate.callbacks = callbacks;
    gate.transport = transport;
    pthread_mutex_lock(&gate.mutex);
    abandon_note_restored();
    pthread_mutex_unlock(&gate.mutex);
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) < 0) {
        gate_set_attention(GATE_FENCING, true);
    }
}

/* Afterwards each thread either has seen the gate's state, or has had its own mark seen. */
static void publish_state(bool shut)
{
    pthread_mutex_lock(&gate.mutex);
    if (!gate.lease_lapsed) {
        gate_set_attention(GATE_IN_ROUND, true);
        set_shut(shut);
    }
    pthread_mutex_unlock(&gate.mutex);
    membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void gate_begin_aligning(void)
{
    if (gate.shut || !(gate_attention & GATE_IN_ROUND)) {
        publish_state(false);
    }
}

void gate_shut(bool abandons)
{
    publish_state(true);
    pthread_mutex_lock(&gate.mutex);
    if (abandons && gate.shut) {
        abandon_take_offers();
    }
    pthread_mutex_unlock(&gate.mutex);
    if (gate.transport->must_serve && gate.transport->must_serve()) {
        gate_assign_task(&(struct delegated_task){.kind = TASK_SERVE});
    }
}

void gate_open(void)
{
    pthread_mutex_lock(&gate.mutex);
    end_round();
    gate.lease_lapsed = false;
    pthread_mutex_unlock(&gate.mutex);
}

void gate_hold_mutex(void)
{
    pthread_mutex_lock(&gate.mutex);
}

void gate_release_mutex(void)
{
    pthread_mutex_unlock(&gate.mutex);
}

void gate_reset_pause(void)
{
    pthread_mutex_lock(&gate.mutex);
    gate.paused_ns = 0;
    gate.paused_since_ns = clock_now_ns();
    pthread_mutex_unlock(&gate.mutex);
}

uint64_t gate_paused_ns(void)
{
    pthread_mutex_lock(&gate.mutex);
    uint64_t paused_ns = paused_so_far_ns();
    pthread_mutex_unlock(&gate.mutex);
    return paused_ns;
}

bool gate_renew_lease(uint64_t deadline_ns)
{
    pthread_mutex_lock(&gate.mutex);
    bool valid = !gate.lease_lapsed;
    if (valid) {
        if (deadline_ns < gate.lease_deadline_ns) {
            pthread_cond_broadcast(&gate.changed);
        }
        gate.lease_deadline_ns = deadline_ns;
    }
    pthread_mutex_unlock(&gate.mutex);
    return valid;
}

struct thread_counts gate_tally_threads(void)
{
    struct thread_counts threads = {.busy = tasks_have_stale_runner()};
    LIST_FOR_EACH (link, &gate.threads) {
        const struct gate_thread *thread = THREAD_AT(link);
        threads.parked += thread->parked;
        threads.aligning += thread->aligning;
        threads.abandonable += thread->offered != NULL;
        threads.in_collective += thread->in_collective && !thread->abandoned;
        threads.busy += thread->function && !thread->parked && !thread->abandoned;
    }
    return threads;
}

struct thread_counts gate_count_threads(void)
{
    pthread_mutex_lock(&gate.mutex);
    struct thread_counts threads = gate_tally_threads();
    pthread_mutex_unlock(&gate.mutex);
    return threads;
}

size_t gate_list_calls(struct gate_call *calls, size_t capacity)
{
    size_t count = 0;
    pthread_mutex_lock(&gate.mutex);
    LIST_FOR_EACH (link, &gate.threads) {
        const struct gate_thread *thread = THREAD_AT(link);
        struct gate_call call = {
            .function = thread->function,
            .wait = {thread->wait_context, thread->wait_peer, thread->wait_tag},
            .in_collective = thread->in_collective,
            .parked = thread->parked || thread->aligning,
        };
        if (call.function && count < capacity) {
            calls[count++] = call;
        }
    }
    pthread_mutex_unlock(&gate.mutex);
    return count;
}

void gate_forget_round(void)
{
    pthread_mutex_init(&gate.mutex, NULL);
    gate.shut = false;
    gate_set_attention(GATE_IN_ROUND | GATE_AT_TASK, false);
}
