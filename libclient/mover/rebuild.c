#include "libclient/mover/rebuild.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/must.h"
#include "libclient/mover/blob.h"
#include "libclient/mover/stripes.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/part_reader.h"
#include "libclient/tier/folders.h"

struct member {
    struct blob data;
    struct blob parity;
    bool lacks_data;
};

struct rebuild {
    struct group group;
    struct member members[MOST_MEMBERS];
    uint32_t lost_member;
    uint64_t start; /* of the rank's file in that member's blob */
    uint64_t segment_bytes;
    struct error *error;
};

/* Gives 1 if the file is there with that length, 0 if it is not, or an error. */
static int look_for(const char *path, uint64_t bytes, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = store_open(path);
    if (fd < 0 || fstat(fd, &status) < 0) {
        return errno == ENOENT ? 0 : store_fail_to_read(path, error);
    }
    return (uint64_t)status.st_size == bytes;
}

static int find_data(struct rebuild *rebuild, const char *directory,
                     const Store__Manifest *manifest, uint32_t lost_rank)
{
    const struct group *group = &rebuild->group;
    for (uint32_t rank = 0; rank < manifest->n_parts; rank++) {
        const Store__Part *part = manifest->parts[rank];
        if (!part->is_local || part->node >= manifest->local->nodes ||
            part->node % group->stride != group->first_node) {
            continue;
        }
        struct member *member = &rebuild->members[group_place(group, part->node)];
        struct path path = store_find_part(directory, manifest, rank);
        int found = member->lacks_data ? 0 : look_for(path.text, part->bytes, rebuild->error);
        if (found < 0) {
            return found;
        }
        rebuild->start = rank == lost_rank ? member->data.bytes : rebuild->start;
        member->lacks_data = !found;
        blob_add(&member->data, path.text, part->bytes);
    }
    return 0;
}

static int find_parity(struct rebuild *rebuild, const char *directory, uint64_t snapshot)
{
    const struct group *group = &rebuild->group;
    uint64_t largest = 0;
    for (struct member *member = rebuild->members; member < rebuild->members + group->size;
         member++) {
        largest = member->data.bytes > largest ? member->data.bytes : largest;
    }
    rebuild->segment_bytes = group_segment_bytes(group, largest);
    uint64_t bytes = group->redundancy * rebuild->segment_bytes;
    struct path folder = store_snapshot_path(directory, snapshot, SNAPSHOT_COMMITTED);
    int found = 0;
    for (uint32_t member = 0; member < group->size && found >= 0; member++) {
        struct path path = folders_parity_path(folder.text, group_node(group, member));
        found = look_for(path.text, bytes, rebuild->error);
        if (found > 0) {
            blob_add(&rebuild->members[member].parity, path.text, bytes);
        }
    }
    return found < 0 ? found : 0;
}

static int fail_for_losses(const struct rebuild *rebuild)
{
    uint32_t lost = 0;
    for (uint32_t member = 0; member < rebuild->group.size; member++) {
        const struct member *found = &rebuild->members[member];
        lost += found->lacks_data || (found->parity.count == 0 && rebuild->group.redundancy > 0);
    }
    return DAMAGED(rebuild->error,
                   "it was not flushed to --dir, and the local files of %" PRIu32
                   " of a group's %" PRIu32 " nodes are lost, where --redundancy was %" PRIu32,
                   lost, rebuild->group.size, rebuild->group.redundancy);
}

/* Where one shard of a stripe is to be read. */
struct source {
    const struct blob *blob;
    uint64_t start;
};

static bool choose_sources(const struct rebuild *rebuild, uint32_t segment, struct source *sources,
                           struct coder *coder)
{
    const struct group *group = &rebuild->group;
    uint32_t segments = group_segments(group);
    uint32_t stripe = stripe_with(group, rebuild->lost_member, segment);
    uint32_t shards[MOST_MEMBERS];
    uint32_t count = 0;
    for (uint32_t shard = 0; shard < group->size && count < segments; shard++) {
        const struct member *member = &rebuild->members[stripe_member(group, stripe, shard)];
        if (shard < segments && shard != segment && !member->lacks_data) {
            sources[count] = (struct source){&member->data, shard * rebuild->segment_bytes};
            shards[count++] = shard;
        } else if (shard >= segments && member->parity.count > 0) {
            sources[count] =
                (struct source){&member->parity, (shard - segments) * rebuild->segment_bytes};
            shards[count++] = shard;
        }
    }
    if (count == segments) {
        coder_init(coder, group, shards, segment);
    }
    return count == segments;
}

