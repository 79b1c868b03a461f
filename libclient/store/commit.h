/*
 * Changes to the snapshot directory, for whoever holds its lock (lock.h). A snapshot is written as
 * ID.partial, and exists from the moment that is renamed to ID.
 */
#pragma once

#include "common/error.h"
#include "proto/round.pb-c.h"
#include "proto/snapshot.pb-c.h"

/* Removes what earlier attempts left half-written, and makes room for a snapshot above `*id`. */
int store_begin(const char *directory, uint32_t ranks, uint64_t *id, struct error *error);

/* Once every rank's file is durable. On failure the snapshot is still partial. */
int store_commit(const char *directory, const Store__Manifest *manifest, struct error *error);

/*
 * For a manifest that has only the count of its parts: takes them from the ranks' reports. Call
 * store_drop_reports() whatever the result.
 */
int store_take_reports(Store__Manifest *manifest, Wire__SavedPart *const *parts, size_t count,
                       struct error *error);
void store_drop_reports(Store__Manifest *manifest);

/* Removes a snapshot that was not committed. */
void store_discard(const char *directory, uint64_t id);

/* The first comes first, so that a crash leaves no snapshot that is partly there. */
int store_retire(const char *directory, uint64_t id, struct error *error);
void store_remove_retired(const char *directory, uint64_t id);

/* Takes it out of use for good, durably, and removes nothing. */
int store_set_aside(const char *directory, uint64_t id, struct error *error);

/* Retires every snapshot above `id`, durably. */
int store_retire_after(const char *directory, uint64_t id, struct error *error);
