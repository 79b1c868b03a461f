#include "libclient/mpi/objects/members.h"

#include <stdlib.h>

#include "common/memory.h"

struct members *members_of_range(int first, int count)
{
    struct members *members = must_alloc(1, sizeof *members);
    *members = (struct members){
        .references = 1,
        .count = count,
        .lowest = first,
        .first = first,
        .stride = 1,
    };
    return members;
}

static struct members *members_of_list(const int *ranks, int count)
{
    struct members *members = members_of_range(ranks[0], count);
    members->stride = count > 1 ? ranks[1] - ranks[0] : 1;
    bool is_even = true;
    for (int i = 1; i < count; i++) {
        is_even = is_even && ranks[i] - ranks[i - 1] == members->stride;
        members->lowest = ranks[i] < members->lowest ? ranks[i] : members->lowest;
    }
    if (!is_even) {
        members->list = must_copy(ranks, (size_t)count, sizeof *ranks);
    }
    return members;
}

struct members *members_of_group(MPI_Group real)
{
    int count = 0;
    REAL(Group_size, real, &count);
    if (!job.is_open || count == 0) {
        return NULL;
    }
    AUTO_FREE int *indices = must_alloc((size_t)count, sizeof *indices);
    AUTO_FREE int *ranks = must_alloc((size_t)count, sizeof *ranks);
    for (int i = 0; i < count; i++) {
        indices[i] = i;
    }
    MPI_Group world;
    REAL(Comm_group, job.everyone, &world);
    int result = REAL(Group_translate_ranks, real, count, indices, world, ranks);
    REAL(Group_free, &world);
    for (int i = 0; i < count; i++) {
        if (result != MPI_SUCCESS || ranks[i] == MPI_UNDEFINED) {
            return NULL;
        }
    }
    return members_of_list(ranks, count);
}

struct members *members_of_comm(MPI_Comm real, bool remote)
{
    MPI_Group group;
    int result = remote ? REAL(Comm_remote_group, real, &group) : REAL(Comm_group, real, &group);
    if (result != MPI_SUCCESS) {
        return NULL;
    }
    struct members *members = members_of_group(group);
    REAL(Group_free, &group);
    return members;
}

struct members *members_share(struct members *members)
{
    if (members) {
        members->references++;
    }
    return members;
}

void members_release(struct members *members)
{
    if (members && --members->references == 0) {
        free(members->list);
        free(members);
    }
}

int members_make_group(const struct members *members, MPI_Group *real)
{
    AUTO_FREE int *ranks = must_alloc((size_t)members->count, sizeof *ranks);
    for (int i = 0; i < members->count; i++) {
        ranks[i] = members_at(members, i);
    }
    MPI_Group world;
    REAL(Comm_group, job.everyone, &world);
    int result = REAL(Group_incl, world, members->count, ranks, real);
    REAL(Group_free, &world);
    return result;
}
