#include "libclient/store/catalog.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/path.h"
#include "common/text.h"
#include "libclient/platform/io.h"
#include "libclient/store/lock.h"
#include "libclient/store/manifest.h"
#include "libclient/store/spool.h"

#define MANIFEST_NAME "manifest"
#define COPY_MARK_PREFIX "copy-"
#define ID_FORMAT "%06" PRIu64
#define MAX_ID UINT64_C(999999999999999)

static const char *const suffixes[] = {
    [SNAPSHOT_COMMITTED] = "",
    [SNAPSHOT_PARTIAL] = ".partial",
    [SNAPSHOT_RETIRED] = ".retired",
    [SNAPSHOT_SET_ASIDE] = ".set-aside",
};

static bool has_been_used(const char *directory)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    struct error ignored;
    return access(path_format("%s/" LOCK_NAME, directory).text, F_OK) == 0 ||
           store_list(directory, &ids, &count, &ignored) < 0 || count > 0;
}

struct path store_locate(const char *directory)
{
    struct path own = path_format("%s/ckptd.user-%u", directory, (unsigned)geteuid());
    if (access(own.text, F_OK) == 0) {
        return own;
    }
    /* Snapshots that are in the directory itself must be refused, and not silently passed over. */
    struct error problem;
    bool is_shared = io_check_private(directory, &problem) < 0 && problem.class == ERROR_REFUSED;
    bool goes_inside = is_shared && access(directory, W_OK) == 0 && !has_been_used(directory);
    return goes_inside ? own : path_format("%s", directory);
}

struct path store_snapshot_path(const char *directory, uint64_t id, enum snapshot_state state)
{
    return path_format("%s/" ID_FORMAT "%s", directory, id, suffixes[state]);
}

static struct path place_part(struct path folder, uint32_t rank, bool has_rank_folders)
{
    if (has_rank_folders && rank >= RANKS_PER_FOLDER) {
        folder = path_format("%s/" RANK_FOLDER_PREFIX "%06" PRIu32, folder.text,
                             rank - rank % RANKS_PER_FOLDER);
    }
    return path_format("%s/" PART_PREFIX "%06" PRIu32, folder.text, rank);
}

struct path store_part_path(const char *directory, uint64_t id, enum snapshot_state state,
                            uint32_t rank)
{
    return place_part(store_snapshot_path(directory, id, state), rank, true);
}

struct path store_find_part(const char *directory, const Store__Manifest *manifest, uint32_t rank)
{
    struct path snapshot = store_snapshot_path(directory, manifest->id, SNAPSHOT_COMMITTED);
    return place_part(snapshot, rank, manifest->has_rank_folders);
}

struct path store_index_path(const char *part_path)
{
    return path_format("%s" INDEX_SUFFIX, part_path);
}

struct path store_copy_mark_path(const char *directory, uint64_t id, enum snapshot_state state,
                                 const char *copy)
{
    struct path snapshot = store_snapshot_path(directory, id, state);
    return path_format("%s/" COPY_MARK_PREFIX "%s", snapshot.text, copy);
}

bool store_base_path(char path[PATH_MAX], const char *part_path, uint64_t base_id)
{
    return snprintf(path, PATH_MAX, "%s." ID_FORMAT, part_path, base_id) < PATH_MAX;
}

struct path store_manifest_path(const char *directory, uint64_t id, enum snapshot_state state)
{
    struct path snapshot = store_snapshot_path(directory, id, state);
    return path_format("%s/" MANIFEST_NAME, snapshot.text);
}

/* Zero unless `name` is exactly what a snapshot in this state is called. */
static uint64_t parse_name(const char *name, enum snapshot_state state)
{
    uint64_t id = strtoull(name, NULL, 10);
    char expected[64];
    snprintf(expected, sizeof expected, ID_FORMAT "%s", id, suffixes[state]);
    return id <= MAX_ID && strcmp(name, expected) == 0 ? id : 0;
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t first = *(const uint64_t *)left;
    uint64_t second = *(const uint64_t *)right;
    return (first > second) - (first < second);
}

int store_list_names(const char *directory, enum snapshot_state state, uint64_t **ids,
                     size_t *count, struct error *error)
{
    *ids = NULL;
    *count = 0;
    DIR *entries = opendir(directory);
    if (!entries) {
        return error_from_errno(error, "cannot open %s", directory);
    }
    struct dirent *entry = NULL;
    for (errno = 0; (entry = readdir(entries)); errno = 0) {
        uint64_t id = parse_name(entry->d_name, state);
        if (id == 0) {
            continue;
        }
        if (!TRY_GROW(*ids, *count + 1)) {
            break;
        }
        (*ids)[(*count)++] = id;
    }
    int result = errno != 0 ? error_from_errno(error, "cannot read %s", directory) : 0;
    closedir(entries);
    if (*ids) {
        qsort(*ids, *count, sizeof **ids, compare_ids);
    }
    return result;
}

