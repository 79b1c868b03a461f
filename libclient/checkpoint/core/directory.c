#include "libclient/checkpoint/core/directory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "config.h"
#include "libclient/checkpoint/core/local_tier.h"
#include "libclient/include/lower_half.h"
#include "libclient/journal/core/journals.h"
#include "libclient/launch/occupancy.h"
#include "libclient/launch/relocation.h"
#include "libclient/launch/scratch_history.h"
#include "libclient/platform/io.h"
#include "libclient/rank/split/half.h"
#include "libclient/steps/progress.h"
#include "libclient/steps/start.h"
#include "libclient/store/catalog.h"
#include "libclient/store/commit.h"
#include "libclient/store/lock.h"
#include "libclient/tier/retention.h"

struct directory directory = {.lock_fd = -1, .mpi_library = ""};

static uint64_t last_prepared;
static bool owes_commit;
static pid_t owner; /* the process that opened it, as opposed to its children */

static int read_options(struct error *error)
{
    if (!launch_import(&directory.launch)) {
        return FAIL(error, EINVAL, "CKPTD_DIR must be set before the program starts");
    }
    directory.writes_in_place = setting_is_on(SETTING_SYNC);
    directory.is_incremental = setting_is_on(SETTING_INCREMENTAL);
    directory.compresses = setting_is_on(SETTING_COMPRESS);
    int result = setting_read(SETTING_KEEP, &directory.keep, error);
    return result < 0 ? result
                      : setting_read(SETTING_FILE_LIMIT, &directory.file_limit_bytes, error);
}

/* Under the lock. Another job may have come and gone since this one chose to start afresh. */
static int begin_run(struct error *error)
{
    /* ckpt_restore() takes the directory over, once it is certain to go ahead. */
    if (setting_is_on(SETTING_FROM_REGIONS)) {
        return 0;
    }
    return progress_begin_step(directory.path, &directory.launch, directory.ranks, error);
}

static int take_directory(struct error *error)
{
    int result = io_make_directories(directory.path, 0700, error);
    if (result == 0) {
        result = io_check_private(directory.path, error);
        /* It keeps the job from being saved, and not from running. */
        error->class = ERROR_FAILED;
    }
    struct occupancy occupancy = {0};
    if (result == 0) {
        result = occupancy_take(directory.path, &occupancy, error);
    }
    if (result < 0) {
        return result;
    }
    directory.lock_fd = occupancy.lock_fd;
    half_own_fd(occupancy.lock_fd);
    half_own_fd(occupancy.lifeline_fd);
    return begin_run(error);
}

static int join_directory(struct error *error)
{
    int fd = lock_join(directory.path, error);
    directory.lock_fd = fd < 0 ? -1 : fd;
    half_own_fd(fd);
    return fd < 0 ? fd : 0;
}

/* The ticket holds a token, by which the other ranks know that they see rank 0's directory. */
static int exchange_token(struct saver_ticket *ticket, struct error *error)
{
    uint64_t token = 0;
    if (directory.rank > 0) {
        memcpy(&token, ticket->bytes, sizeof token);
        return lock_check_signature(directory.lock_fd, directory.path, token, error);
    }
    if (getentropy(&token, sizeof token) < 0) {
        return error_from_errno(error, "cannot make a random token");
    }
    memcpy(ticket->bytes, &token, sizeof token);
    return lock_sign(directory.lock_fd, directory.path, token, error);
}

int directory_open(const struct saver_job *job, struct saver_ticket *ticket,
                   uint64_t *restored_from, struct error *error)
{
    const struct lower_half *lower = half_lower();
    *restored_from = lower ? lower->snapshot : 0;
    snprintf(directory.path, sizeof directory.path, "%s", job->directory);
    directory.rank = (uint32_t)job->rank;
    directory.ranks = (uint32_t)job->ranks;
    directory.thread_level = job->thread_level;
    directory.lock_fd = lower ? lower->lock_fd : -1;
    owes_commit = false;
    owner = 0;

    scratch_history_note_launch();
    int result = read_options(error);
    if (result == 0 && !lower) {
        result = directory.rank == 0 ? take_directory(error) : join_directory(error);
    }
    if (result == 0) {
        result = exchange_token(ticket, error);
    }
    if (result == 0) {
        progress_join(&directory.launch, directory.rank);
    }
    owner = result == 0 ? getpid() : 0;
    return result;
}

