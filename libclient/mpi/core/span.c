#include "libclient/mpi/core/span.h"

#include <limits.h>

#define BLOCK_LENGTH (1 << 30)

struct span span_of_large(MPI_Count count, MPI_Datatype real)
{
    /* What is wrong with the arguments is left for the call itself to report. */
    const struct span invalid = {.count = -1, .datatype = real};
    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Datatype block;
    if (count < 0 || count / BLOCK_LENGTH > INT_MAX) {
        return invalid;
    }
    if (REAL(Type_get_extent, real, &lower_bound, &extent) != MPI_SUCCESS ||
        REAL(Type_contiguous, BLOCK_LENGTH, real, &block) != MPI_SUCCESS) {
        return (struct span){.count = 1, .datatype = PREDEFINED(MPI_DATATYPE_NULL)};
    }
    int lengths[] = {(int)(count / BLOCK_LENGTH), (int)(count % BLOCK_LENGTH)};
    MPI_Aint displacements[] = {0, (MPI_Aint)(count - lengths[1]) * extent};
    MPI_Datatype parts[] = {block, real};
    struct span span = {.count = 1, .is_temporary = true};
    int result = REAL(Type_create_struct, 2, lengths, displacements, parts, &span.datatype);
    REAL(Type_free, &block);
    if (result != MPI_SUCCESS) {
        return invalid;
    }
    REAL(Type_commit, &span.datatype);
    return span;
}
