/* A rank's hold on its job's snapshot directory, and rank 0's duties there. */
#pragma once

#include "libclient/runtime/saver.h"
#include "libclient/store/launch.h"

/* What the rank knows of its job. Valid after directory_open(). */
struct directory {
    char *path;
    uint32_t rank;
    uint32_t ranks;
    int thread_level;
    struct launch launch;
    int lock_fd;

    /* The options. */
    size_t keep;
    uint64_t file_limit_bytes;
    bool writes_in_place;
    bool is_incremental;
    bool compresses;
};

extern struct directory directory;

/* As saver.h describes open(). */
int directory_open(const struct saver_job *job, struct saver_ticket *ticket,
                   uint64_t *restored_from, struct error *error);

/* Rank 0. */
int directory_prepare(uint64_t *snapshot, struct error *error);
int directory_commit(uint64_t snapshot, Wire__SavedPart *const *parts, size_t count,
                     struct error *error);
/* Removes the snapshot that was prepared and not committed, if there is one. */
void directory_discard(void);

/* The rank has come to its end, and is exiting with 0. */
void directory_record_exit(void);
