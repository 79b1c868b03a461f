#include "libclient/store/census.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/text.h"

struct census {
    const Store__Manifest *manifest;
    enum census_kind kind;
    bool *is_seen; /* by rank */
};

static bool wants_index(const struct census *census, size_t rank)
{
    return census->kind == CENSUS_OF_INDEXES && census->manifest->parts[rank]->is_local;
}

static void list_folder(const struct census *census, const char *folder)
{
    DIR *entries = opendir(folder);
    if (!entries) {
        return;
    }
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        if (!text_starts_with(entry->d_name, PART_PREFIX)) {
            continue;
        }
        char *suffix = NULL;
        size_t rank = strtoull(entry->d_name + strlen(PART_PREFIX), &suffix, 10);
        if (rank < census->manifest->n_parts &&
            strcmp(suffix, wants_index(census, rank) ? INDEX_SUFFIX : "") == 0) {
            census->is_seen[rank] = true;
        }
    }
    closedir(entries);
}

int census_check(const char *directory, const Store__Manifest *manifest, enum snapshot_state state,
                 enum census_kind kind, struct error *error)
{
    AUTO_FREE bool *is_seen = try_alloc(manifest->n_parts, sizeof *is_seen);
    if (!is_seen) {
        return NO_MEMORY(error, "to look for the ranks' files");
    }
    struct census census = {manifest, kind, is_seen};
    for (uint32_t rank = 0; rank < manifest->n_parts; rank++) {
        if (is_seen[rank]) {
            continue;
        }
        struct path path = store_part_path(directory, manifest->id, state, rank);
        if (rank % RANKS_PER_FOLDER == 0) {
            list_folder(&census, path_parent(path.text).text);
        }
        path = wants_index(&census, rank) ? store_index_path(path.text) : path;
        /* A network file system's listing may lag behind. */
        if (!is_seen[rank] && access(path.text, F_OK) < 0) {
            return error_from_errno(error, "cannot find %s", path.text);
        }
    }
    return 0;
}
