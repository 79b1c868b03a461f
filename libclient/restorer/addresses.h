/* Keeps the addresses that images need away from the restorer and the new MPI. */
#pragma once

#include "common/error.h"
#include "proto/snapshot.pb-c.h"

void addresses_want(const Store__Image *image);

/*
 * Reserves all that is wanted. If the restorer itself lies in the way, it runs itself again, with
 * `argv`, for the kernel to place it elsewhere.
 */
int addresses_reserve(char **argv, struct error *error);

/* Drops whatever has been mapped there since. */
void addresses_clear(void);

/* Gives up all that `image` does not use. */
void addresses_release(const Store__Image *image);

/* First of all: addresses_reserve() may have raised it, to run the restorer again elsewhere. */
void addresses_restore_stack_limit(void);
