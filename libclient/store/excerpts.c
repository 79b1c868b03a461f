#include "libclient/store/excerpts.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"

/* Both are little-endian. */
struct locator {
    uint64_t hash; /* of what follows it, up to the head's end */
    uint32_t ranks;
    uint32_t head_end;
};

struct place {
    uint64_t hash;
    uint32_t offset;
    uint32_t bytes;
};

/* How protobuf begins the field Manifest.locator. */
static const uint8_t locator_tag[] = {0x8a, 0x01, sizeof(struct locator)};

#define HASHED_START (sizeof locator_tag + sizeof(uint64_t))
#define HEAD_START (sizeof locator_tag + sizeof(struct locator))

/* Messages that follow one another read as one, in which the parts are in that order. */
static Store__Manifest head_of(const Store__Manifest *manifest)
{
    Store__Manifest head = *manifest;
    head.n_parts = 1;
    return head;
}

static Store__Manifest entry_of(const Store__Manifest *manifest, size_t rank)
{
    Store__Manifest entry = STORE__MANIFEST__INIT;
    entry.parts = &manifest->parts[rank];
    entry.n_parts = 1;
    return entry;
}

static Store__Manifest table_of(const Store__Manifest *manifest, struct place *places)
{
    Store__Manifest table = STORE__MANIFEST__INIT;
    table.places.data = (uint8_t *)places;
    table.places.len = (manifest->n_parts - 1) * sizeof *places;
    return table;
}

/* An entry does not pass for another rank's, or another manifest's. */
static uint64_t hash_entry(const struct locator *locator, size_t rank, const uint8_t *bytes,
                           size_t size)
{
    return hash_bytes(bytes, size) + le64toh(locator->hash) + rank;
}

size_t excerpts_packed_size(const Store__Manifest *manifest)
{
    Store__Manifest head = head_of(manifest);
    Store__Manifest table = table_of(manifest, NULL);
    size_t size = HEAD_START + store__manifest__get_packed_size(&head) +
                  store__manifest__get_packed_size(&table);
    for (size_t rank = 1; rank < manifest->n_parts; rank++) {
        Store__Manifest entry = entry_of(manifest, rank);
        size += store__manifest__get_packed_size(&entry);
    }
    return size;
}

static struct locator pack_head(const Store__Manifest *manifest, uint8_t *message)
{
    Store__Manifest head = head_of(manifest);
    size_t end = HEAD_START + store__manifest__pack(&head, message + HEAD_START);
    struct locator locator = {.ranks = htole32((uint32_t)manifest->n_parts),
                              .head_end = htole32((uint32_t)end)};
    uint8_t *field = mempcpy(message, locator_tag, sizeof locator_tag);
    memcpy(field, &locator, sizeof locator);
    locator.hash = htole64(hash_bytes(message + HASHED_START, end - HASHED_START));
    memcpy(field, &locator, sizeof locator);
    return locator;
}

bool excerpts_pack(const Store__Manifest *manifest, uint8_t *message)
{
    AUTO_FREE struct place *places = try_alloc(manifest->n_parts - 1, sizeof *places);
    if (!places) {
        return false;
    }
    struct locator locator = pack_head(manifest, message);
    size_t offset = le32toh(locator.head_end);
    for (size_t rank = 1; rank < manifest->n_parts; rank++) {
        Store__Manifest entry = entry_of(manifest, rank);
        size_t size = store__manifest__pack(&entry, message + offset);
        places[rank - 1] = (struct place){
            .hash = htole64(hash_entry(&locator, rank, message + offset, size)),
            .offset = htole32((uint32_t)offset),
            .bytes = htole32((uint32_t)size),
        };
        offset += size;
    }
    Store__Manifest table = table_of(manifest, places);
    store__manifest__pack(&table, message + offset);
    return true;
}

static void *damaged(void)
{
    errno = ENODATA;
    return NULL;
}

/* The caller frees it. */
static uint8_t *read_range(struct excerpt_source source, size_t offset, size_t size)
{
    if (offset > source.bytes || size > source.bytes - offset) {
        return damaged();
    }
    uint8_t *bytes = try_alloc(size, 1);
    if (bytes && io_read_at(source.fd, bytes, size, source.offset + offset) < 0) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

static Store__Manifest *unpack_with_one_part(const uint8_t *bytes, size_t size)
{
    errno = ENODATA; /* unless an allocation fails */
    Store__Manifest *manifest = store__manifest__unpack(NULL, size, bytes);
    if (manifest && manifest->n_parts != 1) {
        store__manifest__free_unpacked(manifest, NULL);
        return damaged();
    }
    return manifest;
}

static Store__Manifest *make_room_for_parts(Store__Manifest *head, size_t ranks)
{
    Store__Part **parts = try_alloc(ranks, sizeof *parts);
    if (!parts) {
        store__manifest__free_unpacked(head, NULL);
        return NULL;
    }
    parts[0] = head->parts[0];
    free(head->parts);
    head->parts = parts;
    head->n_parts = ranks;
    return head;
}

Store__Manifest *excerpts_read_head(struct excerpt_source source)
{
    AUTO_FREE uint8_t *start = read_range(source, 0, HEAD_START);
    if (!start) {
        return NULL;
    }
    struct locator locator;
    memcpy(&locator, start + sizeof locator_tag, sizeof locator);
    size_t ranks = le32toh(locator.ranks);
    size_t end = le32toh(locator.head_end);
    if (memcmp(start, locator_tag, sizeof locator_tag) != 0 || end < HEAD_START || ranks == 0 ||
        ranks > source.bytes / sizeof(struct place)) {
        return damaged();
    }
    AUTO_FREE uint8_t *bytes = read_range(source, 0, end);
    if (!bytes) {
        return NULL;
    }
    if (le64toh(locator.hash) != hash_bytes(bytes + HASHED_START, end - HASHED_START)) {
        return damaged();
    }
    Store__Manifest *head = unpack_with_one_part(bytes, end);
    return head ? make_room_for_parts(head, ranks) : NULL;
}

Store__Part *excerpts_read_part(struct excerpt_source source, const Store__Manifest *head,
                                uint32_t rank)
{
    struct locator locator;
    struct place place;
    size_t from_end = (head->n_parts - rank) * sizeof place;
    if (head->locator.len != sizeof locator || from_end > source.bytes) {
        return damaged();
    }
    memcpy(&locator, head->locator.data, sizeof locator);
    if (io_read_at(source.fd, &place, sizeof place, source.offset + source.bytes - from_end) < 0) {
        return NULL;
    }
    size_t size = le32toh(place.bytes);
    AUTO_FREE uint8_t *bytes = read_range(source, le32toh(place.offset), size);
    if (!bytes) {
        return NULL;
    }
    if (le64toh(place.hash) != hash_entry(&locator, rank, bytes, size)) {
        return damaged();
    }
    Store__Manifest *entry = unpack_with_one_part(bytes, size);
    if (!entry) {
        return NULL;
    }
    Store__Part *part = entry->parts[0];
    entry->parts[0] = NULL;
    store__manifest__free_unpacked(entry, NULL);
    return part;
}
