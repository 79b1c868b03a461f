/*
 * The rank's side of a round: it carries out the coordinator's orders, one at a time, and reports
 * on each. It has no I/O, no clock and no allocation. Events and their times go in, and actions
 * come out, so the simulator runs this very code. One thread calls it.
 */
#pragma once

#include "libclient/participant/state.h"

/* Also for a restored process, whose round was another job's. */
void participant_init(struct participant *participant, const struct participant_actions *actions,
                      void *rank);

void participant_take_order(struct participant *participant, const Wire__Order *order,
                            uint64_t now_ns);
/* The outcome of begin_capture(). `error` is NULL if the writer has started. */
void participant_take_capture(struct participant *participant, const struct error *error,
                              uint64_t now_ns);
/* Moves the open order on. For whenever something may have changed, and at the deadline. */
void participant_advance(struct participant *participant, uint64_t now_ns);
/* Lets the rank run on, and makes every later order of this round fail with the reason. */
void participant_abort(struct participant *participant, const char *reason);

uint64_t participant_deadline_ns(const struct participant *participant);
/* Unknown if every order has been answered. */
Wire__Step participant_open_step(const struct participant *participant);
bool participant_is_in_round(const struct participant *participant);
/* From the shutting of the gate until the rank is quiescent. */
bool participant_is_stopping(const struct participant *participant);
bool participant_is_writing(const struct participant *participant);
/* The rank has captured, and the snapshot still needs it. */
bool participant_is_saving(const struct participant *participant);
/* The threads are frozen, and the round fails if they must thaw. */
bool participant_is_at_instant(const struct participant *participant);
