#include "libclient/rank/gate/align.h"

#include <pthread.h>
#include <stdio.h>

#include "common/map.h"
#include "common/memory.h"
#include "libclient/rank/gate/doorbell.h"
#include "libclient/rank/gate/gate_control.h"

static struct {
    pthread_mutex_t mutex;
    struct map counters; /* by context */
    /* Every collective counter that is below its target, and some that have caught up since. */
    struct list behind;
    uint64_t round;
    uint64_t releases;
    const struct collective_counter *only_hold; /* if set, no other collective is ever held back */
    _Atomic bool watching;
} align = {
    .mutex = PTHREAD_MUTEX_INITIALIZER,
    .behind = LIST_INIT(align.behind),
};

void collective_counter_rename(struct collective_counter *counter, const char *name)
{
    pthread_mutex_lock(&align.mutex);
    snprintf(counter->name, sizeof counter->name, "%s", name);
    pthread_mutex_unlock(&align.mutex);
}

bool collective_counter_add(struct collective_counter *counter, const char *name)
{
    list_init(&counter->behind_link);
    collective_counter_rename(counter, name);
    pthread_mutex_lock(&align.mutex);
    bool is_added = map_put(&align.counters, counter->context, counter);
    pthread_mutex_unlock(&align.mutex);
    return is_added;
}

void collective_counter_remove(struct collective_counter *counter)
{
    pthread_mutex_lock(&align.mutex);
    map_remove(&align.counters, counter->context);
    list_remove(&counter->behind_link);
    pthread_mutex_unlock(&align.mutex);
}

static bool is_below_target(const struct collective_counter *counter)
{
    return counter->target_round == align.round &&
           counter_read(&counter->entered) < counter->target;
}

/* With `thread`, looks only at the communicators that it may be the one to catch up on. */
static bool find_behind(const struct gate_thread *thread)
{
    LIST_FOR_EACH (link, &align.behind) {
        const struct collective_counter *counter =
            CONTAINER_OF(link, struct collective_counter, behind_link);
        if (!is_below_target(counter)) {
            list_remove(link);
        } else if (!thread || !counter->last_user || counter->last_user == thread) {
            return true;
        }
    }
    return false;
}

static bool may_open(const struct collective_counter *counter)
{
    if (!(gate_attention & GATE_IN_ROUND) || gate_thread.upcalls > 0) {
        return true;
    }
    if (align.only_hold) {
        return counter != align.only_hold || is_below_target(counter);
    }
    if (counter && (!counter->shared || is_below_target(counter))) {
        return true;
    }
    /*
     * A rank that is behind runs freely. Where threads call at once that goes for each by itself:
     * otherwise one would keep raising a target while another catches up, and so on for ever.
     */
    return find_behind(gate_attention & GATE_LOCKING ? &gate_thread : NULL);
}

void align_admit_slowly(struct collective_counter *counter, bool blocking)
{
    pthread_mutex_lock(&align.mutex);
    uint64_t releases = align.releases;
    bool waited = false;
    while (!may_open(counter) && (align.only_hold || releases == align.releases)) {
        pthread_mutex_unlock(&align.mutex);
        if (!waited) {
            gate_begin_align_wait();
            align_finish_slowly();
            waited = true;
        }
        gate_align_idle();
        pthread_mutex_lock(&align.mutex);
    }
    gate_thread.in_collective = blocking;
    if (counter) {
        collective_counter_increment(counter);
    }
    pthread_mutex_unlock(&align.mutex);

    if (waited) {
        gate_end_align_wait();
    }
    if (!blocking) {
        align_finish_slowly();
    }
}

void align_finish_slowly(void)
{
    if (align.watching && !align_is_behind()) {
        doorbell_ring();
    }
}

void align_hold_only_at(const struct collective_counter *counter)
{
    pthread_mutex_lock(&align.mutex);
    align.only_hold = counter;
    pthread_mutex_unlock(&align.mutex);
}

void align_begin_round(void)
{
    pthread_mutex_lock(&align.mutex);
    align.round++;
    pthread_mutex_unlock(&align.mutex);
}

void align_raise_target(uint64_t context, uint64_t target)
{
    pthread_mutex_lock(&align.mutex);
    struct collective_counter *counter = map_get(&align.counters, context);
    if (counter && (counter->target_round != align.round || target > counter->target)) {
        counter->target = target;
        counter->target_round = align.round;
        list_remove(&counter->behind_link);
        list_append(&align.behind, &counter->behind_link);
    }
    pthread_mutex_unlock(&align.mutex);
}

void align_release(void)
{
    pthread_mutex_lock(&align.mutex);
    align.releases++;
    pthread_mutex_unlock(&align.mutex);
}

bool align_is_behind(void)
{
    pthread_mutex_lock(&align.mutex);
    bool behind = find_behind(NULL);
    pthread_mutex_unlock(&align.mutex);
    return behind;
}

void align_watch(bool watching)
{
    align.watching = watching;
}

struct collective_reading *align_read_collective_counts(size_t *count)
{
    pthread_mutex_lock(&align.mutex);
    struct collective_reading *readings = try_alloc(align.counters.count, sizeof *readings);
    *count = 0;
    MAP_FOR_EACH (slot, &align.counters) {
        const struct collective_counter *counter = slot->value;
        if (readings && counter->shared) {
            readings[(*count)++] = (struct collective_reading){
                .context = counter->context,
                .entered = counter_read(&counter->entered) - counter->is_abandoned,
                .digest = counter_read(&counter->digest),
            };
        }
    }
    pthread_mutex_unlock(&align.mutex);
    return readings;
}

void align_name_context(uint64_t context, char name[COLLECTIVE_NAME_SIZE])
{
    pthread_mutex_lock(&align.mutex);
    const struct collective_counter *counter = map_get(&align.counters, context);
    snprintf(name, COLLECTIVE_NAME_SIZE, "%s", counter ? counter->name : "");
    pthread_mutex_unlock(&align.mutex);
}
