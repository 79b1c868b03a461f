/* The frame of every generated wrapper, and all that those may call. */
#pragma once

#include "common/memory.h"
#include "libclient/mpi/collectives/barrier.h"
#include "libclient/mpi/collectives/collective.h"
#include "libclient/mpi/collectives/group_collective.h"
#include "libclient/mpi/collectives/payload.h"
#include "libclient/mpi/collectives/plain_call.h"
#include "libclient/mpi/collectives/repeatable.h"
#include "libclient/mpi/core/tools.h"
#include "libclient/mpi/deferred_free.h"
#include "libclient/mpi/lifecycle.h"
#include "libclient/mpi/objects/attribute.h"
#include "libclient/mpi/objects/datatype.h"
#include "libclient/mpi/objects/environment.h"
#include "libclient/mpi/objects/errhandler.h"
#include "libclient/mpi/objects/file.h"
#include "libclient/mpi/objects/group.h"
#include "libclient/mpi/objects/op.h"
#include "libclient/mpi/objects/session.h"
#include "libclient/mpi/objects/unsupported.h"
#include "libclient/mpi/p2p/buffered.h"
#include "libclient/mpi/p2p/completion.h"
#include "libclient/mpi/p2p/exchange.h"
#include "libclient/mpi/p2p/partitioned.h"
#include "libclient/mpi/p2p/point_to_point.h"
#include "libclient/mpi/p2p/probe.h"
#include "libclient/mpi/p2p/shortcut.h"
#include "libclient/mpi/requests/generalized.h"
#include "libclient/mpi/windows/access.h"
#include "libclient/mpi/windows/active.h"
#include "libclient/mpi/windows/direct.h"
#include "libclient/mpi/windows/locks.h"
#include "libclient/mpi/windows/properties.h"
#include "libclient/mpi/windows/window.h"
#include "libclient/rank/agent/layer.h"

#define EXPORTED __attribute__((visibility("default")))

/*
 * Parts of an MPI, such as its file I/O, call its public functions with real handles. A restored
 * process's MPI cannot: it is in the lower half, and does not see the layer.
 */
ALWAYS_INLINE bool call_is_from_mpi(void)
{
    return UNLIKELY(half_thread.inside_mpi) && !half_restarted;
}

ALWAYS_INLINE const char *call_mark(const char *function)
{
    if (UNLIKELY(!gate_thread.enrolled)) {
        layer_enrol_thread();
    }
    return gate_mark(function);
}

/* Passes the gate, and returns whether the call is to be counted for the profile. */
bool call_enter_slowly(const char *outer);
void call_count(uint64_t bytes);

/* Gives what call_end() needs. `bytes` is worked out only if the rank is profiled. */
#define CALL_BEGIN(function, bytes)                                          \
    __extension__({                                                          \
        const char *outer_ = call_mark(function);                            \
        if (UNLIKELY(gate_needs_attention()) && call_enter_slowly(outer_)) { \
            call_count(bytes);                                               \
        }                                                                    \
        outer_;                                                              \
    })

static inline const char *call_begin(const char *function)
{
    return CALL_BEGIN(function, 0);
}

void call_enter_query_slowly(const char *outer, bool is_counted);

/*
 * For a call that changes nothing in the layer, and so takes no lock. The thread that holds the
 * lock may be inside a reduction's function, and wait there for a mutex of this one's, such as
 * Python's.
 */
ALWAYS_INLINE const char *call_begin_query(const char *function, bool is_counted)
{
    const char *outer = call_mark(function);
    if (UNLIKELY(gate_needs_attention())) {
        call_enter_query_slowly(outer, is_counted);
    }
    return outer;
}

/* An error is raised on `subject`, or on MPI_COMM_WORLD if that is no valid handle of this kind. */
ALWAYS_INLINE int call_end(const char *outer, int result, enum object_kind kind, handle_t subject)
{
    if (UNLIKELY(result != MPI_SUCCESS)) {
        return errhandler_leave_and_raise(outer, result, kind, subject);
    }
    gate_leave(outer);
    return result;
}

/* In place of a function whose handles the layer cannot translate. Raises an error. */
int call_unavailable(const char *function);
