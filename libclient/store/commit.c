#include "libclient/store/commit.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/map.h"
#include "common/memory.h"
#include "common/text.h"
#include "libclient/platform/io.h"
#include "libclient/store/attachments.h"
#include "libclient/store/catalog.h"
#include "libclient/store/census.h"
#include "libclient/store/holders.h"
#include "libclient/store/manifest.h"

/* Only files of ours go, so a folder that holds anything else stays. */
static void remove_folder(const char *path, bool is_rank_folder)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd >= 0 ? fdopendir(fd) : NULL;
    if (!entries) {
        close_indirect(&fd);
        return;
    }
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        if (store_is_own_file(entry->d_name)) {
            unlinkat(fd, entry->d_name, 0);
        } else if (!is_rank_folder && text_starts_with(entry->d_name, RANK_FOLDER_PREFIX)) {
            remove_folder(path_format("%s/%s", path, entry->d_name).text, true);
        } else {
            attachments_remove(path, entry->d_name);
        }
    }
    closedir(entries);
    rmdir(path);
}

static void remove_snapshot(const char *directory, uint64_t id, enum snapshot_state state)
{
    remove_folder(store_snapshot_path(directory, id, state).text, false);
}

static int remove_all(const char *directory, enum snapshot_state state, struct error *error)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list_names(directory, state, &ids, &count, error);
    for (size_t i = 0; i < count; i++) {
        remove_snapshot(directory, ids[i], state);
    }
    return result;
}

static int change_state(const char *directory, uint64_t id, enum snapshot_state from,
                        enum snapshot_state to, struct error *error)
{
    struct path old_path = store_snapshot_path(directory, id, from);
    struct path new_path = store_snapshot_path(directory, id, to);
    if (rename(old_path.text, new_path.text) < 0) {
        return error_from_errno(error, "cannot rename %s to %s", old_path.text, new_path.text);
    }
    return 0;
}

/* The first is the snapshot's own. */
static struct path folder_of_rank(const char *directory, uint64_t id, uint32_t rank)
{
    return path_parent(store_part_path(directory, id, SNAPSHOT_PARTIAL, rank).text);
}

int store_begin(const char *directory, uint32_t ranks, uint64_t *id, struct error *error)
{
    int result = remove_all(directory, SNAPSHOT_PARTIAL, error);
    for (enum snapshot_state state = 0; state < SNAPSHOT_STATES && result == 0; state++) {
        AUTO_FREE uint64_t *ids = NULL;
        size_t count = 0;
        result = store_list_names(directory, state, &ids, &count, error);
        if (count > 0 && ids[count - 1] > *id) {
            *id = ids[count - 1];
        }
    }
    if (result < 0) {
        return result;
    }
    ++*id;
    for (uint32_t rank = 0; rank < ranks; rank += RANKS_PER_FOLDER) {
        struct path folder = folder_of_rank(directory, *id, rank);
        if (mkdir(folder.text, 0700) < 0) {
            return error_from_errno(error, "cannot create %s", folder.text);
        }
    }
    return 0;
}

int store_commit(const char *directory, const Store__Manifest *manifest, struct error *error)
{
    struct path path = store_manifest_path(directory, manifest->id, SNAPSHOT_PARTIAL);
    int result = manifest_write(path.text, manifest, error);
    /* A file that was removed under its writer must not be found out at a restart. */
    if (result == 0) {
        result = census_check(directory, manifest, SNAPSHOT_PARTIAL, CENSUS_OF_INDEXES, error);
    }
    for (uint32_t rank = 0; rank < manifest->n_parts && result == 0; rank += RANKS_PER_FOLDER) {
        result = io_sync_directory(folder_of_rank(directory, manifest->id, rank).text, error);
    }
    if (result == 0) {
        result = change_state(directory, manifest->id, SNAPSHOT_PARTIAL, SNAPSHOT_COMMITTED, error);
    }
    if (result < 0) {
        return result;
    }
    result = io_sync_directory(directory, error);
    if (result < 0) {
        struct error ignored;
        change_state(directory, manifest->id, SNAPSHOT_COMMITTED, SNAPSHOT_PARTIAL, &ignored);
    }
    return result;
}

