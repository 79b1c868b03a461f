/* Whether a layer serves an MPI library other than the one that it was built for. */
#pragma once

#include "tools/ckptctl/system/layer.h"
#include "tools/ckptctl/system/program.h"

/* By its file's name. NULL if none of them is an MPI's C library. */
const char *layer_fit_find_mpi(const struct libraries *libraries);

/*
 * The library must have the layer's binary interface, and the layer must wrap every MPI function
 * that the program or one of its libraries calls. Otherwise the error says which is lacking.
 */
int layer_fit_check(const struct layer *layer, const char *program,
                    const struct libraries *libraries, struct error *error);
