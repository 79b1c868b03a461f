#include "libclient/journal/rollback/hard_links.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "libclient/journal/core/volume.h"

enum {
    MOST_FILES_SEARCHED = 20000
};

bool hard_links_has_lost_name(const struct hard_links *links)
{
    return !links->holder && links->recorded_count < links->name_count;
}

static bool is_kept_by_journal(const struct journal *journal, uint64_t key)
{
    struct stat status;
    struct path move =
        journal_file(journal->directory, journal->snapshot, entry_name_of_move(key).text);
    return lstat(journal_link_path(journal, key).text, &status) == 0 ||
           lstat(move.text, &status) == 0;
}

static bool add_file(struct map *files, const struct entry *entry)
{
    struct hard_links *links = map_get(files, entry->key);
    if (!links) {
        links = try_alloc(1, sizeof *links);
        if (!links || !map_reserve(files, 1)) {
            free(links);
            return false;
        }
        map_put_reserved(files, entry->key, links);
    }
    /* Each name that goes leaves the next entry with a lower count. */
    if (entry->name_count > links->name_count) {
        links->name_count = entry->name_count;
    }
    return true;
}

/* Takes the path as the holder of whatever file it has, or only of `wanted`. */
static bool offer_holder(struct map *files, const char *path, const struct hard_links *wanted)
{
    uint64_t key = 0;
    volume_key_of(path, &key);
    struct hard_links *links = map_get(files, key);
    if (!links || links->holder || (wanted && links != wanted)) {
        return true;
    }
    links->holder = strdup(path);
    return links->holder != NULL;
}

struct search {
    struct map *files;
    const struct journal *journal;
    const struct leave *leave;
    size_t seen_count;
};

/* What the rollback removes or replaces cannot hold a file through it. */
static bool is_passed_over(const struct search *search, const char *path)
{
    const struct record *name = journal_find_name(search->journal, path);
    return (name && !S_ISDIR(name->entry.mode)) || leave_covers(search->leave, path);
}

/* No call leads from a file to its names, so they are looked for in the likely places. */
static bool search_tree(struct search *search, struct path root, const struct hard_links *wanted)
{
    if (!hard_links_has_lost_name(wanted) || search->seen_count >= MOST_FILES_SEARCHED) {
        return true;
    }
    FTS *walk = fts_open((char *[]){root.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    if (!walk) {
        return errno != ENOMEM;
    }
    bool has_memory = true;
    FTSENT *found = NULL;
    while (has_memory && !wanted->holder && search->seen_count++ < MOST_FILES_SEARCHED &&
           (found = fts_read(walk))) {
        if (is_passed_over(search, found->fts_path)) {
            fts_set(walk, found, FTS_SKIP);
        } else if (found->fts_info != FTS_D && found->fts_info != FTS_DP) {
            has_memory = offer_holder(search->files, found->fts_path, NULL);
        }
    }
    fts_close(walk);
    return has_memory;
}

bool hard_links_find(struct map *files, const struct journal *journal, const struct leave *leave)
{
    const struct record *names = journal->names.items;
    bool has_memory = true;
    for (size_t i = 0; i < journal->names.count && has_memory; i++) {
        const struct entry *entry = &names[i].entry;
        if (entry->name_count > 1 && !is_kept_by_journal(journal, entry->key)) {
            has_memory = add_file(files, entry);
        }
    }
    for (size_t i = 0; i < journal->names.count && has_memory; i++) {
        struct hard_links *links = map_get(files, names[i].entry.key);
        if (links) {
            links->recorded_count++;
            has_memory = offer_holder(files, names[i].path, links);
        }
    }
    struct search search = {files, journal, leave, 0};
    for (size_t i = 0; i < journal->names.count && has_memory; i++) {
        const struct hard_links *links = map_get(files, names[i].entry.key);
        has_memory = !links || (search_tree(&search, path_parent(names[i].path), links) &&
                                search_tree(&search, leave->launch_directory, links));
    }
    return has_memory;
}

void hard_links_clear(struct map *files)
{
    MAP_FOR_EACH (slot, files) {
        struct hard_links *links = slot->value;
        free(links->holder);
        free(links);
    }
    map_clear(files);
}
