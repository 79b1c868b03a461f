/* A node's part in a snapshot on the local tier, before and after its commit. */
#pragma once

#include "common/error.h"
#include "proto/mover.pb-c.h"

/*
 * Succeeds once the loss of this node would not cost the snapshot: its files are coded with its
 * group's, or failing that are in the snapshot directory. It waits for as long as that takes.
 */
int protect_node(const Mover__Task *task, struct error *warning, struct error *error);

/* Afterwards: flushes the snapshot if that is due, and removes what older ones have left here. */
void protect_follow_up(const Mover__Task *task);
