#include "libclient/journal/rollback/playback.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libclient/journal/core/journals.h"
#include "libclient/journal/core/volume.h"
#include "libclient/journal/rollback/content.h"
#include "libclient/platform/io.h"

static bool changes_name(const struct step *step)
{
    return step->name && step->kind != STEP_REWRITE && step->kind != STEP_TRUNCATE;
}

/* A file that has moved waits in the journal, while the names around it change. */
static int copy_file(const char *from_path, const char *to_path)
{
    struct stat status;
    AUTO_CLOSE int from = open(from_path, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int to = open(to_path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (from < 0 || to < 0 || fstat(from, &status) < 0 ||
        displaced_copy(from, to, 0, UINT64_MAX) < 0) {
        return -1;
    }
    futimens(to, (struct timespec[]){status.st_atim, status.st_mtim});
    return fchmod(to, status.st_mode & ALLPERMS);
}

/* Some file systems link only within a directory. */
static int link_or_copy(const char *file, const char *kept)
{
    if (link(file, kept) == 0 || errno == EEXIST) {
        return 0;
    }
    struct path draft = path_format("%s/draft-copy", path_parent(kept).text);
    return copy_file(file, draft.text) < 0 ? -1 : rename(draft.text, kept);
}

/*
 * A file that has moved waits in the journal while the names around it change. It does in the older
 * journals too, since this restart may be killed and the next go further back.
 */
static int secure(const struct plan *plan, const struct journal_list *journals,
                  const struct step *step, struct error *error)
{
    if (!changes_name(step) || !step->moved_to) {
        return 0;
    }
    struct entry_name name = entry_name_of_link(step->name->entry.key);
    int result = 0;
    for (size_t i = 0; i < journals->count && result == 0; i++) {
        struct path kept = journal_file(plan->journal.directory, journals->ids[i], name.text);
        result =
            link_or_copy(step->moved_to, kept.text) < 0
                ? error_from_errno(error, "cannot move %s back to %s", step->moved_to, step->path)
                : io_sync_directory(path_parent(kept.text).text, error);
    }
    return result;
}

/* Whatever the plan has made of a file, its last name is never just removed. */
static bool has_several_names(const char *path)
{
    struct statx status;
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && volume_status(fd, &status) == 0 && status.stx_nlink > 1;
}

static int clear_name(struct plan *plan, const struct step *step, struct displaced *displaced,
                      struct error *error)
{
    if (!changes_name(step) || step->kind == STEP_RECREATE) {
        return 0;
    }
    /* Such a file lives on under its old name. Kept under this one, it would change there too. */
    uint64_t key = 0;
    int is_file = volume_key_of(step->path, &key);
    if (is_file < 0) {
        return error_from_errno(error, "cannot look at %s", step->path);
    }
    if (!is_file || !map_get(&plan->survivors, key) || !has_several_names(step->path)) {
        return displaced_take(displaced, step->path, error);
    }
    return unlink(step->path) < 0 ? error_from_errno(error, "cannot remove %s", step->path) : 0;
}

/* A file without a link comes from its blocks. A socket is of no use without its listener. */
static int make_name(const struct journal *journal, const struct step *step)
{
    const struct entry *entry = &step->name->entry;
    struct path kept = step_kept_path(journal, step);
    switch (entry->mode & S_IFMT) {
    case S_IFREG:
        if (!step->has_survived) {
            return 0;
        }
        if (link(kept.text, step->path) == 0) {
            return 0;
        }
        return errno == EEXIST ? -1 : copy_file(kept.text, step->path);
    case S_IFDIR:
        return mkdir(step->path, S_IRWXU);
    case S_IFLNK:
        return link(kept.text, step->path) == 0 ? 0 : symlink(step->name->target, step->path);
    case S_IFIFO:
        return link(kept.text, step->path) == 0 ? 0 : mkfifo(step->path, entry->mode & ALLPERMS);
    default:
        return 0;
    }
}

static int put_back(struct plan *plan, const struct step *step, struct displaced *displaced,
                    struct error *error)
{
    struct journal *journal = &plan->journal;
    int result = 0;
    if (step->kind == STEP_RECREATE) {
        result = io_make_directories(path_parent(step->path).text, 0777, error);
    }
    if (result == 0 && step->content) {
        struct path file = step->has_survived && changes_name(step) ? step_kept_path(journal, step)
                                                                    : path_format("%s", step->path);
        result = content_restore(journal, step->content, file.text, step->path, displaced, error);
        if (result < 0) {
            error_prefix(error, "cannot put %s back", step->path);
        }
    }
    if (result == 0 && changes_name(step) && make_name(journal, step) < 0) {
        result = error_from_errno(error, "cannot put %s back", step->path);
    }
    return result;
}

/* A directory's mode comes last, since it may forbid the rest. */
static int settle(const struct step *step, struct path *last_synced, struct error *error)
{
    mode_t mode = step->name ? step->name->entry.mode : 0;
    if ((S_ISDIR(mode) || S_ISFIFO(mode)) && chmod(step->path, mode & ALLPERMS) < 0) {
        return error_from_errno(error, "cannot put %s back", step->path);
    }
    struct path parent = path_parent(step->path);
    if (strcmp(parent.text, last_synced->text) == 0) {
        return 0;
    }
    *last_synced = parent;
    int result = io_sync_directory(parent.text, error);
    return result == -ENOENT || result == -ENOTDIR || result == -ELOOP ? 0 : result;
}

/* The program must not find a link more on a file that has its name again. */
static void release_link(const char *directory, uint64_t snapshot, const struct record *name)
{
    struct path kept = journal_file(directory, snapshot, entry_name_of_link(name->entry.key).text);
    struct path move = journal_file(directory, snapshot, entry_name_of_move(name->entry.key).text);
    struct stat linked;
    struct stat present;
    struct error ignored;
    if (lstat(kept.text, &linked) == 0 && lstat(name->path, &present) == 0 &&
        linked.st_ino == present.st_ino && linked.st_dev == present.st_dev &&
        (symlink(MOVE_TARGET, move.text) == 0 || errno == EEXIST) &&
        io_sync_directory(path_parent(move.text).text, &ignored) == 0) {
        unlink(kept.text);
    }
}

static void release_links(const struct plan *plan, const struct journal_list *journals)
{
    MAP_FOR_EACH (slot, &plan->survivors) {
        for (size_t i = 0; i < journals->count; i++) {
            release_link(plan->journal.directory, journals->ids[i], slot->value);
        }
    }
}

int playback_run(struct plan *plan, struct displaced *displaced, struct error *error)
{
    static struct journal_list journals;
    int result = journals_list(plan->journal.directory, plan->journal.snapshot, &journals, error);
    for (size_t i = 0; i < plan->count && result == 0; i++) {
        result = secure(plan, &journals, &plan->steps[i], error);
    }
    for (size_t i = plan->count; i-- > 0 && result == 0;) {
        result = clear_name(plan, &plan->steps[i], displaced, error);
    }
    for (size_t i = 0; i < plan->count && result == 0; i++) {
        result = put_back(plan, &plan->steps[i], displaced, error);
    }
    struct path last_synced = {0};
    for (size_t i = plan->count; i-- > 0 && result == 0;) {
        result = settle(&plan->steps[i], &last_synced, error);
    }
    if (result == 0) {
        release_links(plan, &journals);
    }
    return result;
}
