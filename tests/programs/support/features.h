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

#define HAVE_MPI_4_1 (MPI_VERSION * 10 + MPI_SUBVERSION >= 41)

/* The standard ABI converts handles to plain integers, and knows no Fortran. */
#if defined(MPI_ABI_VERSION) && !defined(MPICH_NUMVERSION) && !defined(OPEN_MPI)
typedef int MPI_Fint;
#define MPI_Comm_c2f MPI_Comm_toint
#define MPI_Comm_f2c MPI_Comm_fromint
#define MPI_Errhandler_c2f MPI_Errhandler_toint
#define MPI_Errhandler_f2c MPI_Errhandler_fromint
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#define MPI_Group_c2f MPI_Group_toint
#define MPI_Group_f2c MPI_Group_fromint
#define MPI_Info_c2f MPI_Info_toint
#define MPI_Info_f2c MPI_Info_fromint
#define MPI_Message_c2f MPI_Message_toint
#define MPI_Message_f2c MPI_Message_fromint
#define MPI_Op_c2f MPI_Op_toint
#define MPI_Op_f2c MPI_Op_fromint
#define MPI_Request_c2f MPI_Request_toint
#define MPI_Request_f2c MPI_Request_fromint
#define MPI_Type_c2f MPI_Type_toint
#define MPI_Type_f2c MPI_Type_fromint
#define MPI_Win_c2f MPI_Win_toint
#define MPI_Win_f2c MPI_Win_fromint
#endif