struct spool_place directory_place_part(struct arena *arena, uint64_t snapshot)
{
    struct path path = store_part_path(directory.path, snapshot, SNAPSHOT_PARTIAL, directory.rank);
    struct spool_place place = {.path = arena_copy_text(arena, path.text)};
    if (local_tier_place_part(snapshot, &path)) {
        place.local_path = arena_copy_text(arena, path.text);
    }
    return place;
}

Store__Part directory_new_part(void)
{
    Store__Part part = STORE__PART__INIT;
    part.command_hash = directory.launch.command_hash;
    part.directory_hash = directory.launch.directory_hash;
    part.program_hash = start_program_hash();
    part.program_directory = (char *)start_program_directory(&directory.launch);
    part.node = local_tier_node();
    part.thread_level = directory.thread_level;
    return part;
}

int directory_report_part(const Store__Part *part, Wire__SavedPart *report, struct error *error)
{
    static uint8_t *entry;
    size_t size = store__part__get_packed_size(part);
    if (!TRY_GROW(entry, size)) {
        return NO_MEMORY(error, "to report what was saved");
    }
    store__part__pack(part, entry);
    wire__saved_part__init(report);
    report->rank = directory.rank;
    report->bytes = part->bytes;
    report->entry = (ProtobufCBinaryData){size, entry};
    return 0;
}

/* Ids are not used twice, lest a late writer of a failed round get into a later snapshot. */
int directory_prepare(uint64_t *snapshot, struct error *error)
{
    int result = io_check_private(directory.path, error);
    /* A journal that a failed round has left must not pass for the next snapshot's. */
    if (result == 0) {
        result = journals_prune(directory.path, error);
    }
    if (result == 0) {
        result = store_begin(directory.path, directory.ranks, &last_prepared, error);
    }
    *snapshot = last_prepared;
    owes_commit = result == 0;
    return result;
}

static void remove_old_snapshots(const Store__Manifest *newest)
{
    struct error trouble;
    if (retention_apply(directory.path, newest, directory.keep, &trouble) < 0 ||
        journals_prune(directory.path, &trouble) < 0) {
        tell_user("warning: old snapshots stay: %s", trouble.text);
    }
}

int directory_commit(uint64_t snapshot, Wire__SavedPart *const *parts, size_t count,
                     struct error *error)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    Store__Manifest manifest = STORE__MANIFEST__INIT;
    manifest.id = snapshot;
    manifest.kind = directory.kind;
    manifest.created_unix_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
    manifest.release = CKPTD_VERSION;
    manifest.command = directory.launch.command;
    manifest.directory = directory.launch.directory;
    manifest.mpi_library = (char *)directory.mpi_library;
    manifest.has_journal = directory.kind == STORE__KIND__KIND_IMAGE;
    manifest.mpi_is_on_library_path = directory.mpi_is_on_library_path;
    manifest.reports_releases = directory.kind == STORE__KIND__KIND_IMAGE;
    relocation_describe(&manifest, directory.path);
    manifest.n_parts = directory.ranks;
    manifest.local = local_tier_describe(snapshot);

    int result = store_take_reports(&manifest, parts, count, error);
    if (result == 0) {
        result = store_commit(directory.path, &manifest, error);
    }
    if (result == 0) {
        owes_commit = false;
        remove_old_snapshots(&manifest);
    }
    store_drop_reports(&manifest);
    return result;
}

void directory_discard(void)
{
    if (owes_commit) {
        struct error ignored; /* the next round prunes again */
        store_discard(directory.path, last_prepared);
        journals_prune(directory.path, &ignored);
    }
    owes_commit = false;
}

void directory_record_exit(void)
{
    if (owner != getpid()) {
        return;
    }
    struct error error;
    if (progress_finish(directory.path, &directory.launch, directory.rank, directory.ranks,
                        &error) < 0) {
        tell_user("rank %" PRIu32 ": cannot record the run as finished: %s", directory.rank,
                  error.text);
    }
    local_tier_leave();
}
