/*
 * Blocking collectives that only move or combine data, and that a restart can therefore make anew:
 * see rank/gate/abandon.h. Their input must be intact then, so with MPI_IN_PLACE it is copied.
 */
#pragma once

#include "libclient/mpi/collectives/collective.h"
#include "libclient/mpi/collectives/payload.h"
#include "libclient/rank/gate/abandon.h"

enum {
    /* From this many elements on, a barrier costs a reduction less than a copy would. */
    REPEATABLE_LARGE_COUNT = 1 << 17,
    REPEATABLE_ROOM_BYTES = 256,
};

struct repeatable {
    struct abandonable_call call;
    bool can_repeat;
    unsigned lock_depth;
    void *copy; /* NULL if no input is kept */
    int copy_bytes;
    struct transfer input;
    char room[REPEATABLE_ROOM_BYTES];
};

ALWAYS_INLINE void repeatable_init(struct repeatable *repeatable, struct comm *context)
{
    repeatable->call.counter = context ? &context->counter : NULL;
    repeatable->call.must_repeat = false;
    repeatable->can_repeat = context != NULL;
    repeatable->copy = NULL;
}

/*
 * All members of a reduction give the same count. So for a large one they can wait for each other
 * in the layer's barrier, where a round can stop them.
 */
ALWAYS_INLINE bool repeatable_meets_first(const struct comm *context, MPI_Count count)
{
    return UNLIKELY(count >= REPEATABLE_LARGE_COUNT) && context && context->local &&
           !context->is_inter;
}

/* For MPI_IN_PLACE. Each keeps the input, or else leaves the call one that cannot be repeated. */

/* `first` counts in extents of the datatype. */
void repeatable_keep(struct repeatable *repeatable, void *buffer, MPI_Aint first, MPI_Count count,
                     MPI_Datatype datatype);
/* A negative index stands for none. */
void repeatable_keep_block(struct repeatable *repeatable, void *buffer, struct counts counts,
                           struct counts displacements, int index, MPI_Datatype datatype);
void repeatable_keep_reduced(struct repeatable *repeatable, void *buffer, MPI_Count count,
                             MPI_Datatype datatype);
void repeatable_keep_nothing(struct repeatable *repeatable);

/* Negative for counts that the MPI will complain of. */
MPI_Count repeatable_total(const struct comm *context, struct counts counts);

void repeatable_put_back(struct repeatable *repeatable);
void repeatable_release(struct repeatable *repeatable);

ALWAYS_INLINE void repeatable_enter(struct repeatable *repeatable, struct comm *context)
{
    collective_begin(context, true);
    repeatable->lock_depth = gate_unlock();
}

/* Returns whether the call is to be made again. */
ALWAYS_INLINE bool repeatable_leave(struct repeatable *repeatable)
{
    abandon_withdraw(&repeatable->call);
    gate_relock(repeatable->lock_depth);
    if (UNLIKELY(repeatable->call.must_repeat)) {
        repeatable->call.must_repeat = false;
        repeatable_put_back(repeatable);
        return true;
    }
    if (UNLIKELY(repeatable->copy) && repeatable->copy != repeatable->room) {
        repeatable_release(repeatable);
    }
    return false;
}

/* Counts the collective and runs `statement`, in which handles are to be translated. */
#define REPEATABLE_RUN(repeatable, context, statement)         \
    do {                                                       \
        repeatable_enter(repeatable, context);                 \
        if (__builtin_setjmp((repeatable)->call.entry) == 0) { \
            if (LIKELY((repeatable)->can_repeat)) {            \
                abandon_offer(&(repeatable)->call);            \
            }                                                  \
            statement;                                         \
        }                                                      \
    } while (UNLIKELY(repeatable_leave(repeatable)))

/* The same for a recorded call, which it takes over. */
int repeatable_run_recipe(struct comm *context, struct recipe *recipe, bool is_in_place);
