/* What the restorer goes on to be, once the program runs again: see include/lower_half.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* First of all, while there is one thread. */
int lower_half_prepare(struct error *error);

/* Just before an image is mapped: all memory so far is the lower half's, and the break is not. */
int lower_half_settle(struct error *error);

_Noreturn void lower_half_hand_over(uintptr_t entry, uint64_t snapshot, int lock_fd);

/* After lower_half_prepare(), and before an MPI is loaded: see registration_cache.h. */
void lower_half_expect_releases(bool are_reported);
