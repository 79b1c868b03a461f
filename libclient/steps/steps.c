#include "libclient/steps/steps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/settings/settings.h"
#include "libclient/launch/exits.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"
#include "libclient/store/manifest.h"

#define RECORD_NAME "step"

/* A record is these, as text, each ended by a NUL. More may follow them. */
enum field {
    FIELD_NUMBERS, /* ranks, the command's hash, the feed's kind and its hash, the job's hash */
    FIELD_COMMAND,
    FIELD_DIRECTORY,
    FIELD_STORE,
    FIELD_FEED_FILE,
    FIELD_COUNT,
};

#define MAX_RECORD_BYTES ((size_t)FIELD_COUNT * (PATH_MAX + 1))

uint64_t steps_hash_job(void)
{
    static const char *const variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *id = getenv(variables[i]);
        if (id) {
            return hash_bytes(id, strlen(id));
        }
    }
    /* A supervisor's alias ends with the number of the launch. */
    const char *alias = setting_text(SETTING_SUPERVISOR);
    const char *end = alias ? strrchr(alias, '-') : NULL;
    return end ? hash_bytes(alias, (size_t)(end - alias)) : 0;
}

struct path steps_folder(const char *store)
{
    return path_format("%s/ckptd.steps", store);
}

struct path step_folder(const char *store, uint64_t number)
{
    return store_snapshot_path(steps_folder(store).text, number, SNAPSHOT_COMMITTED);
}

static struct path resolve(const char *path)
{
    struct path resolved;
    return realpath(path, resolved.text) ? resolved : path_format("%s", path);
}

static struct path rebase(const char *path, const char *from, const char *to)
{
    const char *rest = path_below(from, path);
    return rest ? path_format("%s%s%s", to, *rest ? "/" : "", rest) : path_format("%s", path);
}

/* What has moved is the shallowest directory whose name differs. */
static void follow_move(struct step *step, const char *old_store, const char *store)
{
    struct path from = path_format("%s", old_store);
    struct path to = resolve(store);
    char here[PATH_MAX];
    if (strcmp(from.text, to.text) == 0 ||
        (getcwd(here, sizeof here) && strcmp(here, step->directory.text) == 0)) {
        return;
    }
    while (strcmp(basename(from.text), basename(to.text)) == 0 &&
           !path_below(from.text, step->directory.text) && strlen(from.text) > 1) {
        from = path_parent(from.text);
        to = path_parent(to.text);
    }
    step->moved_from = from;
    step->moved_to = to;
    step->directory = rebase(step->directory.text, from.text, to.text);
}

static int read_record(const char *store, uint64_t number, struct step *step, struct error *error)
{
    *step = (struct step){.number = number, .has_folder = true};
    struct path path = path_format("%s/" RECORD_NAME, step_folder(store, number).text);
    AUTO_FREE char *text = try_alloc(MAX_RECORD_BYTES + 1, 1);
    AUTO_CLOSE int fd = store_open(path.text);
    ssize_t size = text && fd >= 0 ? io_read_at(fd, text, MAX_RECORD_BYTES, 0) : -1;
    if (size < 0) {
        return error_from_errno(error, "cannot read %s", path.text);
    }
    char *fields[FIELD_COUNT];
    size_t used = 0;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        fields[i] = text + used;
        used += strlen(fields[i]) + 1;
        if (used > (size_t)size) {
            return DAMAGED(error, "%s is damaged; remove its folder, and that step runs again",
                           path.text);
        }
    }
    char *rest = fields[FIELD_NUMBERS];
    step->ranks = (uint32_t)strtoul(rest, &rest, 10);
    step->command_hash = strtoull(rest, &rest, 16);
    step->feed.kind = (enum feed_kind)strtoul(rest, &rest, 10);
    step->feed.hash = strtoull(rest, &rest, 16);
    step->job_hash = strtoull(rest, &rest, 16);
    snprintf(step->command, sizeof step->command, "%s", fields[FIELD_COMMAND]);
    step->directory = path_format("%s", fields[FIELD_DIRECTORY]);
    follow_move(step, fields[FIELD_STORE], store);
    if (*fields[FIELD_FEED_FILE]) {
        step->feed.file = step_find_file(step, fields[FIELD_FEED_FILE]);
    }
    return 0;
}

