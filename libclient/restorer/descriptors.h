/* Gives the program its descriptors back, under their old numbers. */
#pragma once

#include "libclient/restorer/files.h"

void descriptors_want(const Store__Image *image);

/* Keeps the wanted numbers from the new MPI, and moves what the launcher has put there. */
int descriptors_reserve(struct error *error);

/* Opens all but the standard streams, which the restorer may yet need. */
int descriptors_open(const struct files *files, struct error *error);
/* Takes the program's locks. No other descriptor of those files may be closed afterwards. */
int descriptors_lock(const Store__Image *image, struct error *error);

/* Puts the standard streams in place, and claims every other descriptor for the lower half. */
void descriptors_hand_over(const Store__Image *image);