bool store_is_own_file(const char *name)
{
    if (strncmp(name, COPY_MARK_PREFIX, strlen(COPY_MARK_PREFIX)) == 0) {
        /* A copy's name begins with a hash of 128 bits. */
        return strspn(name + strlen(COPY_MARK_PREFIX), "0123456789abcdef") == 32;
    }
    if (!text_starts_with(name, PART_PREFIX) && !text_starts_with(name, PARITY_PREFIX) &&
        !text_starts_with(name, POST_PREFIX)) {
        return strcmp(name, MANIFEST_NAME) == 0;
    }
    const char *number = strchr(name, '-') + 1;
    size_t digits = strspn(number, "0123456789");
    const char *suffix = number + digits;
    /* A link to a base ends in a dot and that snapshot's id. */
    return digits >= 6 &&
           (strspn(suffix, "0123456789.") == strlen(suffix) || strcmp(suffix, INDEX_SUFFIX) == 0 ||
            strcmp(suffix, SPOOL_DRAFT_SUFFIX) == 0 || strcmp(suffix, REBUILT_SUFFIX) == 0);
}

/* The user may keep numbered folders of their own here. One that cannot be read counts as ours. */
static bool holds_snapshot(const char *directory, uint64_t id)
{
    struct path path = store_snapshot_path(directory, id, SNAPSHOT_COMMITTED);
    DIR *entries = opendir(path.text);
    if (!entries) {
        return errno != ENOTDIR && errno != ENOENT;
    }
    struct dirent *entry = readdir(entries);
    while (entry && !store_is_own_file(entry->d_name)) {
        entry = readdir(entries);
    }
    bool found = entry != NULL;
    closedir(entries);
    return found;
}

int store_list(const char *directory, uint64_t **ids, size_t *count, struct error *error)
{
    size_t names = 0;
    int result = store_list_names(directory, SNAPSHOT_COMMITTED, ids, &names, error);
    *count = 0;
    for (size_t i = 0; i < names; i++) {
        if (holds_snapshot(directory, (*ids)[i])) {
            (*ids)[(*count)++] = (*ids)[i];
        }
    }
    return result;
}

typedef int manifest_reader(const char *path, Store__Manifest **manifest, struct error *error);

static int read_with(manifest_reader *reader, const char *directory, uint64_t id,
                     Store__Manifest **manifest, struct error *error)
{
    struct path path = store_manifest_path(directory, id, SNAPSHOT_COMMITTED);
    int result = reader(path.text, manifest, error);
    if (result == 0 && (*manifest)->id != id) {
        result = DAMAGED(error, "%s belongs to snapshot %" PRIu64, path.text, (*manifest)->id);
        manifest_free(*manifest);
        *manifest = NULL;
    }
    return result;
}

int store_read_manifest(const char *directory, uint64_t id, Store__Manifest **manifest,
                        struct error *error)
{
    return read_with(manifest_read, directory, id, manifest, error);
}

int store_read_head(const char *directory, uint64_t id, Store__Manifest **manifest,
                    struct error *error)
{
    return read_with(manifest_read_head, directory, id, manifest, error);
}

int store_read_part(const char *directory, const Store__Manifest *manifest, uint32_t rank,
                    struct error *error)
{
    struct path path = store_manifest_path(directory, manifest->id, SNAPSHOT_COMMITTED);
    return manifest_read_part(path.text, manifest, rank, error);
}

static bool is_gone(int result)
{
    return result == -ENOENT || result == -ENOTDIR || result == -EISDIR || result == -ENODATA;
}

int store_check_private(const char *directory, uint64_t id, uint32_t rank, struct error *error)
{
    struct path snapshot = store_snapshot_path(directory, id, SNAPSHOT_COMMITTED);
    struct path manifest = store_manifest_path(directory, id, SNAPSHOT_COMMITTED);
    struct path part = store_part_path(directory, id, SNAPSHOT_COMMITTED, rank);
    struct path rank_folder = path_parent(part.text);
    struct path flat_part = place_part(snapshot, rank, false);
    const char *paths[] = {directory, snapshot.text,    manifest.text,
                           part.text, rank_folder.text, flat_part.text};
    size_t count = rank < RANKS_PER_FOLDER ? COUNT_OF(paths) - 2 : COUNT_OF(paths);
    for (size_t i = 0; i < count; i++) {
        /* One that is missing is damage, which is for its reader to report. */
        int result = io_check_private(paths[i], error);
        if (result < 0 && (error->class == ERROR_REFUSED || !is_gone(result))) {
            return result;
        }
    }
    return 0;
}

int store_open(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        io_refresh_path(path);
        fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    return fd;
}

int store_fail_to_read(const char *path, struct error *error)
{
    int result = error_from_errno(error, "cannot read %s", path);
    if (is_gone(result)) {
        error->class = ERROR_DAMAGED;
    }
    return result;
}