static int list_numbers(const char *store, uint64_t **numbers, size_t *count, struct error *error)
{
    struct path folder = steps_folder(store);
    io_refresh_name(folder.text);
    int result = store_list_names(folder.text, SNAPSHOT_COMMITTED, numbers, count, error);
    return result == -ENOENT || result == -ENOTDIR ? 0 : result;
}

int steps_read_newest(const char *store, struct step *step, struct error *error)
{
    AUTO_FREE uint64_t *numbers = NULL;
    size_t count = 0;
    int result = list_numbers(store, &numbers, &count, error);
    if (result < 0 || count == 0) {
        return result < 0 ? result : FAIL(error, ENOENT, "%s has no step", store);
    }
    io_refresh_name(step_folder(store, numbers[count - 1]).text);
    return read_record(store, numbers[count - 1], step, error);
}

/* A run without a record is known by its snapshots and its exits. */
static void add_unrecorded(struct steps *steps, uint64_t snapshot, const struct finish *finish)
{
    struct step *step = &steps->items[steps->count];
    *step = (struct step){
        .number = steps->count > 0 ? step[-1].number + 1 : 1,
        .is_current = true,
        .is_finished = finish->is_complete,
        .ranks = finish->ranks,
        .command_hash = finish->command_hash,
        .feed.kind = FEED_UNRECORDED,
    };
    steps->count++;
    Store__Manifest *manifest = NULL;
    struct error ignored;
    if (snapshot > 0 && store_read_head(steps->store, snapshot, &manifest, &ignored) == 0) {
        step->ranks = (uint32_t)manifest->n_parts;
        step->command_hash = manifest->parts[0]->command_hash;
        snprintf(step->command, sizeof step->command, "%s", manifest->command);
        step->directory = path_format("%s", manifest->directory);
    }
    manifest_free(manifest);
}

static int find_current(struct steps *steps, struct error *error)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(steps->store, &ids, &count, error);
    if (result < 0 && result != -ENOENT && result != -ENOTDIR) {
        return result;
    }
    steps->has_snapshots = count > 0;
    struct finish finish = exits_read(steps->store);
    struct step *last = steps->count > 0 ? &steps->items[steps->count - 1] : NULL;
    if (last && !exits_exist(step_folder(steps->store, last->number).text)) {
        last->is_current = true;
        last->is_finished = finish.is_complete;
        last->ranks = finish.is_complete ? finish.ranks : last->ranks;
    } else if (count > 0 || finish.is_complete) {
        add_unrecorded(steps, count > 0 ? ids[count - 1] : 0, &finish);
    }
    return 0;
}

int steps_read(struct steps *steps, const char *store, struct error *error)
{
    *steps = (struct steps){.store = store};
    AUTO_FREE uint64_t *numbers = NULL;
    size_t count = 0;
    int result = list_numbers(store, &numbers, &count, error);
    steps->items = try_alloc(count + 1, sizeof *steps->items);
    if (!steps->items) {
        return NO_MEMORY(error, "to list the steps");
    }
    for (; result == 0 && steps->count < count; steps->count++) {
        struct step *step = &steps->items[steps->count];
        result = read_record(store, numbers[steps->count], step, error);
        step->is_finished = true;
    }
    return result < 0 ? result : find_current(steps, error);
}

void steps_clear(struct steps *steps)
{
    free(steps->items);
    *steps = (struct steps){0};
}

const struct step *steps_current(const struct steps *steps)
{
    const struct step *last = steps->count > 0 ? &steps->items[steps->count - 1] : NULL;
    return last && last->is_current ? last : NULL;
}

const struct step *steps_broken(const struct steps *steps)
{
    const struct step *current = steps_current(steps);
    return current && !current->is_finished && steps->has_snapshots ? current : NULL;
}

