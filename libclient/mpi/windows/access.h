/* The operations on a window, and the flushes that complete them. */
#pragma once

#include "libclient/mpi/objects/window.h"
#include "libclient/mpi/requests/control.h"

enum {
    FLUSHES_PER_PROGRESS = 32
};

/* An operation's target, as the real window knows it. */
struct access {
    int result; /* unless it is a success, the operation must not be made */
    int rank;
    MPI_Aint displacement;
    MPI_Win real;
    struct window *window;
    struct target *target; /* NULL if the layer has nothing to note */
};

ALWAYS_INLINE struct access access_begin(MPI_Win handle, int rank, MPI_Aint displacement)
{
    struct window *window = object_of(HANDLE(handle), OBJECT_WIN);
    if (UNLIKELY(!window || !window_has_rank(window, rank))) {
        return (struct access){MPI_SUCCESS, rank, displacement, real_win(handle), NULL, NULL};
    }
    struct target *target = &window->targets[rank];
    bool is_open = window->epochs & (EPOCH_FENCE | EPOCH_LOCK_ALL | EPOCH_UNCHECKED) ||
                   target->lock != LOCK_NONE || target->is_started;
    /* A negative one is left for the MPI to complain of. */
    if (window->places && displacement >= 0) {
        const struct place *place = &window->places[rank];
        rank = place->real_rank;
        displacement = displacement * place->unit + place->real_offset;
    }
    return (struct access){is_open ? MPI_SUCCESS : MPI_ERR_RMA_SYNC,
                           rank,
                           displacement,
                           window->object.real.win,
                           window,
                           target};
}

ALWAYS_INLINE bool access_is_direct(const struct access *access)
{
    return access->window && access->window->is_direct;
}

/* After the call, since another thread's flush may have begun before it. */
ALWAYS_INLINE void access_end(const struct access *access)
{
    if (access->target) {
        access->target->issued_in = access->window->period;
    }
}

static inline bool access_is_unfinished(const struct window *window, int rank)
{
    return window->targets[rank].issued_in == window->period;
}

ALWAYS_INLINE void access_note_finished(struct window *window, int rank)
{
    window->targets[rank].issued_in = window->period - 1;
}

/* Direct operations need only be ordered before whatever the rank does next. */
ALWAYS_INLINE void access_complete_direct(const struct window *window)
{
    if (window->is_direct) {
        atomic_thread_fence(memory_order_seq_cst);
    }
}

/* These two complete operations at both ends, which may take the target's MPI. They never park. */
ALWAYS_INLINE int access_complete(struct window *window, int rank)
{
    access_complete_direct(window);
    access_note_finished(window, rank);
    int real_rank = window_real_rank(window, rank);
    unsigned depth = gate_unlock();
    int result = REAL(Win_flush, real_rank, window->object.real.win);
    gate_relock(depth);
    return result;
}

int access_complete_all(struct window *window);

/* Makes the rank's own stores visible through the window, and the window's to the rank. */
int window_sync(const struct window *window);

int access_refuse_flush(const struct window *window, int rank);

ALWAYS_INLINE bool access_may_flush(const struct window *window, int rank)
{
    return window_has_rank(window, rank) && (window->epochs & (EPOCH_LOCK_ALL | EPOCH_UNCHECKED) ||
                                             window->targets[rank].lock != LOCK_NONE);
}

/*
 * A program may poll by direct operations and flushes alone, and other ranks may need this one's
 * MPI meanwhile. Its flush need not progress when it has nothing to complete.
 */
ALWAYS_INLINE void access_progress_now_and_then(struct window *window)
{
    if (window->is_direct && UNLIKELY(++window->direct_flushes % FLUSHES_PER_PROGRESS == 0)) {
        control_let_progress();
    }
}

ALWAYS_INLINE int window_flush(struct window *window, int rank)
{
    if (UNLIKELY(!access_may_flush(window, rank))) {
        return access_refuse_flush(window, rank);
    }
    access_progress_now_and_then(window);
    /* With threads, operations count as finished while another thread's flush is still at them. */
    if (window->is_direct && !access_is_unfinished(window, rank) && !gate_thread.lock_depth) {
        access_complete_direct(window);
        return MPI_SUCCESS;
    }
    return access_complete(window, rank);
}

int window_flush_all(struct window *window);
int window_flush_local(struct window *window, int rank);
int window_flush_local_all(struct window *window);
