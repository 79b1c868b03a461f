/* A rank's hold on its job's snapshot directory, and rank 0's duties there. */
#pragma once

#include "libclient/launch/launch.h"
#include "libclient/rank/agent/saver.h"
#include "libclient/store/spool.h"
#include "proto/snapshot.pb-c.h"

/* What the rank knows of its job. Valid after directory_open(). */
struct directory {
    char path[PATH_MAX + 1]; /* empty until then */
    uint32_t rank;
    uint32_t ranks;
    int thread_level;
    struct launch launch;
    int lock_fd;
    Store__Kind kind;        /* of the snapshot that is being taken */
    const char *mpi_library; /* that a restorer is to load; empty if there is none */

    bool mpi_is_on_library_path;

    /* Of the snapshot that is being taken. */
    bool stays_still;       /* the job is to be held or stopped */
    uint64_t writer_cpu_ns; /* once it is durable */

    /* The options. */
    uint64_t keep;
    uint64_t file_limit_bytes;
    bool writes_in_place;
    bool is_incremental;
    bool compresses;
};

extern struct directory directory;

/* As saver.h describes open(). */
int directory_open(const struct saver_job *job, struct saver_ticket *ticket,
                   uint64_t *restored_from, struct error *error);

/* Where this rank's file goes. The strings are the arena's, which must be new. */
struct spool_place directory_place_part(struct arena *arena, uint64_t snapshot);

/* With all that does not depend on what is written. */
Store__Part directory_new_part(void);
/* The report is valid until the next call. */
int directory_report_part(const Store__Part *part, Wire__SavedPart *report, struct error *error);

/* Rank 0. */
int directory_prepare(uint64_t *snapshot, struct error *error);
int directory_commit(uint64_t snapshot, Wire__SavedPart *const *parts, size_t count,
                     struct error *error);
/* Removes the snapshot that was prepared and not committed, if there is one. */
void directory_discard(void);

/* The rank has come to its end, and is exiting with 0. */
void directory_record_exit(void);