void store_discard(const char *directory, uint64_t id)
{
    remove_snapshot(directory, id, SNAPSHOT_PARTIAL);
}

int store_retire(const char *directory, uint64_t id, struct error *error)
{
    return change_state(directory, id, SNAPSHOT_COMMITTED, SNAPSHOT_RETIRED, error);
}

void store_remove_retired(const char *directory, uint64_t id)
{
    remove_snapshot(directory, id, SNAPSHOT_RETIRED);
}

int store_set_aside(const char *directory, uint64_t id, struct error *error)
{
    int result = change_state(directory, id, SNAPSHOT_COMMITTED, SNAPSHOT_SET_ASIDE, error);
    return result < 0 ? result : io_sync_directory(directory, error);
}

int store_retire_after(const char *directory, uint64_t id, struct error *error)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(directory, &ids, &count, error);
    bool changed = false;
    for (size_t i = count; i-- > 0 && ids[i] > id && result == 0;) {
        result = store_retire(directory, ids[i], error);
        changed = true;
    }
    return result == 0 && changed ? io_sync_directory(directory, error) : result;
}

static int unpack_parts(Store__Manifest *manifest, Wire__SavedPart *const *parts, size_t count,
                        struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (parts[i]->rank < manifest->n_parts && !manifest->parts[parts[i]->rank]) {
            errno = 0;
            Store__Part *part =
                store__part__unpack(NULL, parts[i]->entry.len, parts[i]->entry.data);
            if (!part && errno == ENOMEM) {
                return NO_MEMORY(error, "for the manifest");
            }
            if (!part) {
                return FAIL(error, EPROTO, "cannot decode what rank %u saved", parts[i]->rank);
            }
            manifest->parts[parts[i]->rank] = part;
        }
    }
    for (size_t rank = 0; rank < manifest->n_parts; rank++) {
        if (!manifest->parts[rank] || manifest->parts[rank]->bytes == 0) {
            return FAIL(error, EPROTO, "rank %zu has not said what it saved", rank);
        }
    }
    return 0;
}

/* Shared memory that no rank has made is another program's, which a restart would leave behind. */
static int check_shares(const Store__Manifest *manifest, struct error *error)
{
    struct map made = {0};
    int result = 0;
    for (size_t rank = 0; rank < manifest->n_parts; rank++) {
        for (size_t i = 0; i < manifest->parts[rank]->n_shares; i++) {
            Store__Share *share = manifest->parts[rank]->shares[i];
            if (share->is_the_jobs && !map_put(&made, share->key, share)) {
                result = NO_MEMORY(error, "for the manifest");
            }
        }
    }
    for (size_t rank = 0; rank < manifest->n_parts && result == 0; rank++) {
        for (size_t i = 0; i < manifest->parts[rank]->n_shares && result == 0; i++) {
            const Store__Share *share = manifest->parts[rank]->shares[i];
            if (!map_get(&made, share->key)) {
                result = REFUSE(error, ENOTSUP,
                                "rank %zu uses the shared memory %s, which the job has not made, "
                                "and so cannot restore",
                                rank, share->name);
            }
        }
    }
    map_clear(&made);
    return result;
}

int store_take_reports(Store__Manifest *manifest, Wire__SavedPart *const *parts, size_t count,
                       struct error *error)
{
    manifest->has_rank_folders = manifest->n_parts > RANKS_PER_FOLDER;
    manifest->parts = try_alloc(manifest->n_parts, sizeof *manifest->parts);
    if (!manifest->parts) {
        return NO_MEMORY(error, "for the manifest");
    }
    int result = unpack_parts(manifest, parts, count, error);
    if (result == 0 && !holders_note(manifest)) {
        result = NO_MEMORY(error, "for the manifest");
    }
    return result < 0 ? result : check_shares(manifest, error);
}

void store_drop_reports(Store__Manifest *manifest)
{
    for (size_t rank = 0; manifest->parts && rank < manifest->n_parts; rank++) {
        store__part__free_unpacked(manifest->parts[rank], NULL);
    }
    free(manifest->parts);
    manifest->parts = NULL;
}
