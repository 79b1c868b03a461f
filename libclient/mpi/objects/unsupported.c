#include "libclient/mpi/objects/unsupported.h"

#include <stdlib.h>

#include "common/memory.h"

static struct {
    const char *name;
    enum blocker_scope scope;
    unsigned uses;
    struct blocker blocker;
} features[] = {
    [FEATURE_PORTS] = {.name = "an open port", .scope = BLOCKS_SAVING},
    [FEATURE_PUBLISHED_NAMES] = {.name = "a published name", .scope = BLOCKS_SAVING},
    [FEATURE_TOOLS] = {.name = "the tool interface", .scope = BLOCKS_SAVING},
    [FEATURE_DATA_REPRESENTATIONS] = {.name = "a data representation", .scope = BLOCKS_SAVING},
    [FEATURE_FAULT_TOLERANCE] = {.name = "MPI's fault tolerance", .scope = BLOCKS_ROUNDS},
    [FEATURE_STREAMS] = {.name = "MPICH's streams", .scope = BLOCKS_ROUNDS},
    [FEATURE_UNKNOWN] = {.name = "a function that ckptd does not know", .scope = BLOCKS_ROUNDS},
};

void feature_acquire(enum feature feature)
{
    features[feature].uses++;
    blocker_raise(&features[feature].blocker, features[feature].scope, features[feature].name,
                  gate_current_function());
}

void feature_release(enum feature feature)
{
    if (features[feature].uses > 0 && --features[feature].uses == 0) {
        blocker_drop(&features[feature].blocker);
    }
}

bool spawn_hints(const struct comm *comm, int root, int count, const MPI_Info *handles,
                 MPI_Info **real)
{
    if (!comm || comm->rank != root || count <= 0 || !handles) {
        return true;
    }
    *real = try_alloc((size_t)count, sizeof(MPI_Info));
    for (int i = 0; *real && i < count; i++) {
        (*real)[i] = real_info(handles[i]);
    }
    return *real != NULL;
}

void *real_bound_object(void *handle)
{
    if (!handle) {
        return NULL;
    }
    MPI_Comm value = *(MPI_Comm *)handle;
    struct object *object = comm_of(value) ? &comm_of(value)->object : object_at(HANDLE(value));
    return object ? &object->real : handle;
}
