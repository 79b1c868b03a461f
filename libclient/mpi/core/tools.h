/*
 * PMPI tools in shared libraries, linked or preloaded. The layer is loaded ahead of them, and yet
 * belongs between them and the MPI: they must see the program's calls and handles, and a restart
 * must leave them as they were. So each name that the layer exports is only a front, which goes to
 * the tool that it hides, if there is one, and otherwise to the wrapper.
 */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/dispatch.h"

/* The tools' functions, or NULL. Some tools take the profiling names too, to catch Fortran. */
INTERNAL struct dispatch tools_by_name;
INTERNAL struct dispatch tools_by_profiling_name;

/* A front is a test and a jump, which need no cache line to themselves. */
#define FRONT __attribute__((visibility("default"), aligned(16)))

/* One of the layer's Fortran bindings. The linker gathers them. */
struct fortran_front {
    const char *name;
    any_function *binding;
    any_function *tool;
};
#define FORTRAN_FRONT_ENTRY __attribute__((section("fortran_fronts"), used, aligned(8)))

/* As the library is loaded, and before MPI_Init, which another library's constructor may call. */
void tools_attach(void);
