/* What the snapshot directory holds, and under which names. Nothing here changes it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/path.h"
#include "proto/snapshot.pb-c.h"

/* How the files in a snapshot's folder begin, before a rank's or a node's number, and may end. */
#define PART_PREFIX "rank-"
#define PARITY_PREFIX "parity-"
#define POST_PREFIX "post-"
#define INDEX_SUFFIX ".index"
#define REBUILT_SUFFIX ".rebuilt"

/* The first so many ranks' files lie beside the manifest, and each further lot's in a folder. */
#define RANKS_PER_FOLDER 1000
#define RANK_FOLDER_PREFIX "ranks-"

enum snapshot_state {
    SNAPSHOT_COMMITTED,
    SNAPSHOT_PARTIAL,   /* being written or removed, or left so by a crash */
    SNAPSHOT_RETIRED,   /* of a run that was given up; kept until the next commit */
    SNAPSHOT_SET_ASIDE, /* passed over by a restart; the user's to remove */
    SNAPSHOT_STATES,
};

/*
 * Where the snapshots of this --dir are. If others can write to it, as in a project's directory,
 * that is a folder of the user's own inside it.
 */
struct path store_locate(const char *directory);

struct path store_snapshot_path(const char *directory, uint64_t id, enum snapshot_state state);
struct path store_part_path(const char *directory, uint64_t id, enum snapshot_state state,
                            uint32_t rank);
/* For a reader. An image's own library may be one that knows of no folders for ranks. */
struct path store_find_part(const char *directory, const Store__Manifest *manifest, uint32_t rank);
/* Of the copy that stands in for a file that is on its node. */
struct path store_index_path(const char *part_path);
struct path store_manifest_path(const char *directory, uint64_t id, enum snapshot_state state);
/* An empty file, which says that the snapshot needs the stored copy of that name. */
struct path store_copy_mark_path(const char *directory, uint64_t id, enum snapshot_state state,
                                 const char *copy);

/* Whether an entry of a snapshot's folder is a file that ckptd has written. */
bool store_is_own_file(const char *name);

/* A rank's link to its file of an earlier snapshot. False if the path is too long. */
bool store_base_path(char path[PATH_MAX], const char *part_path, uint64_t base_id);

/* Every name of that form, in order, whatever it holds. The caller frees `ids`. */
int store_list_names(const char *directory, enum snapshot_state state, uint64_t **ids,
                     size_t *count, struct error *error);
/* The committed snapshots, whole or damaged, oldest first. The caller frees `ids`. */
int store_list(const char *directory, uint64_t **ids, size_t *count, struct error *error);

/* Fails as manifest_read() does. */
int store_read_manifest(const char *directory, uint64_t id, Store__Manifest **manifest,
                        struct error *error);
/* For a rank, whose work must not grow with the job: see manifest_read_head(). */
int store_read_head(const char *directory, uint64_t id, Store__Manifest **manifest,
                    struct error *error);
int store_read_part(const char *directory, const Store__Manifest *manifest, uint32_t rank,
                    struct error *error);

/* Refuses if another user could have changed anything that this rank would restore. */
int store_check_private(const char *directory, uint64_t id, uint32_t rank, struct error *error);

/* For reading. It does not take this node's memory of an absent name for proof. */
int store_open(const char *path);

/*
 * After a call on one of a snapshot's files has failed with errno. Only a file that is provably
 * gone is damage: any other may well be read the next time.
 */
int store_fail_to_read(const char *path, struct error *error);
