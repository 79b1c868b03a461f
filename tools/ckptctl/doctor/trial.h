/* The doctor's trial of one MPI: a real job of one rank is quiesced, saved, stopped and restarted.
 */
#pragma once

#include "tools/ckptctl/system/layer.h"

struct trial {
    bool quiesces;
    bool has_pmix;
    bool restarts;
    struct error error; /* of the first of `quiesces` and `restarts` that is false */
};

struct trial trial_run(const struct layer *layer);

/* Unsets the user's options for their own jobs, which would change what is tried. */
void trial_prepare_environment(void);
