/* What the gate's own files share. Unless it says otherwise, a function here needs the mutex. */
#pragma once

#include <pthread.h>

#include "libclient/rank/gate/gate_control.h"

struct gate_state {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    const struct transport *transport;
    struct gate_callbacks callbacks;
    struct list threads;

    _Atomic bool shut;
    uint64_t shut_ns; /* when it last was */
    _Atomic uint64_t lease_deadline_ns;
    bool lease_lapsed;

    /* The rank stands still while the gate is shut, or while a thread waits to align. */
    unsigned pause_causes;
    uint64_t paused_since_ns;
    uint64_t paused_ns;
};

extern struct gate_state gate;

#define THREAD_AT(entry) CONTAINER_OF(entry, struct gate_thread, link)

/* gate.c */

void gate_set_attention(unsigned bit, bool value);
struct thread_counts gate_tally_threads(void);
/* These three go without the mutex, and the last without the transport's lock. */
void gate_lock_if_needed(void);
void gate_unlock_if_held(void);
void gate_park(void);

/* tasks.c */

bool tasks_want_thread(void);
/* Drops the mutex meanwhile. */
void tasks_advance(void);
void tasks_withdraw(void);
/* One of an earlier round may not have come back yet. */
bool tasks_have_stale_runner(void);

/* abandon.c */

/* Once each thread either has seen the gate shut, or has had its offer seen. */
void abandon_take_offers(void);
void abandon_release_threads(void);
void abandon_note_restored(void);
/* Whether a thread is still inside the transport, in a collective that was abandoned. */
bool abandon_has_thread_inside(void);
