/*
 * Keeps a synchronous send incomplete until the program receives it, though a drain has pulled it.
 *
 * Before its bookmark, a sender gives NOTICE of each such send that is incomplete. Messages with
 * one envelope keep their order, so it names one by how many it has sent after it. A receiver that
 * has met its quota and finds that message in its stash says HELD, and pulls only once the sender
 * has answered. It sends a RELEASE when the program receives the message. A round may fail between
 * any two of these steps: a notice binds nobody, and all the others outlast it.
 */
#pragma once

#include "libclient/mpi/requests/message.h"

/* The envelopes of the synchronous sends that are in the MPI. */
INTERNAL struct map synchronous_envelopes;

/* After control_open(). */
void synchronous_open(void);

/* The sender's side. */

void synchronous_note_successor(const struct comm *comm, int world_rank, int tag);

/* After each send that is counted, and before synchronous_watch(). */
ALWAYS_INLINE void synchronous_note_send(const struct comm *comm, int world_rank, int tag)
{
    if (UNLIKELY(synchronous_envelopes.count)) {
        synchronous_note_successor(comm, world_rank, tag);
    }
}

/* Before a synchronous send, which is watched once it has started. False if there is no memory. */
bool synchronous_reserve(void);
void synchronous_watch(struct request *send);
/* Its real request is complete. Puts it back to waiting, if its receiver only holds it. */
void synchronous_settle(struct request *send);
/* For one that waits so, and that the program has freed. */
void synchronous_forget(struct request *send);
/* False if there is no memory. */
bool synchronous_give_notice(uint64_t round);

/* The receiver's side. */

/* For want of memory. The round must then fail. */
bool synchronous_has_lost_notice(uint64_t round);
/* With the quota met, and no payload of this round pulled yet. */
void synchronous_hold_noticed(uint64_t round);
bool synchronous_awaits_answers(void);
/* The program is about to receive the message. */
void synchronous_release(const struct message *message);
