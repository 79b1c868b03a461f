#include "libclient/mpi/objects/comm.h"

#include <stdio.h>
#include <stdlib.h>

#include "libclient/mpi/core/records.h"
#include "libclient/mpi/objects/attribute.h"
#include "libclient/mpi/objects/errhandler.h"

enum {
    WORLD_CONTEXT = 1,
    SELF_CONTEXT = 2
};

struct comms comms = {
    .tracked = LIST_INIT(comms.tracked),
    .unused = LIST_INIT(comms.unused),
};

/* What MPI_Comm_get_parent gives, until the program frees it. */
static struct comm *spawning_parent;

void comm_dispose(struct comm *comm)
{
    if (comm->local) {
        collective_counter_remove(&comm->counter);
    }
    list_remove(&comm->link);
    list_remove(&comm->unused_link);
    members_release(comm->local);
    members_release(comm->peers);
    topology_release(comm->topology);
    hints_clear(&comm->hints);
    free(comm->name);
    free(comm);
}

static void destroy(struct object *object)
{
    struct comm *comm = (struct comm *)object;
    if (comm->local && !comm->is_unborn) {
        list_append(&comms.unused, &comm->unused_link);
        return;
    }
    if (object->real.comm != PREDEFINED(MPI_COMM_NULL)) {
        REAL(Comm_free, &object->real.comm);
    }
    map_clear(&comm->stash);
    comm_dispose(comm);
}

static const struct object_class comm_class = {OBJECT_COMM, destroy, NULL};

static bool track(struct comm *comm, uint64_t context, const char *name)
{
    comm->counter.context = context;
    comm->counter.shared = comm->is_inter || comm->size > 1;
    list_append(&comms.tracked, &comm->link);
    return collective_counter_add(&comm->counter, name);
}

static void open_predefined(struct comm *comm, MPI_Comm handle, struct members *members, int rank)
{
    comm->object.kind = OBJECT_COMM;
    comm->object.references = 1;
    comm->object.handle = HANDLE(handle);
    comm->object.real.comm = PREDEFINED(handle);
    comm->local = members;
    comm->peers = members_share(members);
    comm->rank = rank;
    comm->size = members->count;
    comm->peer_count = members->count;
}

