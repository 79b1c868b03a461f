#include "libclient/journal/rollback/plan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/map.h"
#include "common/memory.h"
#include "libclient/journal/core/volume.h"
#include "libclient/journal/rollback/content.h"
#include "libclient/journal/rollback/hard_links.h"
#include "libclient/journal/rollback/stale_names.h"
#include "libclient/platform/io.h"

#define LACKS_MEMORY(error) NO_MEMORY(error, "to plan the rollback")

const char *step_kind_name(enum step_kind kind)
{
    static const char *const names[] = {
        [STEP_REMOVE] = "remove",   [STEP_RECREATE] = "recreate", [STEP_REPLACE] = "replace",
        [STEP_REWRITE] = "rewrite", [STEP_TRUNCATE] = "truncate", [STEP_BLOCKED] = "blocked",
    };
    return names[kind];
}

struct path step_kept_path(const struct journal *journal, const struct step *step)
{
    return step->other_name ? path_format("%s", step->other_name)
                            : journal_link_path(journal, step->name->entry.key);
}

static int add_blocked(struct plan *plan, const char *path, const char *problem,
                       struct error *error)
{
    char *copy = strdup(problem);
    if (!copy) {
        return LACKS_MEMORY(error);
    }
    plan->steps[plan->count++] = (struct step){.kind = STEP_BLOCKED, .path = path, .problem = copy};
    return 0;
}

enum ancestry {
    ANCESTRY_WAS_NO_DIRECTORY = 1 << 0,
    ANCESTRY_IS_NO_DIRECTORY = 1 << 1, /* so that the path may lead to somebody else's file */
};

/* Of the directories above the path whose names the job has touched. */
static unsigned judge_ancestry(const struct journal *journal, const char *path)
{
    unsigned ancestry = 0;
    struct path prefix = path_format("%s", path);
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat status;
        *slash = '\0';
        const struct record *name = journal_find_name(journal, prefix.text);
        if (name && !S_ISDIR(name->entry.mode)) {
            ancestry |= ANCESTRY_WAS_NO_DIRECTORY;
        }
        if (name && (lstat(prefix.text, &status) < 0 || !S_ISDIR(status.st_mode))) {
            ancestry |= ANCESTRY_IS_NO_DIRECTORY;
        }
        *slash = '/';
    }
    return ancestry;
}

/* Gives 1 if the content differs, 0 if not, or an error. */
static int compare(struct plan *plan, struct step *step, const char *file, struct error *error)
{
    struct content_difference difference = {0};
    int result = content_compare(&plan->journal, step->content, file, &difference, error);
    step->displaced_bytes += difference.displaced_bytes;
    step->kind = difference.displaced_bytes > 0 && !difference.has_other_bytes ? STEP_TRUNCATE
                                                                               : STEP_REWRITE;
    return result < 0 ? result : difference.differs;
}

static bool is_same_file(const struct stat *first, const struct stat *second)
{
    return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}

static bool has_size_and_time(const char *path, const struct entry *entry)
{
    struct stat status;
    return lstat(path, &status) == 0 && (uint64_t)status.st_size == entry->length &&
           status.st_mtim.tv_sec == entry->modified_s &&
           status.st_mtim.tv_nsec == entry->modified_ns;
}

/* NULL if it is nowhere. After the run has been copied, only its size and its time can tell. */
static const char *find_moved(const struct plan *plan, const struct record *name)
{
    const char *found = map_get(&plan->places, name->entry.key);
    if (found || journal_find_content(&plan->journal, name->entry.key)) {
        return found;
    }
    if (has_size_and_time(name->path, &name->entry)) {
        return name->path;
    }
    size_t matches = 0;
    MAP_FOR_EACH (slot, &plan->places) {
        if (has_size_and_time(slot->value, &name->entry)) {
            found = slot->value;
            matches++;
        }
    }
    return matches == 1 ? found : NULL;
}

