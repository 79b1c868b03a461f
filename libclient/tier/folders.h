/*
 * The folders under --local-dir. Each holds one node's share of one snapshot. Its name says whose
 * run it is of, and which launch took it, since a run that goes back uses ids again.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "common/path.h"
#include "proto/snapshot.pb-c.h"

#define LOCAL_FOLDER_PREFIX "ckptd-local-"

struct folder_name {
    char text[128];
};

struct folder_name folders_name(const char *directory, uint64_t launch_token, uint64_t snapshot);

/* Zero unless it is the name of one of this run's. */
uint64_t folders_parse_name(const char *directory, const char *name);
bool folders_are_of_one_launch(const char *name, const char *other_name);

/* Makes it, unless another rank has. False if there is then no folder that only the user can enter.
 */
bool folders_make(const char *folder);

/* Under today's --local-dir, or else the snapshot's own. False if this node has none. */
bool folders_find(const Store__Manifest *manifest, struct path *folder);

struct path folders_part_path(const char *folder, uint32_t rank);
struct path folders_parity_path(const char *folder, uint32_t node);

/* Calls `visit` with each of the run's folders under `root`. */
void folders_each(const char *root, const char *directory,
                  void (*visit)(const char *folder, uint64_t snapshot, void *context),
                  void *context);
void folders_remove_all(const char *root, const char *directory);
