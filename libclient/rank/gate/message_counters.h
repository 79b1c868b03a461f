/*
 * The rank's message counts. They are 64-bit and never reset.
 *
 * Only a thread inside the gate writes them, and one at a time, so a plain load and store does for
 * an increment. The agent may read at any moment; its figures are exact once the rank has stopped.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/hints.h"

typedef _Atomic uint64_t counter_t;

static inline uint64_t counter_read(const counter_t *counter)
{
    return atomic_load_explicit(counter, memory_order_relaxed);
}

static inline void counter_add(counter_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, counter_read(counter) + amount, memory_order_relaxed);
}

static inline void counter_subtract(counter_t *counter, uint64_t amount)
{
    atomic_store_explicit(counter, counter_read(counter) - amount, memory_order_relaxed);
}

struct peer_counters {
    counter_t sent;
    counter_t received;
    counter_t sent_by_transport; /* its own messages, which are drained like the program's */
    bool listed;
};

struct message_counters {
    /* By rank. Only the pages of peers that this rank talks to are ever touched. */
    struct peer_counters *peers;
    uint32_t *listed_ranks;
    _Atomic uint32_t listed_count;

    counter_t received; /* from everyone, the transport's own included: what a quota is about */

    /* Counted as received, and not yet given to the program. */
    counter_t held_messages;
    counter_t held_bytes;

    /* Between them, these tell a rank that is blocked from one that computes. */
    counter_t moves;
    counter_t idle_polls;
};

INTERNAL struct message_counters message_counters;

/* False if there is no memory. */
bool message_counters_open(int ranks) __attribute__((warn_unused_result));
void message_counters_list_peer(int rank);

ALWAYS_INLINE struct peer_counters *message_counters_of(int rank)
{
    struct peer_counters *peer = &message_counters.peers[rank];
    if (UNLIKELY(!peer->listed)) {
        message_counters_list_peer(rank);
    }
    return peer;
}

ALWAYS_INLINE void message_counters_add_send(int rank)
{
    counter_add(&message_counters_of(rank)->sent, 1);
    counter_add(&message_counters.moves, 1);
}

ALWAYS_INLINE void message_counters_add_receive(int rank)
{
    counter_add(&message_counters_of(rank)->received, 1);
    counter_add(&message_counters.received, 1);
    counter_add(&message_counters.moves, 1);
}

static inline void message_counters_hold(uint64_t bytes)
{
    counter_add(&message_counters.held_messages, 1);
    counter_add(&message_counters.held_bytes, bytes);
}

static inline void message_counters_hand_over(uint64_t bytes)
{
    counter_subtract(&message_counters.held_messages, 1);
    counter_subtract(&message_counters.held_bytes, bytes);
}