/* It goes by way of the journal. On another file system its blocks have been saved instead. */
static int check_way_back(const struct plan *plan, struct step *step, struct error *error)
{
    if (!step->moved_to || step->moved_to == step->path) {
        return 0;
    }
    AUTO_CLOSE int fd = open(step->moved_to, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        return error_from_errno(error, "cannot look at %s", step->moved_to);
    }
    step->moved_to = volume_shares_mount(fd, plan->journal.directory) ? step->moved_to : NULL;
    return 0;
}

/* Gives 1 if the name has its old file, 0 if not, or an error. Drops content that is right. */
static int inspect_file(struct plan *plan, struct step *step, const struct stat *present,
                        struct error *error)
{
    struct stat linked;
    struct path link = step_kept_path(&plan->journal, step);
    step->content = journal_find_content(&plan->journal, step->name->entry.key);
    step->moved_to = lstat(link.text, &linked) == 0 ? NULL : find_moved(plan, step->name);
    int result = check_way_back(plan, step, error);
    if (result < 0) {
        return result;
    }
    const char *file = step->moved_to ? step->moved_to : link.text;
    step->has_survived = lstat(file, &linked) == 0;
    if (step->has_survived) {
        map_put_reserved(&plan->survivors, step->name->entry.key, (void *)step->name);
        int differs = step->content ? compare(plan, step, file, error) : 0;
        step->content = differs ? step->content : NULL;
        return differs < 0 ? differs : is_same_file(present, &linked);
    }
    if (!step->content || !content_is_complete(&plan->journal, step->content)) {
        return REFUSE(error, ENOENT, "it has gone, and not by the job's doing");
    }
    /* The blocks are verified either way. A name that is not there stands for no file. */
    int differs = compare(plan, step, S_ISREG(present->st_mode) ? step->path : link.text, error);
    step->displaced_bytes = 0;
    step->content = differs ? step->content : NULL;
    return differs < 0 ? differs : !differs;
}

static bool has_target(const char *path, const char *wanted)
{
    struct path target = {0};
    return readlink(path, target.text, sizeof target.text - 1) >= 0 &&
           strcmp(target.text, wanted) == 0;
}

/*
 * Whether the name has its old symbolic link or FIFO. The journal keeps one that had several names.
 * For any other a twin will do, unless that has other names.
 */
static bool has_old_node(const struct plan *plan, const struct step *step,
                         const struct stat *present)
{
    const struct entry *entry = &step->name->entry;
    if (S_ISLNK(entry->mode) && !has_target(step->path, step->name->target)) {
        return false;
    }
    struct stat kept;
    if (lstat(step_kept_path(&plan->journal, step).text, &kept) == 0) {
        return is_same_file(present, &kept);
    }
    const struct hard_links *links = map_get(&plan->linked, entry->key);
    uint64_t key = 0;
    return present->st_nlink <= (links ? links->recorded_count : 1) ||
           (volume_key_of(step->path, &key) == 0 && key == entry->key);
}

/* Gives 1 if the name has what it had, 0 if not, or an error. */
static int has_old_file(struct plan *plan, struct step *step, const struct stat *present,
                        struct error *error)
{
    mode_t old_mode = step->name->entry.mode;
    if (S_ISREG(old_mode)) {
        return inspect_file(plan, step, present, error);
    }
    bool is_of_kind = (old_mode & S_IFMT) == (present->st_mode & S_IFMT);
    bool is_node = S_ISLNK(old_mode) || S_ISFIFO(old_mode);
    return is_of_kind && (!is_node || has_old_node(plan, step, present));
}

/* The same, for a name of a file that had several. */
static int has_old_linked_file(struct plan *plan, struct step *step, struct hard_links *links,
                               const struct stat *present, struct error *error)
{
    if (links->holder) {
        step->other_name = links->holder;
        return has_old_file(plan, step, present, error);
    }
    if (!links->first) {
        int is_in_place = has_old_file(plan, step, present, error);
        links->first = step->name;
        links->is_first_in_place = is_in_place > 0;
        step->has_lost_name = hard_links_has_lost_name(links);
        return is_in_place;
    }
    struct stat first;
    step->other_name = links->first->path;
    step->has_survived = true;
    return links->is_first_in_place && lstat(step->other_name, &first) == 0 &&
           is_same_file(present, &first);
}

