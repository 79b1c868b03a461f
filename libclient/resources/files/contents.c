#include "libclient/resources/files/contents.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/journal/core/volume.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"

#define TAIL_BYTES 4096

/* The program's descriptor may be write-only, or demand aligned buffers. */
static int open_again(const struct held_file *file)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", file->fd);
    int fd = open(file->fd >= 0 ? path : file->file.path, O_RDONLY | O_CLOEXEC);
    volume_bypass_cache(fd);
    return fd;
}

static bool is_hole(int fd, uint64_t position, size_t span)
{
    off_t data = lseek(fd, (off_t)position, SEEK_DATA);
    return data < 0 ? errno == ENXIO && lseek(fd, 0, SEEK_END) >= (off_t)(position + span)
                    : (uint64_t)data >= position + span;
}

static int copy(Store__File *file, int fd, struct part_writer *writer,
                _Atomic uint64_t *progress_bytes, struct error *error)
{
    int result = part_writer_add_blob(writer, file->length, &file->blob, error);
    for (uint64_t position = 0; position < file->length && result == 0; position += CHUNK_BYTES) {
        size_t span = chunk_span(file->length, position);
        if (is_hole(fd, position, span)) {
            continue;
        }
        ssize_t count = io_read_at(fd, part_writer_buffer(writer), span, position);
        if (count != (ssize_t)span) {
            errno = count < 0 ? errno : ENODATA;
            return error_from_errno(error, "cannot read %s", file->path);
        }
        result = part_writer_add_chunk(writer, position, NULL, false, error);
        *progress_bytes += span;
    }
    return result;
}

int contents_hash(Store__File *file, int fd, struct error *error)
{
    if (hash_file_range(fd, file->hashed_offset, file->hashed_bytes, &file->hash) < 0) {
        return error_from_errno(error, "cannot read %s", file->path);
    }
    return 0;
}

int contents_save(const struct save *save, struct held_file *file)
{
    struct error *error = save->scan->error;
    AUTO_CLOSE int fd = open_again(file);
    if (fd < 0) {
        return error_from_errno(error, "cannot read %s", file->file.path);
    }
    if (file_is_copied(file->file.policy)) {
        return copy(&file->file, fd, save->writer, save->progress_bytes, error);
    }
    uint64_t tail = file->file.length < TAIL_BYTES ? file->file.length : TAIL_BYTES;
    file->file.hashed_bytes = file->is_patched ? 0 : tail;
    file->file.hashed_offset = file->file.length - file->file.hashed_bytes;
    return contents_hash(&file->file, fd, error);
}

int contents_fail_to_find(const Store__File *file, struct error *error)
{
    int result = error_from_errno(error, "the program needs %s", file->path);
    if (result == -ENOENT) {
        error->class = ERROR_DAMAGED;
    }
    return result;
}

int contents_compare(const Store__File *file, int fd, struct error *error)
{
    uint64_t hash = 0;
    if (hash_file_range(fd, file->hashed_offset, file->hashed_bytes, &hash) < 0) {
        return errno == ENODATA ? 0 : error_from_errno(error, "cannot read %s", file->path);
    }
    return hash == file->hash;
}

int contents_check_tail(const Store__File *file, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0) {
        return contents_fail_to_find(file, error);
    }
    volume_bypass_cache(fd);
    uint64_t length = (uint64_t)status.st_size;
    if (length < file->length) {
        return DAMAGED(error,
                       "%s, which the program has open, has shrunk from %" PRIu64 " to %" PRIu64
                       " bytes",
                       file->path, file->length, length);
    }
    int result = contents_compare(file, fd, error);
    if (result == 0) {
        return DAMAGED(error, "%s, which the program has open, has changed", file->path);
    }
    return result < 0 ? result : 0;
}

int contents_fill(const struct restore *restore, const Store__File *file, int fd,
                  struct error *error)
{
    return ftruncate(fd, 0) < 0 ? error_from_errno(error, "cannot write %s", file->path)
                                : contents_fill_blank(restore, file, fd, error);
}

int contents_fill_blank(const struct restore *restore, const Store__File *file, int fd,
                        struct error *error)
{
    if (ftruncate(fd, (off_t)file->length) < 0) {
        return error_from_errno(error, "cannot write %s", file->path);
    }
    const Store__Blob *blob = part_reader_blob(restore->reader, file->blob);
    AUTO_FREE uint8_t *buffer = try_alloc(1, CHUNK_BYTES);
    int result = buffer ? 0 : NO_MEMORY(error, "to restore a file");
    for (size_t i = 0; i < blob->n_chunks && result == 0; i++) {
        const Store__Chunk *chunk = blob->chunks[i];
        size_t span = chunk_span(blob->size, chunk->position);
        memset(buffer, 0, span);
        result = part_reader_read_chunk(restore->reader, blob, chunk, buffer, error);
        if (result == 0 && io_write_at(fd, buffer, span, chunk->position) < 0) {
            result = error_from_errno(error, "cannot write %s", file->path);
        }
    }
    return result;
}
int contents_sync(const Store__File *file, struct error *error)
{
    AUTO_CLOSE int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && fsync(fd) < 0 && errno != EINVAL) {
        return error_from_errno(error, "cannot sync %s", file->path);
    }
    return 0;
}
int contents_match_copy(const struct restore *restore, const Store__File *file, int fd,
                        struct error *error)
{
    if (lseek(fd, 0, SEEK_END) != (off_t)file->length) {
        return 0;
    }
    const Store__Blob *blob = part_reader_blob(restore->reader, file->blob);
    AUTO_FREE uint8_t *saved = try_alloc(1, CHUNK_BYTES);
    AUTO_FREE uint8_t *present = try_alloc(1, CHUNK_BYTES);
    if (!saved || !present) {
        return NO_MEMORY(error, "to compare a file");
    }
    size_t next = 0;
    for (uint64_t position = 0; position < file->length; position += CHUNK_BYTES) {
        size_t span = chunk_span(file->length, position);
        memset(saved, 0, span);
        if (next < blob->n_chunks && blob->chunks[next]->position == position) {
            int result =
                part_reader_read_chunk(restore->reader, blob, blob->chunks[next++], saved, error);
            if (result < 0) {
                return result;
            }
        }
        if (io_read_at(fd, present, span, position) != (ssize_t)span ||
            memcmp(saved, present, span) != 0) {
            return 0;
        }
    }
    return 1;
}
