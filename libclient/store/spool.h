/*
 * The way of a rank's bytes to its file. They gather in a window that stays in the processor's
 * cache, and go from there straight to the disk where they can: a copy into the page cache would
 * take the processor from the program. All memory comes from an arena.
 */
#pragma once

#include "common/error.h"
#include "libclient/platform/arena.h"

/* The strings must outlive the spool, and the files not exist. */
struct spool_place {
    const char *path;
    /*
     * Unless NULL, the file is written here, and goes to `path` only if that fails. It has another
     * name until it is whole.
     */
    const char *local_path;
};

struct spool {
    struct spool_place place; /* its local_path is NULL once that has failed */
    const char *draft_path;
    int fd;
    uint8_t *tail; /* has room for CHUNK_BYTES, which spool_advance() adds to the file */
    uint64_t length;

    uint8_t *window;
    uint64_t paced_bytes;
    bool has_chosen;
    bool is_direct;
};

#define SPOOL_DRAFT_SUFFIX ".draft"

int spool_open(struct spool *spool, struct arena *arena, struct spool_place place,
               struct error *error);

/* All three move the tail. */
int spool_advance(struct spool *spool, size_t size, struct error *error);
int spool_append(struct spool *spool, const uint8_t *bytes, size_t size, struct error *error);
/* For bytes that nothing changes meanwhile. If they lie right, they are not even copied. */
int spool_append_steady(struct spool *spool, const uint8_t *bytes, size_t size,
                        struct error *error);

/* Lets the disk set the pace from now on, so that written bytes mean progress. Call it often. */
int spool_pace(struct spool *spool, struct error *error);

/* Syncs and closes the file. */
int spool_finish(struct spool *spool, struct error *error);
/* Harmless after spool_finish(). */
void spool_close(struct spool *spool);

/* Removes whatever a spool has left of this place's file. */
void spool_remove(struct spool_place place);
