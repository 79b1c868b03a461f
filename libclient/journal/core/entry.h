/*
 * An undo journal on disk; docs/snapshot-format.md describes it. Each snapshot has one, a folder in
 * which an entry says how a name, a file or a block of a file was at the snapshot's instant.
 *
 * An entry is a file whose name follows from its subject, and it is put in place by link(). So the
 * first one wins, also across nodes, and nobody ever waits. Whoever saw the subject after a change
 * comes second, since the maker of the change had its entry in place before.
 *
 * Nothing here allocates.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/path.h"

#define JOURNALS_FOLDER "ckptd.journal"
/* Removed, which needs no room, when a gap cannot even be named. */
#define JOURNAL_WHOLE_MARK "whole"
/* The job has several nodes, so one path on their own disks may name several files. */
#define JOURNAL_SHARED_ONLY_MARK "shared-only"

#define NAME_PREFIX "name-"
#define CONTENT_PREFIX "content-"
#define BLOCK_PREFIX "block-"
#define LINK_PREFIX "file-"
#define GAP_PREFIX "gap-"
#define LOCAL_PREFIX "local-"
#define STAGED_PREFIX "staged-"

#define JOURNAL_BLOCK_BYTES (UINT64_C(4) << 20)

enum entry_kind {
    ENTRY_NAME = 1,
    ENTRY_CONTENT = 2,
    ENTRY_BLOCK = 3,
};

enum {
    /* The file is on a node's own disk, so the next node may well lack it. */
    ENTRY_IS_LOCAL = 1 << 0,
};

/* The path follows, with its NUL, and then the data: a block's bytes, or a link's target. */
struct entry {
    uint64_t hash; /* of all that follows it */
    uint32_t kind;
    uint16_t flags;
    uint16_t scratch_bytes; /* how much of the path is a scratch place's, or zero */
    uint64_t generation;    /* the newest snapshot when it was made */
    uint64_t key;           /* of the file: see volume_file_key() */
    uint32_t mode;          /* with the type; zero for a name that was absent */
    uint32_t modified_ns;
    int64_t modified_s;
    uint64_t length; /* of the file */
    union {
        uint64_t tail_hash;  /* for content: of entry_tail_bytes() at its end */
        uint64_t name_count; /* for a name, unless it is a directory's: the file's hard links */
    };
    uint32_t path_bytes;
    uint32_t data_bytes;
};

/* Room for any entry. */
struct entry_buffer {
    struct entry entry;
    char rest[PATH_MAX + 1 + JOURNAL_BLOCK_BYTES];
};

static inline char *entry_data(struct entry_buffer *buffer)
{
    return buffer->rest + buffer->entry.path_bytes;
}

/* Up to 4 KiB, all in the last block. */
uint64_t entry_tail_bytes(uint64_t length);
uint64_t entry_block_count(uint64_t length);

struct entry_name {
    char text[64];
};

struct entry_name entry_name_of_path(const char *prefix, const char *path);
struct entry_name entry_name_of_content(uint64_t key);
struct entry_name entry_name_of_block(uint64_t key, uint64_t index);
/* Not an entry but the file itself, as a hard link. */
struct entry_name entry_name_of_link(uint64_t key);
/* A symbolic link that says: this file is wanted, so link it before it loses a name. */
struct entry_name entry_name_of_move(uint64_t key);
#define MOVE_TARGET "."

struct path journal_folder(const char *directory, uint64_t snapshot);
struct path journal_file(const char *directory, uint64_t snapshot, const char *name);

/* Starts an entry with no data. */
void entry_begin(struct entry_buffer *buffer, enum entry_kind kind, const char *path);
/* Creates the file, and syncs it. */
int entry_write(struct entry_buffer *buffer, const char *file, struct error *error);
int entry_read(struct entry_buffer *buffer, const char *file, struct error *error);
