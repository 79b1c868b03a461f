/* The agent's side of the gate. Nothing here waits: the doorbell rings when an answer may change.
 */
#pragma once

#include <stddef.h>

#include "libclient/participant/actions.h"
#include "libclient/rank/gate/gate.h"
#include "libclient/rank/gate/transport.h"

/* The program's own callbacks, which its parked threads run. */
struct gate_callbacks {
    enum task_state (*quiescent)(struct delegated_task *task);
    void (*resumed)(void);
};

/* When the agent starts, and again in a restored process. */
void gate_prepare(const struct transport *transport, struct gate_callbacks callbacks);
const struct transport *gate_transport(void);

void gate_set_profiling(bool profiling);

/* Threads run, and those that come to a collective ask align.h first. */
void gate_begin_aligning(void);
/* With `abandons`, threads inside a collective count as stopped, if they can: see abandon.h. */
void gate_shut(bool abandons);
/* Ends the round. */
void gate_open(void);

/* How long the rank has stood still since the last reset. */
uint64_t gate_paused_ns(void);
void gate_reset_pause(void);

/*
 * Past this deadline the program's threads open the gate themselves, so that an agent which is
 * stuck cannot hold the job. Returns false if they already have, in this round.
 */
bool gate_renew_lease(uint64_t deadline_ns);
/* For when the agent is stuck. Safe in a signal handler. */
void gate_cut_lease(void);

struct thread_counts gate_count_threads(void);

/* Has a parked thread do the task, now or as soon as there is one. */
void gate_assign_task(const struct delegated_task *task);
/*
 * If no thread has come to park for a while, since the rank computes, the caller does a little of
 * the task itself. Returns when to call again.
 */
uint64_t gate_stand_in(void);
/* Copies the task out, with its results. */
enum task_state gate_check_task(struct delegated_task *task);
/* Returns true once no thread is at it. */
bool gate_dismiss_task(void);

struct gate_call {
    const char *function;
    struct gate_wait wait;
    bool in_collective;
    bool parked;
};

/* The calls that threads are inside. Returns how many were stored. */
size_t gate_list_calls(struct gate_call *calls, size_t capacity);

/* For align.h: around the time that the calling thread waits to open a collective. */
void gate_begin_align_wait(void);
void gate_end_align_wait(void);
/* One turn of that wait. */
void gate_align_idle(void);

/* In the child of a fork(), which has no agent. */
void gate_forget_round(void);
/* Around a freeze, so that no frozen thread has it. */
void gate_hold_mutex(void);
void gate_release_mutex(void);
