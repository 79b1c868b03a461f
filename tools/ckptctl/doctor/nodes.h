/* The doctor's checks of several nodes, through a real job: see survey.c. */
#pragma once

#include "tools/ckptctl/doctor/findings.h"
#include "tools/ckptctl/system/layer.h"

/* The layer of the MPI that this launcher belongs to, or for srun that on the PATH. Or NULL. */
const struct layer *nodes_find_layer(const char *launcher);

/* `launcher` is a command line that lacks its program. The job's files go below `directory`. */
void nodes_check(struct findings *findings, const struct layer *layer, char *const *launcher,
                 const char *directory);
