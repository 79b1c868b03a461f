/*
 * The snapshot directory. A snapshot is written as ID.partial, and exists from the moment that is
 * renamed to ID. Whoever changes the directory holds its lock (lock.h).
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "proto/snapshot.pb-c.h"

enum snapshot_state {
    SNAPSHOT_COMMITTED,
    SNAPSHOT_PARTIAL, /* being written or removed, or left so by a crash */
    SNAPSHOT_RETIRED, /* of a run that was given up; kept until the next commit */
};

/* The caller frees each path. */
char *store_snapshot_path(const char *directory, uint64_t id, enum snapshot_state state);
char *store_part_path(const char *directory, uint64_t id, enum snapshot_state state, uint32_t rank);

/* A rank's link to its file of an earlier snapshot. False if the path is too long. */
bool store_base_path(char path[PATH_MAX], const char *part_path, uint64_t base_id);

/* The committed snapshots, whole or damaged, oldest first. The caller frees `ids`. */
int store_list(const char *directory, uint64_t **ids, size_t *count, struct error *error);

/* Fails as manifest_read() does. */
int store_read_manifest(const char *directory, uint64_t id, Store__Manifest **manifest,
                        struct error *error);

/* Fails with -EPERM if another user could have changed anything that this rank would restore. */
int store_check_private(const char *directory, uint64_t id, uint32_t rank, struct error *error);

/* Removes what earlier attempts left half-written, and makes room for a snapshot above `*id`. */
int store_begin(const char *directory, uint64_t *id, struct error *error);

/* Once every rank's file is durable. On failure the snapshot is still partial. */
int store_commit(const char *directory, const Store__Manifest *manifest, struct error *error);

/* Removes a snapshot that was not committed. */
void store_discard(const char *directory, uint64_t id);

/* After a commit: removes all but the newest `keep` snapshots, and the retired ones. */
int store_prune(const char *directory, size_t keep, struct error *error);

/* Retires every snapshot above `id`, durably. */
int store_retire_after(const char *directory, uint64_t id, struct error *error);
