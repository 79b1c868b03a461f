/* All that the layer knows of one MPI and not of another: Open MPI's ABI and habits, MPICH's, or
 * the standard's. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A handle of any kind. Always convert with HANDLE(), so that integers widen the same way. */
typedef uintptr_t handle_t;
#define HANDLE(typed) ((handle_t)(typed))

#if defined(OPEN_MPI)

#include <mpi-ext.h>

/* Predefined handles are addresses in the library, so they move at a restart. */
#define FAMILY_HANDLES_MOVE true
#define FAMILY_DELETES_WORLD_ATTRIBUTES (OMPI_MAJOR_VERSION < 5)
#define FAMILY_FOLLOWS_MPICH_ERRORS false
/* See collectives/group_collective.h. */
#define FAMILY_MEETS_IN_PUBLIC true
/* On one node it lets a program use the windows that it has allocated outside any epoch. */
#define FAMILY_CHECKS_ALL_EPOCHS false
#define FAMILY_BAD_ASSERTION MPI_ERR_ASSERT

/* The one request that stands for every send that is finished at once, and its status. */
#define FAMILY_FINISHED_SEND(find_symbol) ((MPI_Request)find_symbol("ompi_request_empty"))
#define STATUS_OF_FINISHED_SEND ((MPI_Status){.MPI_SOURCE = MPI_PROC_NULL, .MPI_TAG = MPI_ANY_TAG})

/* Real handles are aligned pointers, so ours are odd. */
static inline handle_t family_handle(size_t index)
{
    return index << 1 | 1;
}

/* Far beyond any table, for a handle that is not ours. */
static inline size_t family_index(handle_t handle)
{
    handle ^= 1;
    return handle >> 1 | handle << (sizeof handle * 8 - 1);
}

static inline uint64_t status_bytes(const MPI_Status *status)
{
    return status->_ucount;
}

static inline bool status_is_cancelled(const MPI_Status *status)
{
    return status->_cancelled;
}

static inline void status_copy_private(MPI_Status *destination, const MPI_Status *source)
{
    destination->_cancelled = source->_cancelled;
    destination->_ucount = source->_ucount;
}

/* Open MPI reports the size of the message, and not of the part that fitted. */
static inline void status_truncate(MPI_Status *status, uint64_t bytes)
{
    (void)status;
    (void)bytes;
}

#elif defined(MPICH_NUMVERSION)

#define FAMILY_HANDLES_MOVE false
#define FAMILY_DELETES_WORLD_ATTRIBUTES true
/*
 * MPICH raises on MPI_COMM_WORLD the errors of a communicator that has no handler of its own, of
 * calls on arrays of requests, and of matched receives.
 */
#define FAMILY_FOLLOWS_MPICH_ERRORS true
#define FAMILY_MEETS_IN_PUBLIC false
#define FAMILY_CHECKS_ALL_EPOCHS true
#define FAMILY_BAD_ASSERTION MPI_ERR_ARG

#define FAMILY_FINISHED_SEND(find_symbol) ((MPI_Request)0x6c000001)
#define STATUS_OF_FINISHED_SEND STATUS_EMPTY

/* No real handle has these top six bits: they name an object of kind zero. */
#define FAMILY_FIRST_HANDLE HANDLE(-0x40000000)

static inline handle_t family_handle(size_t index)
{
    return FAMILY_FIRST_HANDLE + index;
}

static inline size_t family_index(handle_t handle)
{
    return handle - FAMILY_FIRST_HANDLE;
}

static inline uint64_t status_bytes(const MPI_Status *status)
{
    uint64_t high = (uint32_t)status->count_hi_and_cancelled >> 1;
    return high << 32 | (uint32_t)status->count_lo;
}

static inline bool status_is_cancelled(const MPI_Status *status)
{
    return status->count_hi_and_cancelled & 1;
}

static inline void status_copy_private(MPI_Status *destination, const MPI_Status *source)
{
    destination->count_lo = source->count_lo;
    destination->count_hi_and_cancelled = source->count_hi_and_cancelled;
}

static inline void status_truncate(MPI_Status *status, uint64_t bytes)
{
    status->count_lo = (int)(uint32_t)bytes;
    status->count_hi_and_cancelled = (int)(bytes >> 32 << 1);
}

#elif defined(MPI_ABI_VERSION)

/* The habits are MPICH's, and so is what the standard leaves open of a status. */
#define FAMILY_HANDLES_MOVE false
#define FAMILY_DELETES_WORLD_ATTRIBUTES true
#define FAMILY_FOLLOWS_MPICH_ERRORS true
#define FAMILY_MEETS_IN_PUBLIC false
#define FAMILY_CHECKS_ALL_EPOCHS true
#define FAMILY_BAD_ASSERTION MPI_ERR_ARG

#define FAMILY_FINISHED_SEND(find_symbol) ((MPI_Request)0x6c000001)
#define STATUS_OF_FINISHED_SEND STATUS_EMPTY

/* It has no Fortran bindings, and integers of its own for whoever writes some. */
typedef int MPI_Fint;
#define PMPI_Comm_c2f PMPI_Comm_toint
#define PMPI_File_c2f PMPI_File_toint
#define PMPI_Type_c2f PMPI_Type_toint
#define PMPI_Win_c2f PMPI_Win_toint

/* Above every integer and every address that a real handle can be. */
#define FAMILY_FIRST_HANDLE ((handle_t)1 << 62)

static inline handle_t family_handle(size_t index)
{
    return FAMILY_FIRST_HANDLE + index;
}

static inline size_t family_index(handle_t handle)
{
    return handle - FAMILY_FIRST_HANDLE;
}

static inline uint64_t status_bytes(const MPI_Status *status)
{
    uint64_t high = (uint32_t)status->MPI_internal[1] >> 1;
    return high << 32 | (uint32_t)status->MPI_internal[0];
}

static inline bool status_is_cancelled(const MPI_Status *status)
{
    return status->MPI_internal[1] & 1;
}

static inline void status_copy_private(MPI_Status *destination, const MPI_Status *source)
{
    destination->MPI_internal[0] = source->MPI_internal[0];
    destination->MPI_internal[1] = source->MPI_internal[1];
}

static inline void status_truncate(MPI_Status *status, uint64_t bytes)
{
    status->MPI_internal[0] = (int)(uint32_t)bytes;
    status->MPI_internal[1] = (int)(bytes >> 32 << 1);
}

#else
#error "The layer knows Open MPI, MPICH and the standard ABI only"
#endif

/* Sessions and partitioned communication. Open MPI 5 has them, and calls itself MPI 3.1. */
#ifdef MPI_SESSION_NULL
#define FAMILY_HAS_MPI_4 1
#else
#define FAMILY_HAS_MPI_4 0
#endif

/* An index must fit in a handle of either family, and in a Fortran one. */
#define FAMILY_MOST_OBJECTS (1U << 26)

#define STATUS_EMPTY ((MPI_Status){.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG})

/* As a call that completes one operation does: MPI_ERROR keeps its value. */
static inline void status_give(MPI_Status *destination, const MPI_Status *source)
{
    if (destination != MPI_STATUS_IGNORE) {
        destination->MPI_SOURCE = source->MPI_SOURCE;
        destination->MPI_TAG = source->MPI_TAG;
        status_copy_private(destination, source);
    }
}
