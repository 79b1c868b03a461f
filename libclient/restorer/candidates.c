#include "libclient/restorer/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "libclient/machine/processor.h"
#include "libclient/runtime/lower_half.h"
#include "libclient/store/manifest.h"
#include "libclient/store/start.h"
#include "libclient/store/store.h"

#define OTHER_JOB_REMEDY "give another --dir, or --fresh to start over"

#define JUDGE(candidate, verdict_, ...) \
    (error_format(&(candidate)->problem, __VA_ARGS__), (verdict_))

static enum verdict judge_launch(struct candidate *candidate, uint32_t rank,
                                 const struct launch *launch)
{
    const Store__Manifest *manifest = candidate->manifest;
    /* Another count of ranks is for later, when this job's is known. */
    const Store__Part *part = manifest->parts[rank < manifest->n_parts ? rank : 0];
    if (part->command_hash != launch->command_hash) {
        return JUDGE(candidate, VERDICT_REFUSED,
                     "it was taken of another command, \"%s\", not of \"%s\"; " OTHER_JOB_REMEDY,
                     manifest->command, launch->command);
    }
    if (part->directory_hash != launch->directory_hash) {
        return JUDGE(candidate, VERDICT_REFUSED,
                     "its job was started in another directory, %s, not in %s; " OTHER_JOB_REMEDY,
                     manifest->directory, launch->directory);
    }
    if (manifest->kind != STORE__KIND__KIND_IMAGE) {
        return JUDGE(candidate, VERDICT_REFUSED, "it holds %s, not process images",
                     manifest_kind_name(manifest));
    }
    return VERDICT_GOOD;
}

static enum verdict judge_manifest(const struct candidates *candidates, struct candidate *candidate,
                                   const struct launch *launch)
{
    const char *directory = candidates->directory;
    if (store_check_private(directory, candidate->id, candidates->rank, &candidate->problem) < 0) {
        return VERDICT_REFUSED;
    }
    int result =
        store_read_manifest(directory, candidate->id, &candidate->manifest, &candidate->problem);
    if (result < 0) {
        return result == -EPROTONOSUPPORT ? VERDICT_REFUSED : VERDICT_DAMAGED;
    }
    return judge_launch(candidate, candidates->rank, launch);
}

int candidates_find(struct candidates *candidates, const struct launch *launch, struct error *error)
{
    uint64_t wanted = start_parse_number(getenv(FROM_VARIABLE));
    uint64_t bound = start_parse_number(getenv(BELOW_VARIABLE));
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(candidates->directory, &ids, &count, error);
    /* With nothing older to go back to, the newest is still better than nothing. */
    if (count > 0 && bound <= ids[0]) {
        bound = UINT64_MAX;
    }
    while (count-- > 0 && candidates->count < MAX_CANDIDATES) {
        if (wanted ? ids[count] == wanted : ids[count] < bound) {
            struct candidate *candidate = &candidates->items[candidates->count++];
            candidate->id = ids[count];
            candidate->verdict = judge_manifest(candidates, candidate, launch);
        }
    }
    return result;
}

static const char *find_missing_feature(const Store__Image *image)
{
    static const char *names[MACHINE_MAX_FEATURES];
    static size_t count;
    count = count ? count : machine_list_features(names);
    for (size_t i = 0; i < image->n_cpu_features; i++) {
        size_t found = 0;
        while (found < count && strcmp(names[found], image->cpu_features[i]) != 0) {
            found++;
        }
        if (found == count) {
            return image->cpu_features[i];
        }
    }
    return NULL;
}

static bool blob_has_size(const struct part_reader *reader, uint32_t number, uint64_t size)
{
    const Store__Blob *blob = part_reader_blob(reader, number);
    return number == 0 || (blob && blob->size == size);
}

/* So that the rest of the restorer can follow the image's numbers without looking. */
static bool image_is_sound(const struct part_reader *reader, const Store__Image *image)
{
    bool is_sound = image->entry != 0;
    for (size_t i = 0; i < image->n_mappings; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        is_sound = is_sound && mapping->start < mapping->end && mapping->file <= image->n_files &&
                   blob_has_size(reader, mapping->blob, mapping->end - mapping->start);
    }
    for (size_t i = 0; i < image->n_files; i++) {
        const Store__File *file = image->files[i];
        is_sound = is_sound && blob_has_size(reader, file->blob, file->length) &&
                   (file->blob != 0) == (file->keeping >= STORE__KEEPING__KEEPING_WHOLE);
    }
    for (size_t i = 0; i < image->n_descriptors; i++) {
        const Store__Descriptor *descriptor = image->descriptors[i];
        is_sound = is_sound && descriptor->file <= image->n_files &&
                   (descriptor->file != 0 || descriptor->source != STORE__SOURCE__SOURCE_FILE) &&
                   (descriptor->original < LAUNCH_STREAMS ||
                    descriptor->source != STORE__SOURCE__SOURCE_STREAM);
    }
    return is_sound;
}

static enum verdict judge_index(struct candidate *candidate, uint32_t rank)
{
    const Store__Index *index = candidate->reader.index;
    const Store__Image *image = index->image;
    if (!image || index->rank != rank || index->snapshot != candidate->id ||
        !image_is_sound(&candidate->reader, image)) {
        return JUDGE(candidate, VERDICT_DAMAGED, "%s is damaged: it is not this rank's image",
                     candidate->reader.path);
    }
    if (strcmp(image->machine, MACHINE_NAME) != 0) {
        return JUDGE(candidate, VERDICT_REFUSED,
                     "it was taken on %s, and this node is " MACHINE_NAME, image->machine);
    }
    if (image->lower_half_version > LOWER_HALF_VERSION) {
        return JUDGE(candidate, VERDICT_REFUSED,
                     "it is in a newer format, of ckptd %s; use that release or a later one",
                     candidate->manifest->release);
    }
    const char *missing = find_missing_feature(image);
    if (missing) {
        return JUDGE(candidate, VERDICT_REFUSED,
                     "it was taken on a processor with %s, which this node's lacks", missing);
    }
    return VERDICT_GOOD;
}

const Store__Image *candidate_open(const struct candidates *candidates, struct candidate *candidate)
{
    uint32_t rank = candidates->rank;
    if (candidate->verdict != VERDICT_GOOD || rank >= candidate->manifest->n_parts) {
        return NULL;
    }
    AUTO_FREE char *path =
        store_part_path(candidates->directory, candidate->id, SNAPSHOT_COMMITTED, rank);
    int result = part_reader_open(&candidate->reader, path, candidate->manifest->parts[rank],
                                  &candidate->problem);
    candidate->verdict = result < 0 ? VERDICT_DAMAGED : judge_index(candidate, rank);
    if (candidate->verdict != VERDICT_GOOD) {
        part_reader_close(&candidate->reader);
        return NULL;
    }
    return candidate->reader.index->image;
}

void candidates_clear(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        part_reader_close(&candidates->items[i].reader);
        manifest_free(candidates->items[i].manifest);
    }
    candidates->count = 0;
}
