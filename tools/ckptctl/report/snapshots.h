/* The snapshots in a directory, as `list` and `verify` see them. */
#pragma once

#include <stdbool.h>

#include <jansson.h>

#include "common/error.h"
#include "proto/snapshot.pb-c.h"

struct snapshot {
    uint64_t id;
    bool is_local; /* some of its files are only on their nodes */
    char *path;
    Store__Manifest *manifest; /* NULL if it cannot be read */
    struct error problem;      /* empty if none has been found */
};

struct snapshots {
    char *directory;
    struct snapshot *items; /* oldest first */
    size_t count;
};

#define AUTO_SNAPSHOTS __attribute__((cleanup(snapshots_clear)))

/* Call snapshots_clear() whatever the result. */
int snapshots_read(struct snapshots *snapshots, const char *directory, struct error *error);
void snapshots_clear(struct snapshots *snapshots);

const char *snapshot_tier(const struct snapshot *snapshot);
json_t *snapshot_json(const struct snapshot *snapshot);
