/* The manifest's file: an envelope that never changes, around a Manifest message. */
#pragma once

#include "common/error.h"
#include "proto/snapshot.pb-c.h"

/* The newest format that this release reads. A snapshot is written in the oldest that will do. */
#define MANIFEST_FORMAT 3

/* Creates the file, and syncs it. */
int manifest_write(const char *path, const Store__Manifest *manifest, struct error *error);

/* One that is whole but too new is refused. */
int manifest_read(const char *path, Store__Manifest **manifest, struct error *error);
/* Likewise, but any part after the first may be NULL until it is asked for. */
int manifest_read_head(const char *path, Store__Manifest **manifest, struct error *error);
int manifest_read_part(const char *path, const Store__Manifest *manifest, uint32_t rank,
                       struct error *error);
void manifest_free(Store__Manifest *manifest);

/* Of all the ranks' files. It needs every part. */
uint64_t manifest_bytes(const Store__Manifest *manifest);
const char *manifest_kind_name(const Store__Manifest *manifest);
