/* A count of any size as one that fits in an int, of a datatype made for the purpose if need be. */
#pragma once

#include "libclient/mpi/core/dispatch.h"

struct span {
    int count;
    MPI_Datatype datatype; /* real */
    bool is_temporary;
};

struct span span_of_large(MPI_Count count, MPI_Datatype real);

ALWAYS_INLINE struct span span_of(MPI_Count count, MPI_Datatype real)
{
    if (UNLIKELY(count != (int)count)) {
        return span_of_large(count, real);
    }
    return (struct span){.count = (int)count, .datatype = real};
}

/* As soon as the call that uses it has returned. */
ALWAYS_INLINE void span_release(struct span span)
{
    if (UNLIKELY(span.is_temporary)) {
        MPI_Datatype datatype = span.datatype;
        REAL(Type_free, &datatype);
    }
}