/* Gives 1 if the step is needed, 0 if not, or an error. */
static int inspect_name(struct plan *plan, struct step *step, struct error *error)
{
    struct stat present = {0};
    if (!(judge_ancestry(&plan->journal, step->path) & ANCESTRY_IS_NO_DIRECTORY) &&
        lstat(step->path, &present) < 0 && errno != ENOENT && errno != ENOTDIR) {
        return error_from_errno(error, "cannot look at it");
    }
    mode_t old_mode = step->name->entry.mode;
    struct hard_links *links = map_get(&plan->linked, step->name->entry.key);
    int is_in_place = links ? has_old_linked_file(plan, step, links, &present, error)
                            : has_old_file(plan, step, &present, error);
    if (is_in_place < 0) {
        return is_in_place;
    }
    if (is_in_place) {
        step->kind = step->content ? step->kind : STEP_REWRITE;
        return S_ISREG(old_mode) ? step->content != NULL : old_mode != present.st_mode;
    }
    step->kind = !old_mode ? STEP_REMOVE : !present.st_mode ? STEP_RECREATE : STEP_REPLACE;
    step->displaced_bytes += S_ISDIR(present.st_mode) ? 0 : (uint64_t)present.st_size;
    return 1;
}

/* The new launcher may be adding to the file that a command of the job's once wrote to. */
static bool is_own_output(const struct stat *status)
{
    uint64_t identity = io_identity_of(status->st_dev, status->st_ino);
    return identity == io_identity(STDOUT_FILENO) || identity == io_identity(STDERR_FILENO);
}

static bool is_expected_to_go(const struct entry *entry)
{
    return (entry->flags & ENTRY_IS_LOCAL) || entry->scratch_bytes > 0;
}

/* The same, for a file whose name the job has not touched. */
static int inspect_content(struct plan *plan, struct step *step, struct error *error)
{
    struct stat present;
    bool is_there = lstat(step->path, &present) == 0;
    if ((judge_ancestry(&plan->journal, step->path) & ANCESTRY_WAS_NO_DIRECTORY) ||
        (is_there ? is_own_output(&present) : is_expected_to_go(&step->content->entry))) {
        return 0;
    }
    int result = compare(plan, step, step->path, error);
    step->kind = is_there ? step->kind : STEP_RECREATE;
    return result;
}

static int add_step(struct plan *plan, struct step step, const struct leave *leave,
                    struct error *error)
{
    if (leave_covers(leave, step.path)) {
        return 0;
    }
    struct error problem;
    int is_needed =
        step.name ? inspect_name(plan, &step, &problem) : inspect_content(plan, &step, &problem);
    if (is_needed > 0) {
        plan->steps[plan->count++] = step;
    }
    /* To leave the file alone is no remedy for what may pass. */
    if (is_needed < 0 && problem.class == ERROR_UNAVAILABLE && is_needed != -EACCES) {
        *error = problem;
        error_prefix(error, "cannot put %s back", step.path);
        return is_needed;
    }
    return is_needed < 0 ? add_blocked(plan, step.path, problem.text, error) : 0;
}

/* A file that has an entry for one of its old names is put back under that. */
static int add_contents(struct plan *plan, const struct leave *leave, struct error *error)
{
    const struct journal *journal = &plan->journal;
    int result = 0;
    for (size_t i = 0; i < journal->contents.count && result == 0; i++) {
        const struct record *content = &journal->contents.items[i];
        if (!map_get(&plan->survivors, content->entry.key) &&
            !journal_find_name(journal, content->path) && !strstr(content->path, " (deleted)")) {
            result = add_step(plan, (struct step){.path = content->path, .content = content}, leave,
                              error);
        }
    }
    return result;
}

