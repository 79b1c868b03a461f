/* Which old snapshots go after a commit, and their removal. */
#pragma once

#include "common/error.h"
#include "proto/snapshot.pb-c.h"

/*
 * Keeps the newest `keep`. While none of those is flushed, it also keeps the newest that is, and
 * the next that is on its way. Where removing the rest would take long, ckpt-sweeper does it.
 */
int retention_apply(const char *directory, const Store__Manifest *newest, size_t keep,
                    struct error *error);