bool step_ran(const struct steps *steps, const struct step *step, const struct launch *launch,
              uint32_t rank)
{
    if (!step->is_finished) {
        return false;
    }
    struct path folder = step->is_current ? path_format("%s", steps->store)
                                          : step_folder(steps->store, step->number);
    if (exits_include(folder.text, launch, rank, step->ranks)) {
        return true;
    }
    struct launch unmoved = *launch;
    struct path before = rebase(launch->directory, step->moved_to.text, step->moved_from.text);
    unmoved.directory_hash = hash_bytes(before.text, strlen(before.text));
    return unmoved.directory_hash != launch->directory_hash &&
           exits_include(folder.text, &unmoved, rank, step->ranks);
}

bool steps_share_command(const struct step *first, const struct step *second)
{
    bool is_known = *first->directory.text && *second->directory.text;
    return first->command_hash == second->command_hash &&
           (!is_known || strcmp(first->directory.text, second->directory.text) == 0);
}

const char *step_relative_name(const struct step *step, const char *path)
{
    const char *name = path_below(step->directory.text, path);
    return name ? name : path;
}

struct path step_find_file(const struct step *step, const char *name)
{
    if (name[0] != '/') {
        return path_format("%s/%s", step->directory.text, name);
    }
    struct path moved = rebase(name, step->moved_from.text, step->moved_to.text);
    return access(moved.text, F_OK) == 0 ? moved : path_format("%s", name);
}

static int write_record(const char *store, const struct step *step, const char *folder,
                        struct error *error)
{
    char numbers[80];
    snprintf(numbers, sizeof numbers, "%" PRIu32 " %" PRIx64 " %d %" PRIx64 " %" PRIx64,
             step->ranks, step->command_hash, (int)step->feed.kind, step->feed.hash,
             step->job_hash);
    struct path resolved = resolve(store);
    const char *fields[FIELD_COUNT] = {
        [FIELD_NUMBERS] = numbers,
        [FIELD_COMMAND] = step->command,
        [FIELD_DIRECTORY] = step->directory.text,
        [FIELD_STORE] = resolved.text,
        [FIELD_FEED_FILE] = step_relative_name(step, step->feed.file.text),
    };
    struct path draft = path_format("%s/" RECORD_NAME ".partial", folder);
    AUTO_CLOSE int fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_written = fd >= 0;
    for (size_t i = 0, offset = 0; is_written && i < FIELD_COUNT; i++) {
        size_t size = strlen(fields[i]) + 1;
        is_written = io_write_at(fd, fields[i], size, offset) == 0;
        offset += size;
    }
    if (!is_written || fsync(fd) < 0 ||
        rename(draft.text, path_format("%s/" RECORD_NAME, folder).text) < 0) {
        return error_from_errno(error, "cannot write %s", draft.text);
    }
    return io_sync_directory(folder, error);
}

static struct path draft_folder(const char *store, uint64_t number)
{
    return store_snapshot_path(steps_folder(store).text, number, SNAPSHOT_PARTIAL);
}

int step_write(const char *store, const struct step *step, struct error *error)
{
    struct path folder = step_folder(store, step->number);
    if (step->has_folder) {
        return write_record(store, step, folder.text, error);
    }
    struct path draft = draft_folder(store, step->number);
    io_remove_tree(draft.text);
    int result = io_make_directories(steps_folder(store).text, 0700, error);
    if (result == 0) {
        result = io_make_directories(draft.text, 0700, error);
    }
    if (result == 0) {
        result = write_record(store, step, draft.text, error);
    }
    if (result == 0 && rename(draft.text, folder.text) < 0) {
        result = error_from_errno(error, "cannot create %s", folder.text);
    }
    return result < 0 ? result : io_sync_directory(steps_folder(store).text, error);
}

int step_archive(const char *store, const struct step *step, struct error *error)
{
    int result = step->has_folder ? 0 : step_write(store, step, error);
    return result < 0 ? result : exits_move(store, step_folder(store, step->number).text, error);
}

/* Renamed first, so that a crash leaves no record that is partly there. */
int step_remove(const char *store, const struct step *step, struct error *error)
{
    struct path folder = step_folder(store, step->number);
    struct path draft = draft_folder(store, step->number);
    io_remove_tree(draft.text);
    if (rename(folder.text, draft.text) < 0 && errno != ENOENT) {
        return error_from_errno(error, "cannot remove %s", folder.text);
    }
    io_remove_tree(draft.text);
    return 0;
}