/* A path has two content entries if it was copied between launches. The older has the last word. */
static int compare_steps(const void *left, const void *right)
{
    const struct step *first = left;
    const struct step *second = right;
    int order = strcmp(first->path, second->path);
    if (order != 0 || !first->content || !second->content) {
        return order;
    }
    uint64_t first_generation = first->content->entry.generation;
    uint64_t second_generation = second->content->entry.generation;
    return (first_generation < second_generation) - (first_generation > second_generation);
}

static int find_places(struct plan *plan, struct error *error)
{
    const struct records *names = &plan->journal.names;
    if (!map_reserve(&plan->places, names->count + 1) ||
        !map_reserve(&plan->survivors, names->count + 1)) {
        return LACKS_MEMORY(error);
    }
    for (size_t i = 0; i < names->count; i++) {
        char *path = names->items[i].path;
        uint64_t key = 0;
        bool leads_elsewhere = judge_ancestry(&plan->journal, path) & ANCESTRY_IS_NO_DIRECTORY;
        int is_file = leads_elsewhere ? 0 : volume_key_of(path, &key);
        if (is_file < 0) {
            return error_from_errno(error, "cannot look at %s", path);
        }
        if (is_file) {
            map_put_reserved(&plan->places, key, path);
        }
    }
    return 0;
}

int plan_make(struct plan *plan, const char *directory, uint64_t snapshot,
              const struct moves *moves, const struct leave *leave, struct error *error)
{
    *plan = (struct plan){0};
    const struct journal *journal = &plan->journal;
    int result = journal_read(&plan->journal, directory, snapshot, moves, error);
    plan->steps = try_alloc(journal->names.count + journal->contents.count + journal->gaps.count,
                            sizeof *plan->steps);
    if (result < 0 || !plan->steps) {
        return result < 0 ? result : LACKS_MEMORY(error);
    }
    result = stale_names_forget(journal) && hard_links_find(&plan->linked, journal, leave)
                 ? find_places(plan, error)
                 : LACKS_MEMORY(error);
    /* Only a pattern that covers everything covers this. */
    plan->has_unnamed_gaps = !journal->is_whole && !leave_covers(leave, "/\x7f");
    for (size_t i = 0; i < journal->gaps.count && result == 0; i++) {
        const char *path = journal->gaps.items[i].path;
        if (!leave_covers(leave, path)) {
            result = add_blocked(plan, path, "the job's change to it could not be recorded", error);
        }
    }
    for (size_t i = 0; i < journal->names.count && result == 0; i++) {
        const struct record *name = &journal->names.items[i];
        result = add_step(plan, (struct step){.path = name->path, .name = name}, leave, error);
    }
    if (result == 0) {
        result = add_contents(plan, leave, error);
    }
    qsort(plan->steps, plan->count, sizeof *plan->steps, compare_steps);
    return result;
}

void plan_clear(struct plan *plan)
{
    for (size_t i = 0; i < plan->count; i++) {
        free(plan->steps[i].problem);
    }
    free(plan->steps);
    map_clear(&plan->places);
    map_clear(&plan->survivors);
    hard_links_clear(&plan->linked);
    journal_clear(&plan->journal);
}

int plan_check(const struct plan *plan, struct error *error)
{
    if (plan->has_unnamed_gaps) {
        return REFUSE(error, ENOSPC,
                      "its journal is missing or had no room, so it is not known which files the "
                      "job has changed since; to go on with all as they are, give --leave '*'");
    }
    const struct step *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].kind == STEP_BLOCKED && count++ == 0) {
            first = &plan->steps[i];
        }
    }
    if (!first) {
        return 0;
    }
    error_format(error, "cannot put %s back: %s", first->path, first->problem);
    leave_advise(error, first->path);
    if (count > 1) {
        error_advise(error, "'ckptctl diff' lists %zu more", count - 1);
    }
    return -ESTALE;
}
