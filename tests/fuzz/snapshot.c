/*
 * A snapshot's manifest, and a rank's file. The target computes the outer checksums for the input,
 * or no mutation would get past them.
 */
#include <endian.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/must.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"
#include "libclient/store/manifest.h"
#include "libclient/store/part_reader.h"
#include "tests/fuzz/target.h"

/* The path is good until the next call. */
static const char *make_file(const void *bytes, size_t size)
{
    static int fd = -1;
    static char path[64];
    if (fd < 0) {
        fd = memfd_create("fuzzed", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    REQUIRE(ftruncate(fd, 0) == 0 && io_write_at(fd, bytes, size, 0) == 0);
    return path;
}

static void read_manifest(const void *bytes, size_t size)
{
    Store__Manifest *manifest = NULL;
    struct error error;
    if (manifest_read(make_file(bytes, size), &manifest, &error) == 0) {
        REQUIRE(manifest->n_parts > 0 && manifest_kind_name(manifest));
        manifest_bytes(manifest);
    }
    manifest_free(manifest);

    const char *path = make_file(bytes, size);
    if (manifest_read_head(path, &manifest, &error) == 0) {
        for (uint32_t rank = 0; rank < manifest->n_parts; rank++) {
            bool is_read = manifest_read_part(path, manifest, rank, &error) == 0;
            REQUIRE(is_read == (manifest->parts[rank] != NULL));
        }
    }
    manifest_free(manifest);
}

static void read_in_envelope(const uint8_t *message, size_t size)
{
    static const char magic[8] = "ckptsnap";
    const uint32_t head[] = {htole32(MANIFEST_FORMAT), htole32((uint32_t)size)};
    size_t hashed = sizeof magic + sizeof head + size;
    AUTO_FREE uint8_t *bytes = must_alloc(hashed + sizeof(uint64_t), 1);
    memcpy(mempcpy(mempcpy(bytes, magic, sizeof magic), head, sizeof head), message, size);
    uint64_t hash = htole64(hash_bytes(bytes, hashed));
    memcpy(bytes + hashed, &hash, sizeof hash);
    read_manifest(bytes, hashed + sizeof hash);
}

static void read_chunks(const struct part_reader *reader, const Store__Blob *blob)
{
    struct error error;
    for (size_t i = 0; i < blob->n_chunks; i++) {
        /* Of the exact size, so that the sanitizer sees a write past it. */
        size_t span = chunk_span(blob->size, blob->chunks[i]->position);
        AUTO_FREE uint8_t *window = must_resize(NULL, span, 1);
        part_reader_read_chunk(reader, blob, blob->chunks[i], window, &error);
    }
}

static void read_part(const uint8_t *bytes, size_t size, size_t index_offset)
{
    Store__Part part = STORE__PART__INIT;
    part.bytes = size;
    part.index_offset = index_offset;
    part.index_hash = hash_bytes(bytes + index_offset, size - index_offset);
    struct part_reader reader;
    struct error error;
    if (part_reader_open(&reader, make_file(bytes, size), &part, &error) == 0) {
        part_reader_verify(&reader, &error);
        for (size_t i = 0; i < reader.index->n_blobs; i++) {
            read_chunks(&reader, reader.index->blobs[i]);
        }
    }
    part_reader_close(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    /* The first byte picks the parser and, for a rank's file, says where its index starts. */
    if (data[0] == UINT8_MAX) {
        read_manifest(data + 1, size - 1);
    } else if (data[0] > INT8_MAX) {
        read_in_envelope(data + 1, size - 1);
    } else if (data[0] < size) {
        read_part(data + 1, size - 1, data[0]);
    }
    return 0;
}
