/*
 * Copies a node's files to the snapshot directory. Any number of the node's movers may be at it at
 * once, and share the work. A copy gets its name only when it is durable.
 */
#pragma once

#include "libclient/store/catalog.h"
#include "proto/mover.pb-c.h"

/* With a manifest, it leaves out files that are damaged, so that they are rebuilt instead. */
int flush_parts(const Mover__Task *task, enum snapshot_state state, const Store__Manifest *manifest,
                struct error *error);
int flush_parity(const Mover__Task *task, struct error *error);
