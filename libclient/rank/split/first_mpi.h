/*
 * The MPI of the first run shares the program's libc. This finds out what in the process is that
 * MPI's, so that images can leave it out or silence it: after a restart it is never called again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

/* As the library is loaded: the launcher's pipes and sockets count as the MPI's. */
void first_mpi_note_launcher(void);

/* Around MPI_Init. */
void first_mpi_before_init(void);
/* Writes to `failure` only if no image can be taken. */
void first_mpi_after_init(struct error *failure);

/* The path of the library that holds MPI_Init. Empty if it could not be found. */
const char *first_mpi_library(void);
/* Whether this is in its code or its static data. Safe in a signal handler. */
bool first_mpi_library_holds(uintptr_t address);

/* A process that MPI_Init started, as one does that has no launcher. */
bool first_mpi_has_child(pid_t pid);

/* In a restored process, with its threads running: keeps the dead MPI's destructors from running.
 */
void first_mpi_disable(void);
