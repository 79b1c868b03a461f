/*
 * The rank's part in alignment: it counts the collectives entered on each communicator, and during
 * a round holds back a thread that would open one past the target.
 */
#pragma once

#include <stddef.h>

#include "libclient/rank/gate/gate.h"

enum {
    COLLECTIVE_NAME_SIZE = 64
};

/* One communicator's count. The transport embeds it, and sets `context` and `shared` to add it. */
struct collective_counter {
    uint64_t context; /* the same on all members; zero if it is not counted */
    bool shared;      /* it has other members */
    counter_t entered;
    counter_t digest;
    _Atomic(const struct gate_thread *) last_user;
    _Atomic bool is_abandoned; /* its last collective, which then counts as not entered */

    /* The rest is align.c's. */
    uint64_t target;
    uint64_t target_round;
    struct list behind_link;
    char name[COLLECTIVE_NAME_SIZE];
};

/* False if there is no memory. It may be removed all the same. */
bool collective_counter_add(struct collective_counter *counter, const char *name)
    __attribute__((warn_unused_result));
void collective_counter_remove(struct collective_counter *counter);
void collective_counter_rename(struct collective_counter *counter, const char *name);

ALWAYS_INLINE void collective_counter_increment(struct collective_counter *counter)
{
    counter_add(&counter->entered, 1);
    counter_add(&message_counters.moves, 1);
    atomic_store_explicit(&counter->last_user, &gate_thread, memory_order_relaxed);
}

ALWAYS_INLINE void align_show_wait(const struct collective_counter *counter)
{
    gate_begin_wait(
        (struct gate_wait){counter ? counter->context : 0, WAIT_FOR_NONE, WAIT_FOR_NONE});
}

/* For a thread that has just seen that there is no round. */
ALWAYS_INLINE void align_count(struct collective_counter *counter, bool blocking)
{
    atomic_store_explicit(&gate_thread.in_collective, blocking, memory_order_relaxed);
    if (counter) {
        collective_counter_increment(counter);
    }
}

void align_admit_slowly(struct collective_counter *counter, bool blocking);
void align_finish_slowly(void);

/*
 * Before a collective; as with gate_idle(), the thread may park here. Without a collective counter,
 * it is one whose members have no communicator in common, and which none of them leaves before all
 * are in.
 */
ALWAYS_INLINE void align_admit(struct collective_counter *counter, bool blocking)
{
    if (blocking) {
        align_show_wait(counter);
    }
    if (UNLIKELY(gate_needs_attention() & GATE_IN_ROUND)) {
        align_admit_slowly(counter, blocking);
        return;
    }
    align_count(counter, blocking);
}

/* After a blocking one. */
ALWAYS_INLINE void align_finish(void)
{
    atomic_store_explicit(&gate_thread.in_collective, false, memory_order_relaxed);
    gate_end_wait();
    if (UNLIKELY(gate_needs_attention() & GATE_IN_ROUND)) {
        align_finish_slowly();
    }
}

/* From now on threads wait at this collective counter alone, and no release lets them past it. */
void align_hold_only_at(const struct collective_counter *counter);

/* The agent's side. */

struct collective_reading {
    uint64_t context;
    uint64_t entered;
    uint64_t digest;
};

/* Forgets the targets of the round before. */
void align_begin_round(void);
void align_raise_target(uint64_t context, uint64_t target);
/* Each thread that is now waiting may open one collective. */
void align_release(void);
bool align_is_behind(void);
/* Whether the doorbell rings when the rank may have caught up. */
void align_watch(bool watching);

/* Of every shared collective counter. The caller frees the result, which is NULL without memory. */
struct collective_reading *align_read_collective_counts(size_t *count);
/* Gives an empty name for an unknown context. */
void align_name_context(uint64_t context, char name[COLLECTIVE_NAME_SIZE]);
