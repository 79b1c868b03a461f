/* The environment variables that any part of ckptd reads, so that a misspelt one is noticed. */
#pragma once

#include "common/error.h"

/*
 * Fails if `environment` has a CKPTD_ variable that nothing reads, and names each, with the nearest
 * valid name.
 */
int variables_check(char *const *environment, struct error *error);
