/* The coding itself: each node fetches the segments of its stripes, and keeps their parity. */
#pragma once

#include "libclient/mover/blob.h"
#include "libclient/mover/stripes.h"
#include "proto/mover.pb-c.h"

/*
 * Succeeds once every member's parity is durable. `posts` are by member. The arguments must last as
 * long as the process, whose threads go on serving the other members.
 */
int exchange_run(const Mover__Task *task, const struct group *group, const struct blob *blob,
                 Mover__Post *const *posts, int listener, struct error *error);
