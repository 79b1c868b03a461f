#include "libclient/store/part_writer.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define ZSTD_STATIC_LINKING_ONLY /* for a compressor that works in the memory it is given */
#include <zstd.h>

#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"

#define COMPRESSION_LEVEL 1

static int fail_for_memory(const struct part_writer *writer, struct error *error)
{
    return UNAVAILABLE(error, ENOMEM, "cannot write %s: no memory for its index",
                       writer->spool.place.path);
}

int part_writer_open(struct part_writer *writer, struct arena *arena, struct spool_place place,
                     struct error *error)
{
    *writer = (struct part_writer){.arena = arena, .index = STORE__INDEX__INIT};
    return spool_open(&writer->spool, arena, place, error);
}

int part_writer_compress(struct part_writer *writer, struct error *error)
{
    size_t size = ZSTD_estimateCCtxSize(COMPRESSION_LEVEL);
    void *workspace = arena_alloc(writer->arena, size, 1);
    writer->compressed = arena_alloc(writer->arena, CHUNK_BYTES, 1);
    if (!workspace || !writer->compressed) {
        return fail_for_memory(writer, error);
    }
    writer->compressor = ZSTD_initStaticCCtx(workspace, size);
    return 0;
}

int part_writer_add_blob(struct part_writer *writer, uint64_t size, uint32_t *number,
                         struct error *error)
{
    Store__Blob *blob = arena_alloc(writer->arena, 1, sizeof *blob);
    if (!blob || !ARENA_APPEND(writer->arena, writer->index.blobs, writer->index.n_blobs, blob)) {
        return fail_for_memory(writer, error);
    }
    store__blob__init(blob);
    blob->size = size;
    *number = (uint32_t)writer->index.n_blobs;
    return 0;
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Moves the pages to be kept to the front of the buffer, and returns their size. */
static size_t compact(uint8_t *buffer, size_t span, const struct page_set *wanted, bool keep_zeros,
                      struct page_set *kept)
{
    size_t size = 0;
    for (size_t page = 0; page < chunk_page_count(span); page++) {
        const uint8_t *source = buffer + page * PAGE_BYTES;
        size_t bytes = chunk_page_bytes(span, page);
        if ((wanted && !page_set_has(wanted, page)) || (!keep_zeros && is_zero(source, bytes))) {
            continue;
        }
        if (source != buffer + size) {
            memcpy(buffer + size, source, bytes);
        }
        size += bytes;
        page_set_add(kept, page);
    }
    return size;
}

static int store(struct part_writer *writer, Store__Chunk *chunk, size_t size, struct error *error)
{
    uint8_t *bytes = part_writer_buffer(writer);
    if (writer->compressor) {
        /* It fails if the result would be no smaller. */
        size_t compressed = ZSTD_compressCCtx(writer->compressor, writer->compressed, size - 1,
                                              bytes, size, COMPRESSION_LEVEL);
        if (!ZSTD_isError(compressed)) {
            chunk->encoding = STORE__ENCODING__ENCODING_ZSTD;
            memcpy(bytes, writer->compressed, compressed);
            size = compressed;
        }
    }
    chunk->offset = writer->spool.length;
    chunk->stored_bytes = (uint32_t)size;
    return spool_advance(&writer->spool, size, error);
}

static Store__Blob *current_blob(const struct part_writer *writer)
{
    return writer->index.blobs[writer->index.n_blobs - 1];
}

static Store__Chunk describe(uint64_t position, const uint8_t *bytes, size_t size)
{
    struct wide_hash hash = hash_wide(bytes, size);
    Store__Chunk chunk = STORE__CHUNK__INIT;
    chunk.position = position;
    chunk.hash_low = hash.low;
    chunk.hash_high = hash.high;
    return chunk;
}

/* Gives the index's copy, which has room for a page set after it, or NULL. */
static Store__Chunk *list_chunk(struct part_writer *writer, Store__Chunk described)
{
    Store__Blob *blob = current_blob(writer);
    Store__Chunk *chunk = arena_alloc(writer->arena, 1, sizeof *chunk + sizeof(struct page_set));
    if (!chunk || !ARENA_APPEND(writer->arena, blob->chunks, blob->n_chunks, chunk)) {
        return NULL;
    }
    *chunk = described;
    return chunk;
}

int part_writer_add_chunk(struct part_writer *writer, uint64_t position,
                          const struct page_set *pages, bool keep_zeros, struct error *error)
{
    size_t span = chunk_span(current_blob(writer)->size, position);
    struct page_set kept = {0};
    size_t size = compact(part_writer_buffer(writer), span, pages, keep_zeros, &kept);
    if (size == 0) {
        return 0;
    }
    Store__Chunk *chunk = list_chunk(writer, describe(position, part_writer_buffer(writer), size));
    if (!chunk) {
        return fail_for_memory(writer, error);
    }
    if (size < span) {
        chunk->pages.data = memcpy(chunk + 1, &kept, sizeof kept);
        chunk->pages.len = (chunk_page_count(span) + 7) / 8;
    }
    if (writer->reuse && reuse_chunk(writer->reuse, &writer->index, chunk)) {
        return 0;
    }
    return store(writer, chunk, size, error);
}

bool part_writer_reuse_chunk(struct part_writer *writer, uint64_t position,
                             const uint8_t bytes[CHUNK_BYTES])
{
    if (!writer->reuse) {
        return false;
    }
    Store__Chunk chunk = describe(position, bytes, CHUNK_BYTES);
    return reuse_chunk(writer->reuse, &writer->index, &chunk) && list_chunk(writer, chunk);
}

static bool has_page_of_zeros(const uint8_t chunk[CHUNK_BYTES])
{
    for (size_t page = 0; page < CHUNK_PAGES; page++) {
        if (is_zero(chunk + page * PAGE_BYTES, PAGE_BYTES)) {
            return true;
        }
    }
    return false;
}

int part_writer_add_steady(struct part_writer *writer, uint64_t position, const uint8_t *bytes,
                           size_t size, size_t *stored, struct error *error)
{
    size_t done = 0;
    bool is_plain = !writer->compressor && !writer->reuse;
    while (is_plain && done + CHUNK_BYTES <= size && !has_page_of_zeros(bytes + done)) {
        Store__Chunk chunk = describe(position + done, bytes + done, CHUNK_BYTES);
        chunk.offset = writer->spool.length + done;
        chunk.stored_bytes = CHUNK_BYTES;
        if (!list_chunk(writer, chunk)) {
            return fail_for_memory(writer, error);
        }
        done += CHUNK_BYTES;
    }
    *stored = done;
    return spool_append_steady(&writer->spool, bytes, done, error);
}

int part_writer_pace(struct part_writer *writer, struct error *error)
{
    return spool_pace(&writer->spool, error);
}

/* A restorer needs it before it can ask other nodes for anything. */
static int copy_index(const struct part_writer *writer, const uint8_t *bytes, size_t size,
                      struct error *error)
{
    struct path path = store_index_path(writer->spool.place.path);
    AUTO_CLOSE int fd = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || io_write_at(fd, bytes, size, 0) < 0 || fsync(fd) < 0) {
        return error_from_errno(error, "cannot write %s", path.text);
    }
    return 0;
}

int part_writer_finish(struct part_writer *writer, Store__Part *part, struct error *error)
{
    size_t size = store__index__get_packed_size(&writer->index);
    uint8_t *bytes = arena_alloc(writer->arena, size, 1);
    if (!bytes) {
        return fail_for_memory(writer, error);
    }
    store__index__pack(&writer->index, bytes);
    part->index_offset = writer->spool.length;
    part->index_hash = hash_bytes(bytes, size);
    part->bytes = part->index_offset + size;
    int result = spool_append(&writer->spool, bytes, size, error);
    if (result == 0) {
        result = spool_finish(&writer->spool, error);
    }
    part->is_local = writer->spool.place.local_path != NULL;
    return result == 0 && part->is_local ? copy_index(writer, bytes, size, error) : result;
}

void part_writer_close(struct part_writer *writer)
{
    spool_close(&writer->spool);
}
