/* A rank's part in saving to --local-dir. Without that option, all of this does nothing. */
#pragma once

#include "libclient/rank/agent/saver.h"
#include "proto/snapshot.pb-c.h"

/* A collective, on joining a job: finds which ranks share a node. */
void local_tier_join(void);

/* Whether the snapshot that is being taken goes to the nodes. */
bool local_tier_is_used(void);

/* Where this rank's file goes. False if the node has no place for it. */
bool local_tier_place_part(uint64_t snapshot, struct path *path);
uint32_t local_tier_node(void);
/* For rank 0. The result is valid until the next call. */
Store__LocalTier *local_tier_describe(uint64_t snapshot);

/*
 * Once the rank's own file is durable, until it gives something other than 0. A node's first rank
 * waits here for the node's files to be protected. Returns as the saver's poll_writer() does.
 */
int local_tier_protect(uint64_t snapshot, struct error *error);
/* Readable when that has news, or -1. */
int local_tier_fd(void);
void local_tier_abandon(void);

/* The job has ended, or has stopped with a snapshot in its directory. */
void local_tier_leave(void);
