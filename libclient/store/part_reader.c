#include "libclient/store/part_reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

#include "common/memory.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"

#define MAX_INDEX_BYTES (UINT64_C(1) << 30)

static struct page_set pages_of(const Store__Chunk *chunk)
{
    struct page_set pages = {0};
    if (chunk->pages.len == 0) {
        memset(&pages, 0xff, sizeof pages);
    } else {
        memcpy(&pages, chunk->pages.data, chunk->pages.len);
    }
    return pages;
}

static size_t held_bytes(const Store__Blob *blob, const Store__Chunk *chunk)
{
    struct page_set pages = pages_of(chunk);
    size_t span = chunk_span(blob->size, chunk->position);
    size_t size = 0;
    for (size_t page = 0; page < chunk_page_count(span); page++) {
        size += page_set_has(&pages, page) ? chunk_page_bytes(span, page) : 0;
    }
    return size;
}

static bool chunk_is_sound(const Store__Blob *blob, const Store__Chunk *chunk, uint64_t data_bytes)
{
    if (chunk->position % CHUNK_BYTES != 0 || chunk->position >= blob->size ||
        chunk->pages.len > sizeof(struct page_set) || chunk->offset > data_bytes ||
        chunk->stored_bytes > data_bytes - chunk->offset) {
        return false;
    }
    return chunk->encoding == STORE__ENCODING__ENCODING_PLAIN
               ? chunk->stored_bytes == held_bytes(blob, chunk)
               : chunk->stored_bytes <= CHUNK_BYTES;
}

static bool index_is_sound(const Store__Index *index, uint64_t own_bytes)
{
    for (size_t i = 0; i < index->n_blobs; i++) {
        const Store__Blob *blob = index->blobs[i];
        for (size_t j = 0; j < blob->n_chunks; j++) {
            const Store__Chunk *chunk = blob->chunks[j];
            if (chunk->base_number > index->n_bases ||
                (j > 0 && chunk->position <= blob->chunks[j - 1]->position)) {
                return false;
            }
            uint64_t data_bytes =
                chunk->base_number ? index->bases[chunk->base_number - 1]->bytes : own_bytes;
            if (!chunk_is_sound(blob, chunk, data_bytes)) {
                return false;
            }
        }
    }
    return index->n_bases <= MAX_BASES;
}

static int read_index(struct part_reader *reader, const Store__Part *part, uint64_t offset,
                      struct error *error)
{
    uint64_t size = part->bytes - part->index_offset;
    if (part->index_offset > part->bytes || size > MAX_INDEX_BYTES) {
        return DAMAGED(error, "%s is damaged: its index is out of place", reader->path);
    }
    AUTO_FREE uint8_t *bytes = calloc(1, size + 1);
    if (!bytes || io_read_at(reader->fds[0], bytes, size, offset) < 0) {
        return store_fail_to_read(reader->path, error);
    }
    if (hash_bytes(bytes, size) != part->index_hash) {
        return DAMAGED(error, "%s is damaged: its index's checksum does not match", reader->path);
    }
    errno = 0;
    reader->index = store__index__unpack(NULL, size, bytes);
    if (!reader->index && errno == ENOMEM) {
        return store_fail_to_read(reader->path, error);
    }
    if (!reader->index || !index_is_sound(reader->index, part->index_offset)) {
        return DAMAGED(error, "%s is damaged: its index makes no sense", reader->path);
    }
    return 0;
}

static int open_file(struct part_reader *reader, const char *path, uint64_t bytes,
                     struct error *error)
{
    int fd = store_open(path);
    if (fd < 0) {
        return store_fail_to_read(path, error);
    }
    reader->fds[reader->fd_count++] = fd;
    struct stat status;
    if (fstat(fd, &status) < 0) {
        return store_fail_to_read(path, error);
    }
    if ((uint64_t)status.st_size != bytes) {
        return DAMAGED(error, "%s is damaged: it has %" PRIu64 " bytes, not %" PRIu64, path,
                       (uint64_t)status.st_size, bytes);
    }
    return 0;
}

int part_reader_open(struct part_reader *reader, const char *path, const Store__Part *part,
                     struct error *error)
{
    *reader = (struct part_reader){
        .path = strdup(path),
        .stored = malloc(CHUNK_BYTES),
        .decoded = malloc(CHUNK_BYTES),
    };
    if (!reader->path || !reader->stored || !reader->decoded) {
        return NO_MEMORY(error, "to read a snapshot");
    }
    int result = open_file(reader, path, part->bytes, error);
    if (result == 0) {
        result = read_index(reader, part, part->index_offset, error);
    }
    for (size_t i = 0; result == 0 && i < reader->index->n_bases; i++) {
        const Store__Base *base = reader->index->bases[i];
        char base_path[PATH_MAX];
        store_base_path(base_path, path, base->snapshot);
        result = open_file(reader, base_path, base->bytes, error);
    }
    return result;
}