/* The bytes of the member's blob from `start` to `end`, which lie in one segment. */
static int decode(const struct rebuild *rebuild, uint64_t start, uint64_t end, int fd,
                  const char *path)
{
    struct source sources[MOST_MEMBERS] = {0};
    struct coder coder;
    if (!choose_sources(rebuild, (uint32_t)(start / rebuild->segment_bytes), sources, &coder)) {
        return fail_for_losses(rebuild);
    }
    AUTO_FREE uint8_t *memory = must_alloc(coder.source_count + 1, BLOCK_BYTES);
    uint8_t *decoded = memory + coder.source_count * BLOCK_BYTES;
    for (uint64_t offset = start; offset < end; offset += BLOCK_BYTES) {
        size_t size = end - offset < BLOCK_BYTES ? (size_t)(end - offset) : BLOCK_BYTES;
        uint8_t *blocks[MOST_MEMBERS];
        for (uint32_t i = 0; i < coder.source_count; i++) {
            blocks[i] = memory + i * BLOCK_BYTES;
            int result =
                blob_read(sources[i].blob, blocks[i], size,
                          sources[i].start + offset % rebuild->segment_bytes, rebuild->error);
            if (result < 0) {
                return result;
            }
        }
        coder_run(&coder, blocks, decoded, size);
        if (io_write_at(fd, decoded, size, offset - rebuild->start) < 0) {
            return error_from_errno(rebuild->error, "cannot write %s", path);
        }
    }
    return 0;
}

static int write_draft(const struct rebuild *rebuild, const char *path, const Store__Part *part)
{
    struct error *error = rebuild->error;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
    int result = fd < 0 ? error_from_errno(error, "cannot create %s", path) : 0;
    uint64_t end = rebuild->start + part->bytes;
    for (uint64_t start = rebuild->start; start < end && result == 0;) {
        uint64_t next = start - start % rebuild->segment_bytes + rebuild->segment_bytes;
        result = decode(rebuild, start, next < end ? next : end, fd, path);
        start = next;
    }
    if (result == 0 && fsync(fd) < 0) {
        result = error_from_errno(error, "cannot write %s", path);
    }
    struct part_reader reader = {0};
    if (result == 0) {
        result = part_reader_open(&reader, path, part, error);
    }
    if (result == 0) {
        result = part_reader_verify(&reader, error);
    }
    part_reader_close(&reader);
    return result;
}

static int run(struct rebuild *rebuild, const char *directory, const Store__Manifest *manifest,
               uint32_t rank)
{
    int result = find_data(rebuild, directory, manifest, rank);
    if (result == 0 && rebuild->group.size <= rebuild->group.redundancy) {
        result = fail_for_losses(rebuild);
    }
    if (result < 0 || (result = find_parity(rebuild, directory, manifest->id)) < 0) {
        return result;
    }
    struct path path = store_find_part(directory, manifest, rank);
    struct path draft = path_format("%s" REBUILT_SUFFIX, path.text);
    result = write_draft(rebuild, draft.text, manifest->parts[rank]);
    if (result == 0 && rename(draft.text, path.text) < 0) {
        result = error_from_errno(rebuild->error, "cannot write %s", path.text);
    }
    if (result < 0) {
        unlink(draft.text);
        return result;
    }
    return io_sync_directory(path_parent(path.text).text, rebuild->error);
}

int rebuild_part(const char *directory, const Store__Manifest *manifest, uint32_t rank,
                 struct error *error)
{
    const Store__LocalTier *local = manifest->local;
    if (!local || rank >= manifest->n_parts || manifest->parts[rank]->node >= local->nodes ||
        local->nodes > manifest->n_parts || local->redundancy > MOST_REDUNDANCY) {
        return DAMAGED(error, "its manifest does not say how its nodes were grouped");
    }
    uint32_t node = manifest->parts[rank]->node;
    struct rebuild rebuild = {.group = group_of(node, local->nodes, local->redundancy),
                              .error = error};
    rebuild.lost_member = group_place(&rebuild.group, node);
    int result = run(&rebuild, directory, manifest, rank);
    for (uint32_t member = 0; member < rebuild.group.size; member++) {
        blob_clear(&rebuild.members[member].data);
        blob_clear(&rebuild.members[member].parity);
    }
    return result;
}
