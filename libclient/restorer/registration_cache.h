/* Whether the new MPI may cache its registrations of memory: see platform/watch/releases.h. */
#pragma once

#include <stdbool.h>

#include "libclient/include/lower_half.h"

/* One or the other, before the MPI is loaded. This one keeps the user's settings of caches. */
bool registration_cache_allow(struct lower_half *lower);
/* For an image that will not report what it unmaps. */
void registration_cache_forbid(void);

/* Once the MPI runs. */
void registration_cache_settle(void);
