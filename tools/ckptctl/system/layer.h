/* The MPI layers of this installation, and the choice of one for a program. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct layer {
    const char *name;        /* as in libckptclient-NAME.so */
    const char *family;      /* "openmpi", "mpich" or "abi" */
    const char *mpi_library; /* the one that it was built for */
    const char *launcher;
    bool is_borrowed; /* then `mpi_library` is another with the same binary interface */
};

/* Ends with a zeroed one. */
extern const struct layer layers[];

/* By its name, or else the first of that family. NULL if there is none. */
const struct layer *layer_find(const char *name);

/* True for the name of a layer, and for a family even if this installation has no layer for it. */
bool layer_name_is_valid(const char *name);

/* "openmpi, mpich", or "none". The caller frees it. */
char *layer_list_names(void);

/* The caller frees it. */
char *layer_path(const struct layer *layer);

/*
 * Picks the layer built for the very library that the program loads, or else one that fits it: see
 * layer_fit.h. `wanted` is the user's --mpi, or NULL, and decides where neither is found. Fails if
 * there is none to use.
 */
int layer_choose(const char *program, const char *wanted, const struct layer **layer,
                 struct error *error);

/* For --mpi none. Refuses a program that links an MPI, or that nothing can be preloaded into. */
int layer_choose_serial(const char *program, const struct layer **layer, struct error *error);

/* These put the layer, or another library from its folder, first in LD_PRELOAD. */
int library_preload(const char *path, struct error *error);
int layer_preload(const struct layer *layer, struct error *error);
