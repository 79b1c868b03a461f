/*
 * Brings the files of a snapshot on the local tier to the ranks that need them. If each rank's node
 * has its own, nothing moves. Otherwise every node flushes what it has, and what none had is
 * rebuilt in the snapshot directory, so the snapshot is then safe from the next loss as well.
 */
#pragma once

#include "libclient/launch/candidates.h"

/*
 * A collective, which judges the candidate. False if another rank's trouble has kept this one from
 * its file, which then says nothing about the snapshot.
 */
bool recovery_run(const struct candidates *candidates, const struct consensus_ops *consensus,
                  struct candidate *candidate);

/* One node's part of that, for one of the two flushes. */
int recovery_flush(const char *directory, const Store__Manifest *manifest, bool is_parity,
                   struct error *error);
