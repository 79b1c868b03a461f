/*
 * storage DIR RANKS RANK: does to a snapshot directory what that rank of so large a job does, in
 * three saves and a restart. Child processes stand in for the other ranks, so that a trace of this
 * one alone shows that rank's calls.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/must.h"
#include "common/settings/option.h"
#include "libclient/launch/candidates.h"
#include "libclient/store/catalog.h"
#include "libclient/store/commit.h"
#include "libclient/store/part_writer.h"
#include "libclient/tier/retention.h"

enum {
    SAVES = 3,
    KEEP = 2,
    ENTRY_BYTES = 128,
};

struct entry {
    size_t size;
    uint8_t bytes[ENTRY_BYTES];
};

/* Shared with the children. */
struct job {
    uint64_t snapshot;
    struct entry entries[];
};

static struct job *job;
static const char *directory;
static uint32_t ranks;
static uint32_t own_rank;
static struct launch launch;
static struct error error;

static void require(bool holds)
{
    if (!holds) {
        fprintf(stderr, "storage: %s\n", error.text);
        exit(EXIT_FAILURE);
    }
}

static void prepare(uint32_t rank)
{
    (void)rank;
    require(store_begin(directory, ranks, &job->snapshot, &error) == 0);
}

static void write_part(uint32_t rank)
{
    struct path path = store_part_path(directory, job->snapshot, SNAPSHOT_PARTIAL, rank);
    struct spool_place place = {.path = path.text};
    struct part_writer writer;
    require(part_writer_open(&writer, arena_create(), place, &error) == 0);
    writer.index.snapshot = job->snapshot;
    writer.index.rank = rank;
    Store__Part part = STORE__PART__INIT;
    part.command_hash = launch.command_hash;
    part.directory_hash = launch.directory_hash;
    require(part_writer_finish(&writer, &part, &error) == 0);
    job->entries[rank].size = store__part__pack(&part, job->entries[rank].bytes);
}

static void commit(uint32_t rank)
{
    Wire__SavedPart *reports = must_alloc(ranks, sizeof *reports);
    Wire__SavedPart **pointers = must_alloc(ranks, sizeof *pointers);
    for (rank = 0; rank < ranks; rank++) {
        reports[rank].rank = rank;
        reports[rank].entry.data = job->entries[rank].bytes;
        reports[rank].entry.len = job->entries[rank].size;
        pointers[rank] = &reports[rank];
    }
    Store__Manifest manifest = STORE__MANIFEST__INIT;
    manifest.id = job->snapshot;
    manifest.kind = STORE__KIND__KIND_REGIONS;
    manifest.n_parts = ranks;
    require(store_take_reports(&manifest, pointers, ranks, &error) == 0 &&
            store_commit(directory, &manifest, &error) == 0 &&
            retention_apply(directory, &manifest, KEEP, &error) == 0);
    store_drop_reports(&manifest);
    free(pointers);
    free(reports);
}

static void restart(uint32_t rank)
{
    static struct candidates candidates = {.kind = STORE__KIND__KIND_REGIONS};
    candidates.directory = directory;
    candidates.rank = rank;
    require(candidates_find(&candidates, &launch, &error) == 0 && candidates.count == KEEP);
    bool is_open = candidate_open_part(&candidates, &candidates.items[0]);
    error = candidates.items[0].problem;
    require(is_open);
}

static void act_as(uint32_t rank, void (*work)(uint32_t rank))
{
    if (rank == own_rank) {
        work(rank);
        return;
    }
    pid_t child = fork();
    if (child == 0) {
        work(rank);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
    error_format(&error, "wrong usage, or a child has failed");
    require(argc == 4);
    directory = argv[1];
    ranks = (uint32_t)count_or_zero(argv[2]);
    own_rank = (uint32_t)count_or_zero(argv[3]);
    launch = launch_describe(argv);
    job = mmap(NULL, sizeof *job + ranks * sizeof(struct entry), PROT_READ | PROT_WRITE,
               MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(job != MAP_FAILED && own_rank < ranks);

    for (int save = 0; save < SAVES; save++) {
        act_as(0, prepare);
        for (uint32_t rank = 0; rank < ranks; rank++) {
            act_as(rank, write_part);
        }
        act_as(0, commit);
    }
    restart(own_rank);
    return 0;
}