int comms_open(void)
{
    struct members *everyone = members_of_range(0, job.ranks);
    struct members *alone = members_of_range(job.rank, 1);
    if (!everyone || !alone) {
        members_release(everyone);
        members_release(alone);
        return MPI_ERR_NO_MEM;
    }
    open_predefined(&comms.world, MPI_COMM_WORLD, everyone, job.rank);
    open_predefined(&comms.self, MPI_COMM_SELF, alone, 0);
    comms.world.is_world_copy = true;
    if (!track(&comms.world, WORLD_CONTEXT, "MPI_COMM_WORLD") ||
        !track(&comms.self, SELF_CONTEXT, "MPI_COMM_SELF")) {
        return MPI_ERR_NO_MEM;
    }
    MPI_Comm parent = PREDEFINED(MPI_COMM_NULL);
    REAL(Comm_get_parent, &parent);
    spawning_parent = comm_of(comm_adopt_dynamic(parent, NULL));
    return spawning_parent || parent == PREDEFINED(MPI_COMM_NULL) ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/*
 * For want of memory. The real communicator stays, since the other members have theirs, and for the
 * same reason no restart could make it again. Accepts NULL.
 */
static MPI_Comm give_up(struct comm *comm)
{
    layer_note_lost_record();
    if (comm) {
        comm->object.real.comm = PREDEFINED(MPI_COMM_NULL);
        comm->is_unborn = true;
        object_release(&comm->object);
    }
    return MPI_COMM_NULL;
}

static struct comm *new_comm(const struct comm *parent)
{
    struct comm *comm = object_new(&comm_class, sizeof *comm);
    if (!comm) {
        return NULL;
    }
    list_init(&comm->link);
    list_init(&comm->unused_link);
    list_init(&comm->counter.behind_link);
    if (parent) {
        errhandler_inherit(&comm->object, OBJECT_COMM, parent->object.handle);
    }
    return comm;
}

/* Foreign, until its members are read. This and the next give false if there is no memory. */
static bool describe(struct comm *comm, MPI_Comm real)
{
    if (!comm) {
        return false;
    }
    int is_inter = 0;
    comm->object.real.comm = real;
    REAL(Comm_set_errhandler, real, PREDEFINED(MPI_ERRORS_RETURN));
    REAL(Comm_test_inter, real, &is_inter);
    REAL(Comm_rank, real, &comm->rank);
    REAL(Comm_size, real, &comm->size);
    comm->is_inter = is_inter;
    comm->peer_count = comm->size;
    if (is_inter) {
        REAL(Comm_remote_size, real, &comm->peer_count);
    }
    return is_inter || topology_read(real, &comm->topology);
}

static bool read_members(struct comm *comm)
{
    struct members *local = NULL;
    struct members *peers = NULL;
    bool has_memory = members_of_comm(comm->object.real.comm, false, &local) &&
                      (!comm->is_inter || members_of_comm(comm->object.real.comm, true, &peers));
    peers = comm->is_inter ? peers : members_share(local);
    if (local && peers) {
        comm->local = local;
        comm->peers = peers;
    } else {
        members_release(local);
        members_release(peers);
    }
    return has_memory;
}

static MPI_Comm finish_foreign(struct comm *comm, const char *feature)
{
    blocker_raise(&comm->object.blocker, BLOCKS_ROUNDS, feature, gate_current_function());
    return (MPI_Comm)comm->object.handle;
}

static MPI_Comm finish_tracked(struct comm *comm, uint64_t context)
{
    char name[COLLECTIVE_NAME_SIZE];
    int members = comm->size + (comm->is_inter ? comm->peer_count : 0);
    snprintf(name, sizeof name, "%s's communicator of %d", gate_current_function(), members);
    /* The top bit keeps it from being zero, or one of the predefined. */
    return track(comm, context | UINT64_C(1) << 63, name) ? (MPI_Comm)comm->object.handle
                                                          : give_up(comm);
}

/* The children of one call have no member in common, so the lowest tells them apart. */
static uint64_t child_context(const struct comm *parent, uint64_t birth, const struct comm *child)
{
    int lowest =
        child->local->lowest < child->peers->lowest ? child->local->lowest : child->peers->lowest;
    return hash_u64(hash_u64(hash_u64(parent->counter.context) + birth) + (uint64_t)lowest);
}

static bool is_null(MPI_Comm real)
{
    return real == PREDEFINED(MPI_COMM_NULL);
}

MPI_Comm comm_adopt_agreed(MPI_Comm real, struct comm *parent)
{
    static uint64_t proposals;
    if (is_null(real)) {
        return MPI_COMM_NULL;
    }
    struct comm *comm = new_comm(parent);
    bool has_memory = describe(comm, real) && read_members(comm);
    if (has_memory && !comm->local) {
        return finish_foreign(comm, "a communicator with processes of another job");
    }
    /* Also without memory, since the other members wait in here. */
    uint64_t context = hash_u64(hash_u64(~(uint64_t)job.rank) + proposals++);
    if (has_memory || members_are_of_this_job(real)) {
        unsigned depth = gate_unlock();
        job_maximum(real, &context, 1);
        gate_relock(depth);
    }
    return has_memory ? finish_tracked(comm, context) : give_up(comm);
}

MPI_Comm comm_adopt(MPI_Comm real, struct comm *parent)
{
    if (!parent || !parent->local) {
        return comm_adopt_agreed(real, parent);
    }
    uint64_t birth = parent->children++;
    if (is_null(real)) {
        return MPI_COMM_NULL;
    }
    struct comm *comm = new_comm(parent);
    if (!describe(comm, real) || !read_members(comm)) {
        return give_up(comm);
    }
    if (!comm->local) {
        return finish_foreign(comm, "a communicator whose members cannot be read");
    }
    return finish_tracked(comm, child_context(parent, birth, comm));
}

static MPI_Comm duplicate(struct comm *parent, MPI_Comm real)
{
    uint64_t birth = parent->children++;
    struct comm *comm = new_comm(parent);
    if (!comm) {
        return give_up(NULL);
    }
    comm->object.real.comm = real;
    comm->local = members_share(parent->local);
    comm->peers = members_share(parent->peers);
    comm->topology = topology_share(parent->topology);
    comm->rank = parent->rank;
    comm->size = parent->size;
    comm->peer_count = parent->peer_count;
    comm->is_inter = parent->is_inter;
    comm->is_world_copy = parent->is_world_copy;
    return parent->local ? finish_tracked(comm, child_context(parent, birth, comm))
                         : finish_foreign(comm, parent->object.blocker.feature);
}

MPI_Comm comm_adopt_duplicate(MPI_Comm real, struct comm *parent)
{
    return parent ? duplicate(parent, real) : comm_adopt_agreed(real, parent);
}

struct comm *comm_new_unborn(struct comm *parent)
{
    struct comm *comm = comm_of(duplicate(parent, PREDEFINED(MPI_COMM_NULL)));
    if (comm) {
        comm->is_unborn = true;
    }
    return comm;
}

MPI_Comm comm_adopt_dynamic(MPI_Comm real, struct comm *parent)
{
    if (is_null(real)) {
        return MPI_COMM_NULL;
    }
    struct comm *comm = new_comm(parent);
    return describe(comm, real) ? finish_foreign(comm, "dynamic processes") : give_up(comm);
}

int comm_copy_attributes(MPI_Comm original, MPI_Comm *duplicate)
{
    int result = attributes_copy(HANDLE(original), HANDLE(*duplicate));
    if (result != MPI_SUCCESS) {
        comm_free(duplicate);
    }
    return result;
}

static int let_go(MPI_Comm *handle, bool disconnects)
{
    struct comm *comm = object_of(HANDLE(*handle), OBJECT_COMM);
    if (!comm || comm->is_freed) {
        return MPI_ERR_COMM;
    }
    int result = attributes_delete_all(comm->object.handle);
    if (result == MPI_SUCCESS && disconnects && !comm->local) {
        unsigned depth = gate_unlock();
        result = REAL(Comm_disconnect, &comm->object.real.comm);
        gate_relock(depth);
    }
    if (result != MPI_SUCCESS) {
        return result;
    }
    if (comm == spawning_parent) {
        spawning_parent = NULL;
    }
    comm->is_freed = true;
    object_release(&comm->object);
    *handle = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int comm_free(MPI_Comm *handle)
{
    return let_go(handle, false);
}

int comm_disconnect(MPI_Comm *handle)
{
    return let_go(handle, true);
}

int comm_get_parent(MPI_Comm *handle)
{
    *handle = spawning_parent ? (MPI_Comm)spawning_parent->object.handle : MPI_COMM_NULL;
    return MPI_SUCCESS;
}

void comm_note_name(MPI_Comm handle, const char *name)
{
    struct comm *comm = comm_of(handle);
    if (!comm) {
        return;
    }
    free(comm->name);
    comm->name = layer_record_text(name);
    if (comm->local && *name) {
        collective_counter_rename(&comm->counter, name);
    }
}

/* Later hints add to earlier ones. */
void comm_note_hints(MPI_Comm handle, MPI_Info given)
{
    struct comm *comm = comm_of(handle);
    if (comm) {
        hints_merge(&comm->hints, real_info(given));
    }
}