int part_reader_open_index(struct part_reader *reader, const char *path, const Store__Part *part,
                           struct error *error)
{
    *reader = (struct part_reader){.path = strdup(path)};
    if (!reader->path) {
        return NO_MEMORY(error, "to read a snapshot");
    }
    int result = open_file(reader, path, part->bytes - part->index_offset, error);
    return result < 0 ? result : read_index(reader, part, 0, error);
}

void part_reader_close(struct part_reader *reader)
{
    for (size_t i = 0; i < reader->fd_count; i++) {
        close(reader->fds[i]);
    }
    if (reader->index) {
        store__index__free_unpacked(reader->index, NULL);
    }
    free(reader->path);
    free(reader->stored);
    free(reader->decoded);
    *reader = (struct part_reader){0};
}

const Store__Blob *part_reader_blob(const struct part_reader *reader, uint32_t number)
{
    return number >= 1 && number <= reader->index->n_blobs ? reader->index->blobs[number - 1]
                                                           : NULL;
}

uint64_t blob_stored_end(const Store__Blob *blob)
{
    for (size_t i = blob->n_chunks; i-- > 0;) {
        const Store__Chunk *chunk = blob->chunks[i];
        struct page_set pages = pages_of(chunk);
        size_t span = chunk_span(blob->size, chunk->position);
        for (size_t page = chunk_page_count(span); page-- > 0;) {
            if (page_set_has(&pages, page)) {
                return chunk->position + page * PAGE_BYTES + chunk_page_bytes(span, page);
            }
        }
    }
    return 0;
}

/* Puts the `size` bytes of the chunk's pages, back to back, at `pages`. */
static int fetch(const struct part_reader *reader, const Store__Chunk *chunk, uint8_t *pages,
                 size_t size, struct error *error)
{
    bool is_plain = chunk->encoding == STORE__ENCODING__ENCODING_PLAIN;
    ssize_t count = io_read_at(reader->fds[chunk->base_number], is_plain ? pages : reader->stored,
                               chunk->stored_bytes, chunk->offset);
    if (count < 0) {
        return store_fail_to_read(reader->path, error);
    }
    size_t decoded =
        is_plain ? (size_t)count : ZSTD_decompress(pages, size, reader->stored, (size_t)count);
    struct wide_hash hash = hash_wide(pages, decoded == size ? size : 0);
    if (decoded == size && hash.low == chunk->hash_low && hash.high == chunk->hash_high) {
        return 0;
    }
    char base_path[PATH_MAX];
    if (chunk->base_number) {
        store_base_path(base_path, reader->path,
                        reader->index->bases[chunk->base_number - 1]->snapshot);
    }
    return DAMAGED(error,
                   "%s is damaged: the checksum of its chunk at byte %" PRIu64 " does not match",
                   chunk->base_number ? base_path : reader->path, chunk->offset);
}

int part_reader_read_chunk(const struct part_reader *reader, const Store__Blob *blob,
                           const Store__Chunk *chunk, uint8_t *window, struct error *error)
{
    size_t span = chunk_span(blob->size, chunk->position);
    size_t size = held_bytes(blob, chunk);
    if (window && size == span) {
        return fetch(reader, chunk, window, size, error);
    }
    int result = fetch(reader, chunk, reader->decoded, size, error);
    struct page_set pages = pages_of(chunk);
    const uint8_t *next = reader->decoded;
    for (size_t page = 0; window && result == 0 && page < chunk_page_count(span); page++) {
        if (page_set_has(&pages, page)) {
            memcpy(window + page * PAGE_BYTES, next, chunk_page_bytes(span, page));
            next += PAGE_BYTES;
        }
    }
    return result;
}

int part_reader_read_blob(const struct part_reader *reader, const Store__Blob *blob,
                          uint8_t *destination, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < blob->n_chunks && result == 0; i++) {
        const Store__Chunk *chunk = blob->chunks[i];
        uint8_t *window = destination ? destination + chunk->position : NULL;
        result = part_reader_read_chunk(reader, blob, chunk, window, error);
    }
    return result;
}

int part_reader_verify(const struct part_reader *reader, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < reader->index->n_blobs && result == 0; i++) {
        result = part_reader_read_blob(reader, reader->index->blobs[i], NULL, error);
    }
    return result;
}

bool part_reader_blob_has_size(const struct part_reader *reader, uint32_t number, uint64_t size)
{
    const Store__Blob *blob = part_reader_blob(reader, number);
    return number == 0 || (blob && blob->size == size);
}
