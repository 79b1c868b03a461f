/* What the MPI at hand offers beyond MPI 3.1. */
#pragma once

#include <mpi.h>

/* Open MPI 5 calls itself MPI 3.1, but has all of MPI 4 except the large counts. */
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define HAVE_MPI_4 1
#define PERSISTENT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define HAVE_MPI_4 0
#define PERSISTENT(name) MPIX_##name##_init
#endif

#if MPI_VERSION >= 4
#define HAVE_LARGE_COUNTS 1
#else
#define HAVE_LARGE_COUNTS 0
#endif

#ifdef OPEN_MPI
#define ON_OPEN_MPI 1
#else
#define ON_OPEN_MPI 0
#endif
