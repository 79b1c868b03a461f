/*
 * Communicators. Each has a context: a number that its members agree on and never use again, under
 * which its collectives are counted. One that reaches outside the job is foreign. Its traffic
 * works, but is not counted, so it stands in the way of rounds.
 */
#pragma once

#include "common/map.h"
#include "libclient/mpi/core/object.h"
#include "libclient/mpi/objects/info.h"
#include "libclient/mpi/objects/members.h"
#include "libclient/mpi/objects/topology.h"
#include "libclient/rank/gate/align.h"

struct barrier;

struct comm {
    struct object object;
    struct members *local; /* both NULL if it is foreign */
    struct members *peers; /* whom its ranks address: the remote group, if it has one */
    struct map stash;      /* stash.c's */
    struct collective_counter counter;

    int rank;
    int size;
    int peer_count;
    bool is_inter;
    bool is_world_copy;
    bool is_unborn;  /* its MPI_Comm_idup has not completed */
    bool is_freed;   /* by the program */
    bool is_private; /* the layer's own, such as a file's, which the program never sees */
    uint32_t number; /* carry_over.c's */
    uint64_t children;
    uint64_t persistent_collectives; /* ever made on it */
    struct topology *topology;
    char *name;
    struct hints hints;

    struct barrier *barrier; /* barrier.c's */
    struct list link;
    struct list unused_link;
    MPI_Request farewell; /* deferred_free.c's */

    /* windows/window.c's. */
    MPI_Comm stand_in;
    unsigned reopened_windows;
};

struct comms {
    struct comm world;
    struct comm self;
    struct list tracked; /* all that are not foreign, those two and the unused included */
    struct list unused; /* nothing here refers to them any more; deferred_free.c disposes of them */
};

INTERNAL struct comms comms;

/* NULL for the null handle, or an invalid one. */
ALWAYS_INLINE struct comm *comm_of(MPI_Comm handle)
{
    if (LIKELY(handle == MPI_COMM_WORLD)) {
        return UNLIKELY(!job.is_open) ? NULL : &comms.world;
    }
    if (UNLIKELY(handle == MPI_COMM_SELF)) {
        return job.is_open ? &comms.self : NULL;
    }
    return object_of(HANDLE(handle), OBJECT_COMM);
}

/* Negative for a peer whose messages are not counted, such as MPI_PROC_NULL. */
ALWAYS_INLINE int comm_world_rank(const struct comm *comm, int peer)
{
    bool is_counted = comm->peers && (unsigned)peer < (unsigned)comm->peer_count;
    return is_counted ? members_at(comm->peers, peer) : -1;
}

/* Tells `ckptctl status` what the calling thread is about to wait for. */
ALWAYS_INLINE void comm_show_wait(const struct comm *comm, int peer, int tag)
{
    int world_rank = comm_world_rank(comm, peer);
    gate_begin_wait((struct gate_wait){
        .context = comm->counter.context,
        .peer = world_rank < 0 ? WAIT_FOR_ANY : world_rank,
        .tag = tag == MPI_ANY_TAG ? WAIT_FOR_ANY : tag,
    });
}

/* After job_open(). */
int comms_open(void);

/*
 * These give a real communicator, or the null one, its handle. Call them inside the collective that
 * made it. They differ in how its members come to the same context.
 */

/* All members of the parent made this call. */
MPI_Comm comm_adopt(MPI_Comm real, struct comm *parent);
/* The same, with the parent's ranks and topology. */
MPI_Comm comm_adopt_duplicate(MPI_Comm real, struct comm *parent);
/* Its members have no communicator in common, so they agree on the new one. */
MPI_Comm comm_adopt_agreed(MPI_Comm real, struct comm *parent);
MPI_Comm comm_adopt_dynamic(MPI_Comm real, struct comm *parent);

/* For MPI_Comm_idup: a duplicate whose real handle the caller fills in. NULL without memory. */
struct comm *comm_new_unborn(struct comm *parent);

/* After MPI_Comm_dup. Frees the duplicate if a callback fails. */
int comm_copy_attributes(MPI_Comm original, MPI_Comm *duplicate);

int comm_free(MPI_Comm *handle);
int comm_disconnect(MPI_Comm *handle);
int comm_get_parent(MPI_Comm *handle);
void comm_note_name(MPI_Comm handle, const char *name);
void comm_note_hints(MPI_Comm handle, MPI_Info given);

/* Frees the memory of an unused one, whose real handle the caller has dealt with. */
void comm_dispose(struct comm *comm);
