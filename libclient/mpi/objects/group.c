#include "libclient/mpi/objects/group.h"

#include <stdlib.h>

#include "libclient/rank/gate/wait_for.h"

struct group {
    struct object object;
    struct members *members;
};

static void destroy(struct object *object)
{
    struct group *group = (struct group *)object;
    REAL(Group_free, &object->real.group);
    members_release(group->members);
    free(group);
}

static int recreate(struct object *object)
{
    return members_make_group(((struct group *)object)->members, &object->real.group);
}

static const struct object_class group_class = {OBJECT_GROUP, destroy, recreate};

static MPI_Group adopt(MPI_Group real, struct members *members)
{
    struct group *group = object_new(&group_class, sizeof *group);
    if (!group) {
        REAL(Group_free, &real);
        members_release(members);
        return MPI_GROUP_NULL;
    }
    group->object.real.group = real;
    group->members = members;
    if (!members) {
        blocker_raise(&group->object.blocker, BLOCKS_SAVING,
                      "a group with processes of another job", gate_current_function());
    }
    return (MPI_Group)group->object.handle;
}

MPI_Group group_adopt(MPI_Group real)
{
    int size = 0;
    if (real == PREDEFINED(MPI_GROUP_NULL)) {
        return MPI_GROUP_NULL;
    }
    REAL(Group_size, real, &size);
    if (size == 0) {
        return MPI_GROUP_EMPTY;
    }
    struct members *members = NULL;
    if (!members_of_group(real, &members)) {
        REAL(Group_free, &real);
        return MPI_GROUP_NULL;
    }
    return adopt(real, members);
}

MPI_Group group_adopt_process_set(MPI_Group real, const struct comm *unused)
{
    (void)unused;
    MPI_Group handle = group_adopt(real);
    struct group *group = object_of(HANDLE(handle), OBJECT_GROUP);
    MPI_Group of_world;
    if (group && group->members && members_make_group(group->members, &of_world) == MPI_SUCCESS) {
        REAL(Group_free, &group->object.real.group);
        group->object.real.group = of_world;
    }
    return handle;
}

MPI_Group group_adopt_local(MPI_Group real, const struct comm *comm)
{
    return comm && comm->local ? adopt(real, members_share(comm->local)) : group_adopt(real);
}

int group_free(MPI_Group *handle)
{
    struct object *object = object_of(HANDLE(*handle), OBJECT_GROUP);
    if (!object && *handle != MPI_GROUP_EMPTY) {
        return MPI_ERR_GROUP;
    }
    object_release(object);
    *handle = MPI_GROUP_NULL;
    return MPI_SUCCESS;
}

void group_note_wait_for(MPI_Group handle)
{
    const struct group *group = object_of(HANDLE(handle), OBJECT_GROUP);
    const struct members *members = group ? group->members : NULL;
    int ranks[WAIT_FOR_LIMIT];
    int count = 0;
    for (; members && count < members->count && count < WAIT_FOR_LIMIT; count++) {
        ranks[count] = members_at(members, count);
    }
    wait_for_note_group(ranks, count);
}
