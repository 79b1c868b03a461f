/*
 * The node's side of making a link. A coordinator may have addresses that lead nowhere from here,
 * or to another host, so they are tried side by side, each a little after the one before. The first
 * at which the job's key is proved wins.
 */
#pragma once

#include "daemon/io/host.h"

/* The core's `connect` action. */
void *dial_start(void *world, struct link *link, const struct link_target *target);
