#include "libclient/mpi/collectives/repeatable.h"

#include <stdlib.h>
#include <string.h>

/* A round waits for a call whose input is larger. */
#define MOST_KEPT_BYTES ((MPI_Count)4 << 20)

struct layout {
    MPI_Datatype datatype;
    MPI_Count size;
    MPI_Count extent;
};

static bool is_predefined(MPI_Datatype datatype)
{
    return !object_of(HANDLE(datatype), OBJECT_DATATYPE);
}

/* A predefined one never changes, and a loop mostly uses the same. False if it is invalid. */
static bool read_layout(MPI_Datatype datatype, struct layout *layout)
{
    static struct layout last;
    if (last.size > 0 && last.datatype == datatype) {
        *layout = last;
        return true;
    }
    MPI_Count lower_bound = 0;
    layout->datatype = datatype;
    if (REAL(Type_size_x, real_datatype(datatype), &layout->size) != MPI_SUCCESS ||
        REAL(Type_get_extent_x, real_datatype(datatype), &lower_bound, &layout->extent) !=
            MPI_SUCCESS) {
        return false;
    }
    last = is_predefined(datatype) ? *layout : last;
    return true;
}

/* Otherwise it has gaps, which may be other threads' or not be mapped at all. */
static bool is_dense(const struct layout *layout)
{
    return layout->size == layout->extent && is_predefined(layout->datatype);
}

static bool copy_input(struct repeatable *repeatable, const struct layout *layout)
{
    const struct transfer *input = &repeatable->input;
    if (is_dense(layout)) {
        memcpy(repeatable->copy, input->buffer, (size_t)repeatable->copy_bytes);
        return true;
    }
    int position = 0;
    return REAL(Pack, input->buffer, (int)input->count, real_datatype(input->datatype),
                repeatable->copy, repeatable->copy_bytes, &position, job.alone) == MPI_SUCCESS;
}

void repeatable_keep(struct repeatable *repeatable, void *buffer, MPI_Aint first, MPI_Count count,
                     MPI_Datatype datatype)
{
    if (count == 0 || !repeatable->can_repeat) {
        return;
    }
    struct layout layout;
    repeatable->can_repeat = job.is_open && !job.may_have_gpu_buffers && buffer &&
                             buffer != MPI_IN_PLACE && count > 0 && count <= MOST_KEPT_BYTES &&
                             read_layout(datatype, &layout) && layout.size <= MOST_KEPT_BYTES &&
                             layout.size * count <= MOST_KEPT_BYTES;
    if (!repeatable->can_repeat) {
        return;
    }
    repeatable->input = (struct transfer){
        .buffer = (char *)buffer + first * layout.extent, .count = count, .datatype = datatype};
    repeatable->copy_bytes = (int)(layout.size * count);
    repeatable->copy = repeatable->copy_bytes <= REPEATABLE_ROOM_BYTES
                           ? repeatable->room
                           : malloc((size_t)repeatable->copy_bytes);
    repeatable->can_repeat = repeatable->copy && copy_input(repeatable, &layout);
}

void repeatable_keep_block(struct repeatable *repeatable, void *buffer, struct counts counts,
                           struct counts displacements, int index, MPI_Datatype datatype)
{
    if (index >= 0) {
        repeatable_keep(repeatable, buffer, (MPI_Aint)counts_at(displacements, index),
                        counts_at(counts, index), datatype);
    }
}

void repeatable_keep_reduced(struct repeatable *repeatable, void *buffer, MPI_Count count,
                             MPI_Datatype datatype)
{
    if (count < REPEATABLE_LARGE_COUNT) {
        repeatable_keep(repeatable, buffer, 0, count, datatype);
    } else {
        repeatable_keep_nothing(repeatable);
    }
}

void repeatable_keep_nothing(struct repeatable *repeatable)
{
    repeatable->can_repeat = false;
}

MPI_Count repeatable_total(const struct comm *context, struct counts counts)
{
    MPI_Count total = 0;
    for (int rank = 0; rank < context->size; rank++) {
        MPI_Count count = counts_at(counts, rank);
        if (count < 0) {
            return -1;
        }
        total += count;
    }
    return total;
}

void repeatable_put_back(struct repeatable *repeatable)
{
    const struct transfer *input = &repeatable->input;
    struct layout layout;
    int position = 0;
    if (!repeatable->copy) {
        return;
    }
    if (read_layout(input->datatype, &layout) && is_dense(&layout)) {
        memcpy(input->buffer, repeatable->copy, (size_t)repeatable->copy_bytes);
    } else {
        REAL(Unpack, repeatable->copy, repeatable->copy_bytes, &position, input->buffer,
             (int)input->count, real_datatype(input->datatype), job.alone);
    }
}

void repeatable_release(struct repeatable *repeatable)
{
    free(repeatable->copy);
}

int repeatable_run_recipe(struct comm *context, struct recipe *recipe, bool is_in_place)
{
    struct repeatable repeatable;
    int result = MPI_SUCCESS;
    repeatable_init(&repeatable, context);
    if (is_in_place) {
        repeatable_keep_nothing(&repeatable);
    }
    REPEATABLE_RUN(&repeatable, context, result = recipe->run(recipe, NULL));
    recipe_free(recipe);
    return collective_end(context, result);
}
