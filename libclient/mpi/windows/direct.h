/*
 * Direct access. Where the MPI has put all of an allocated or shared window into one segment of
 * shared memory, the layer makes the simplest operations itself, with loads and stores. They are
 * then complete at once, and after a restart they need no crossing to the lower half.
 *
 * The layer's atomics and the MPI's would not exclude each other. So the first accumulating
 * operation that the layer cannot make leaves all later ones on that target to the MPI.
 */
#pragma once

#include "libclient/mpi/objects/window.h"

/* At a window's creation. False if there is no memory. */
bool direct_reserve(struct window *window);
/* What an allocation must have in front of its pages. */
size_t direct_header_bytes(const struct window *window);
/* A collective, which decides on `is_direct`. `pages` are the MPI's, behind such a header. */
int direct_open(struct window *window, MPI_Comm comm, char *pages);

/*
 * For a direct window and one of its ranks. Each returns whether it has made the operation, and
 * leaves anything unusual or wrong to the MPI.
 */
bool direct_put(const struct window *window, int rank, MPI_Aint displacement, const void *origin,
                MPI_Count count, MPI_Datatype datatype);
bool direct_get(const struct window *window, int rank, MPI_Aint displacement, void *origin,
                MPI_Count count, MPI_Datatype datatype);
bool direct_fetch_and_op(const struct window *window, int rank, MPI_Aint displacement,
                         const void *operand, void *result, MPI_Datatype datatype, MPI_Op op);
bool direct_compare_and_swap(const struct window *window, int rank, MPI_Aint displacement,
                             const void *desired, const void *expected, void *result,
                             MPI_Datatype datatype);
/* For every other accumulating operation. Returns false, once none of the layer's is under way. */
bool direct_cede_atomics(const struct window *window, int rank);
