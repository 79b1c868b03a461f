#include "libclient/tier/parts.h"

#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/census.h"
#include "libclient/tier/folders.h"

/* When in doubt it has, so that the reader gets to say what is wrong. */
bool parts_has_shared(const char *directory, const Store__Manifest *manifest, uint32_t rank)
{
    if (!manifest->parts[rank]->is_local) {
        return true;
    }
    AUTO_CLOSE int fd = store_open(store_find_part(directory, manifest, rank).text);
    return fd >= 0 || errno != ENOENT;
}

bool parts_are_flushed(const char *directory, const Store__Manifest *manifest)
{
    struct error ignored;
    return !manifest->local ||
           census_check(directory, manifest, SNAPSHOT_COMMITTED, CENSUS_OF_DATA, &ignored) == 0;
}

bool parts_has_local(const Store__Manifest *manifest, uint32_t rank)
{
    struct path folder;
    struct part_reader reader = {0};
    struct error ignored;
    bool is_good = folders_find(manifest, &folder) &&
                   part_reader_open(&reader, folders_part_path(folder.text, rank).text,
                                    manifest->parts[rank], &ignored) == 0 &&
                   part_reader_verify(&reader, &ignored) == 0;
    part_reader_close(&reader);
    return is_good;
}

int parts_open(struct part_reader *reader, const char *directory, const Store__Manifest *manifest,
               uint32_t rank, struct error *error)
{
    struct path path = store_find_part(directory, manifest, rank);
    struct path folder;
    if (!parts_has_shared(directory, manifest, rank) && folders_find(manifest, &folder)) {
        path = folders_part_path(folder.text, rank);
    }
    return part_reader_open(reader, path.text, manifest->parts[rank], error);
}

int parts_open_index(struct part_reader *reader, const char *directory,
                     const Store__Manifest *manifest, uint32_t rank, struct error *error)
{
    struct path path = store_find_part(directory, manifest, rank);
    const Store__Part *part = manifest->parts[rank];
    return parts_has_shared(directory, manifest, rank)
               ? part_reader_open(reader, path.text, part, error)
               : part_reader_open_index(reader, store_index_path(path.text).text, part, error);
}
