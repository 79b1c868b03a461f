/* A participant's state, and the transitions that the steps of a round share. */
#pragma once

#include "common/clock.h"
#include "libclient/participant/actions.h"

/* The agent's own deadline comes first, so that the threads' is only ever a last resort. */
#define LEASE_MARGIN_NS NS_PER_S

/*
 * How far the program is held.
 *
 *   RUNNING ─► ALIGNING ◄─► STOPPED ─► QUIESCENT ─► RUNNING, and from any of them to FAILED
 *                 ▲▼
 *             STANDING_BY
 */
enum phase {
    PHASE_RUNNING,
    PHASE_ALIGNING,
    PHASE_STANDING_BY, /* it runs freely, while the round waits for other ranks */
    PHASE_STOPPED,     /* the gate is shut, though threads may still be on their way to it */
    PHASE_QUIESCENT,
    PHASE_FAILED, /* it runs on, and answers each further order of the round with the failure */
};

/* The rank's part of the snapshot goes through these in order, and back to the first if it fails.
 */
enum part_state {
    PART_NONE,
    PART_WANTED,
    PART_PREFAULTED,
    PART_CAPTURING,
    PART_WRITING,
    PART_DURABLE,
    PART_REPORTED,
};

/* The program's callback for quiescence, which runs once in a round. */
enum callback_state {
    CALLBACK_NONE,
    CALLBACK_DUE,
    CALLBACK_RUNNING,
};

/* An image needs all of the program's threads to stand still, also those outside MPI. */
enum thread_state {
    THREADS_FREE,
    THREADS_AT_INSTANT, /* frozen, while other ranks may be yet to capture */
    THREADS_FROZEN_FOR_GOOD,
};

/* The order that is yet to be answered. */
struct open_order {
    Wire__Step step; /* unknown if there is none */
    uint64_t serial;
    uint64_t lease_ns;
    uint64_t snapshot;
    uint64_t deadline_ns; /* at which ALIGN and STOP report, and a freeze looks again */
    bool must_park;
    bool must_freeze;
    bool may_abandon;
};

struct round_state {
    uint64_t number;
    enum phase phase;
    enum part_state part;
    enum callback_state callback;
    enum thread_state threads;
    bool owes_commit; /* it has prepared the snapshot, as only rank 0 does */
    struct open_order order;

    struct error failure;
    bool may_try_again; /* the failure came only of abandoning a collective */
    uint64_t lease_deadline_ns;
    uint64_t stop_timeout_ns; /* of the latest attempt to stop */
    unsigned waves;           /* of alignment, that it has reported on */
    struct activity_counts reported_activity;
    uint64_t child_deadline_ns; /* of its wait for a child; zero until it meets one */
    uint64_t next_progress_ns;
    struct save_status save;
};

struct participant {
    const struct participant_actions *actions;
    void *rank;
    uint64_t now_ns; /* of the event at hand */
    struct round_state round;
};

/* Calls an action. */
#define ACT(participant, action, ...) \
    ((participant)->actions->action((participant)->rank, ##__VA_ARGS__))

bool state_holds_gate(const struct participant *participant);
bool state_is_saving_round(const struct participant *participant);

/* Both answer the open order. */
void state_report(struct participant *participant, Wire__Report report,
                  enum report_contents contents);
void state_report_done(struct participant *participant);

bool state_renew_lease(struct participant *participant);
void state_thaw(struct participant *participant);
void state_release_rank(struct participant *participant);
void state_abandon_snapshot(struct participant *participant);

/* Lets the rank run on. This order and each later one of the round are answered with the error. */
void state_fail(struct participant *participant, const struct error *error);
void state_fail_because(struct participant *participant, const char *reason);
/* Fails the round, and returns true, if something that the program uses stands in its way. */
bool state_refuse_for_blocker(struct participant *participant);
