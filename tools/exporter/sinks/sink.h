/*
 * A place that records go to: a bounded queue, and a thread that empties it. Files and the LDMS
 * library can both block, so the event loop never touches them.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "common/list.h"

struct record_label {
    const char *stream; /* a constant */
    uint64_t sequence;
    bool is_profile;
};

struct record {
    struct list link;
    struct record_label label;
    size_t length; /* without the NUL that ends the text */
    char text[];
};

#define RECORD_OF(entry) CONTAINER_OF(entry, struct record, link)

struct lane {
    struct list records;
    size_t bytes;
};

struct sink {
    const char *name;
    pthread_t thread;
    int wake_fd; /* readable when the queue is no longer empty, or the sink is closing */

    pthread_mutex_t mutex;
    /* Profiles have a lane of their own, so that a flood of them cannot push a round out. */
    struct lane lanes[2];
    bool is_overflowing;

    _Atomic bool is_closing;
    _Atomic bool is_up;
    /* Each record that was offered is in exactly one of these. */
    _Atomic uint64_t pending;
    _Atomic uint64_t delivered;
    _Atomic uint64_t dropped;
};

/* The thread runs `work`, which returns once the sink is closing and it can deliver no more. */
int sink_start(struct sink *sink, const char *name, void *(*work)(void *), void *argument,
               struct error *error);

/* Never waits. If the lane is full, its oldest records are dropped. */
void sink_offer(struct sink *sink, struct record_label label, const char *text, size_t length);

/* Lets it deliver until the deadline, and says what is lost. A stuck thread is left behind. */
void sink_close(struct sink *sink, uint64_t deadline_ns);

/* The rest is for the sink's thread. */

/* The oldest record, or NULL. It stays pending until it is settled. */
struct record *sink_take(struct sink *sink);
/* Counts it, and frees it. */
void sink_settle(struct sink *sink, struct record *record, bool is_delivered);
/* Until it is woken, `other_fd` is readable or the deadline has passed. `other_fd` may be -1. */
void sink_wait(struct sink *sink, int other_fd, uint64_t deadline_ns);
