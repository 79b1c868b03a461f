/* Makes a lost rank's file from what the rest of its group has flushed, parity included. */
#pragma once

#include "common/error.h"
#include "proto/snapshot.pb-c.h"

/* The snapshot is damaged if too much is lost, or if the result is not what the manifest says. */
int rebuild_part(const char *directory, const Store__Manifest *manifest, uint32_t rank,
                 struct error *error);
