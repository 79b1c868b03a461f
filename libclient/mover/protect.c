#include "libclient/mover/protect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/clock.h"
#include "libclient/mover/exchange.h"
#include "libclient/mover/flush.h"
#include "libclient/mover/link.h"
#include "libclient/mover/posts.h"
#include "libclient/platform/io.h"
#include "libclient/store/manifest.h"
#include "libclient/store/spool.h"
#include "libclient/tier/folders.h"
#include "libclient/tier/parts.h"

#define LOCAL_POLL_US 2000
/* A job that is killed before its commit leaves the partial snapshot there until its next launch.
 */
#define LONGEST_WAIT_FOR_COMMIT_NS (3600 * NS_PER_S)

/* The exchange's threads use these until the process ends. */
static struct group group;
static struct blob blob;
static Mover__Post *posts[MOST_MEMBERS];

/* Returns false if the rank has written its file to the snapshot directory instead. */
static bool await_rank(const Mover__Task *task, uint32_t rank)
{
    struct path local = folders_part_path(task->folder, rank);
    struct path draft = path_format("%s" SPOOL_DRAFT_SUFFIX, local.text);
    struct path shared = store_part_path(task->directory, task->snapshot, SNAPSHOT_PARTIAL, rank);
    struct stat status;
    for (unsigned pause_us = 0; stat(local.text, &status) < 0;) {
        if (access(draft.text, F_OK) == 0) {
            usleep(LOCAL_POLL_US);
        } else if (access(shared.text, F_OK) == 0) {
            return false;
        } else {
            posts_back_off(&pause_us);
        }
    }
    blob_add(&blob, local.text, (uint64_t)status.st_size);
    return true;
}

/* `result` says whether the node can take part. If not, its post tells the others so. */
static int code_with_group(const Mover__Task *task, int result, struct error *trouble,
                           struct error *error)
{
    Mover__Post own = MOVER__POST__INIT;
    own.bytes = blob.bytes;
    int listener = result < 0 ? result : link_listen(&own, trouble);
    /* Without it they would wait until the round's end, so that is made to come now. */
    if (posts_write(task, &own, error) < 0) {
        return -EIO;
    }
    result = listener < 0 ? listener : 0;
    for (uint32_t member = 0; member < group.size && result == 0; member++) {
        result = posts_await(task, group_node(&group, member), &posts[member], trouble);
    }
    if (result == 0) {
        result = exchange_run(task, &group, &blob, posts, listener, trouble);
    }
    return result == 0;
}

int protect_node(const Mover__Task *task, struct error *warning, struct error *error)
{
    size_t local_count = 0;
    for (size_t i = 0; i < task->n_ranks; i++) {
        local_count += await_rank(task, task->ranks[i]);
    }
    struct path root = path_parent(task->folder);
    int result = 0;
    if (local_count < task->n_ranks) {
        result = FAIL(warning, ENOSPC, "%s is full, or cannot be written", root.text);
    } else if (io_sync_directory(task->folder, warning) < 0 ||
               io_sync_directory(root.text, warning) < 0) {
        result = -EIO;
    }
    group = group_of(task->node, task->nodes, task->redundancy);
    int is_protected = task->redundancy == 0 && result == 0;
    if (task->redundancy > 0 && group.size > task->redundancy) {
        is_protected = code_with_group(task, result, warning, error);
    }
    if (is_protected != 0) {
        *warning->text = '\0';
        return is_protected < 0 ? is_protected : 0;
    }
    if (*warning->text) {
        error_prefix(warning, "this node's share of a snapshot has gone straight to --dir");
    }
    return local_count == 0 ? 0 : flush_parts(task, SNAPSHOT_PARTIAL, NULL, error);
}

/* NULL unless the folder is that of a committed snapshot. `is_known` is false after an error. */
static Store__Manifest *read_owner(const char *directory, const char *folder, uint64_t snapshot,
                                   bool *is_known)
{
    Store__Manifest *manifest = NULL;
    struct error error;
    *is_known = store_read_head(directory, snapshot, &manifest, &error) == 0 ||
                error.class == ERROR_DAMAGED;
    if (manifest && !(manifest->local && strcmp(manifest->local->folder, basename(folder)) == 0)) {
        manifest_free(manifest);
        return NULL;
    }
    return manifest;
}

static bool is_committed(const Mover__Task *task, bool *is_known)
{
    Store__Manifest *manifest = read_owner(task->directory, task->folder, task->snapshot, is_known);
    manifest_free(manifest);
    return manifest != NULL;
}

static void await_end_of_round(const Mover__Task *task)
{
    struct path partial = store_snapshot_path(task->directory, task->snapshot, SNAPSHOT_PARTIAL);
    uint64_t deadline_ns = clock_now_ns() + LONGEST_WAIT_FOR_COMMIT_NS;
    unsigned pause_us = 0;
    do {
        posts_back_off(&pause_us);
        io_refresh_name(partial.text);
    } while (access(partial.text, F_OK) == 0 && access(task->folder, F_OK) == 0 &&
             clock_now_ns() < deadline_ns);
}

/* A mover holds its folder's lock while it flushes, so that snapshots are flushed in order. */
static int lock_folder(const char *folder)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY);
    flock(fd, LOCK_EX);
    return fd;
}

static void await_older(const char *folder, uint64_t snapshot, void *context)
{
    const Mover__Task *task = context;
    if (snapshot < task->snapshot) {
        AUTO_CLOSE int fd = lock_folder(folder);
    }
}

static void remove_if_needless(const char *folder, uint64_t snapshot, void *context)
{
    const Mover__Task *task = context;
    bool is_newer = snapshot >= task->snapshot && folders_are_of_one_launch(folder, task->folder);
    if (is_newer) {
        return;
    }
    bool is_known = false;
    Store__Manifest *manifest = read_owner(task->directory, folder, snapshot, &is_known);
    bool is_needless =
        manifest ? parts_are_flushed(task->directory, manifest) : snapshot < task->snapshot;
    if (is_known && is_needless) {
        io_remove_folder(folder);
    }
    manifest_free(manifest);
}

void protect_follow_up(const Mover__Task *task)
{
    AUTO_CLOSE int fd = lock_folder(task->folder);
    await_end_of_round(task);
    bool is_known = false;
    if (!is_committed(task, &is_known)) {
        struct path partial =
            store_snapshot_path(task->directory, task->snapshot, SNAPSHOT_PARTIAL);
        if (is_known && access(partial.text, F_OK) < 0 && !is_committed(task, &is_known)) {
            io_remove_folder(task->folder);
        }
        return;
    }
    struct path root = path_parent(task->folder);
    folders_each(root.text, task->directory, remove_if_needless, (void *)task);
    if (!task->is_flush_due) {
        return;
    }
    folders_each(root.text, task->directory, await_older, (void *)task);
    struct error ignored; /* the snapshot stays local, and the last flushed one is kept */
    if (is_committed(task, &is_known) &&
        flush_parts(task, SNAPSHOT_COMMITTED, NULL, &ignored) == 0 &&
        is_committed(task, &is_known)) {
        folders_each(root.text, task->directory, remove_if_needless, (void *)task);
    }
}
