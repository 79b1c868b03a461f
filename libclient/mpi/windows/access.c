#include "libclient/mpi/windows/access.h"

int access_complete_all(struct window *window)
{
    access_complete_direct(window);
    window->period++;
    unsigned depth = gate_unlock();
    int result = REAL(Win_flush_all, window->object.real.win);
    gate_relock(depth);
    return result;
}

int window_sync(const struct window *window)
{
    access_complete_direct(window);
    return REAL(Win_sync, window->object.real.win);
}

int access_refuse_flush(const struct window *window, int rank)
{
    if (rank == MPI_PROC_NULL) {
        return MPI_SUCCESS;
    }
    return window_has_rank(window, rank) ? MPI_ERR_RMA_SYNC : MPI_ERR_RANK;
}

static bool may_flush_all(const struct window *window)
{
    return window->epochs & (EPOCH_LOCK_ALL | EPOCH_UNCHECKED) || window->lock_count > 0;
}

int window_flush_all(struct window *window)
{
    access_progress_now_and_then(window);
    return may_flush_all(window) ? access_complete_all(window) : MPI_ERR_RMA_SYNC;
}

int window_flush_local(struct window *window, int rank)
{
    if (!access_may_flush(window, rank)) {
        return access_refuse_flush(window, rank);
    }
    access_progress_now_and_then(window);
    access_complete_direct(window);
    int real_rank = window_real_rank(window, rank);
    unsigned depth = gate_unlock();
    int result = REAL(Win_flush_local, real_rank, window->object.real.win);
    gate_relock(depth);
    return result;
}

int window_flush_local_all(struct window *window)
{
    if (!may_flush_all(window)) {
        return MPI_ERR_RMA_SYNC;
    }
    access_progress_now_and_then(window);
    access_complete_direct(window);
    unsigned depth = gate_unlock();
    int result = REAL(Win_flush_local_all, window->object.real.win);
    gate_relock(depth);
    return result;
}
