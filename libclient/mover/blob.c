#include "libclient/mover/blob.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/must.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"

void blob_add(struct blob *blob, const char *path, uint64_t bytes)
{
    blob->files = must_resize(blob->files, blob->count + 1, sizeof *blob->files);
    blob->files[blob->count++] = (struct blob_file){must_copy_text(path), bytes};
    blob->bytes += bytes;
}

/* Past the page cache, which would take memory and processor time from the program. */
static bool read_directly(int fd, uint8_t *bytes, size_t size, uint64_t offset)
{
    static __thread _Alignas(DIRECT_ALIGNMENT) uint8_t window[BLOCK_BYTES + DIRECT_ALIGNMENT];
    if (size > BLOCK_BYTES || !io_suits_direct(fd) || fcntl(fd, F_SETFL, O_DIRECT) < 0) {
        return false;
    }
    size_t head = offset % DIRECT_ALIGNMENT;
    size_t span = (head + size + DIRECT_ALIGNMENT - 1) / DIRECT_ALIGNMENT * DIRECT_ALIGNMENT;
    if (pread(fd, window, span, (off_t)(offset - head)) < (ssize_t)(head + size)) {
        fcntl(fd, F_SETFL, 0);
        return false;
    }
    memcpy(bytes, window + head, size);
    return true;
}

/* A group may have more files than a process can keep open. */
static int read_file(const char *path, uint8_t *bytes, size_t size, uint64_t offset,
                     struct error *error)
{
    AUTO_CLOSE int fd = store_open(path);
    if (fd >= 0 && read_directly(fd, bytes, size, offset)) {
        return 0;
    }
    ssize_t count = fd < 0 ? -1 : io_read_at(fd, bytes, size, offset);
    if (count != (ssize_t)size) {
        errno = count < 0 ? errno : ENODATA;
        return store_fail_to_read(path, error);
    }
    return 0;
}

int blob_read(const struct blob *blob, uint8_t *bytes, size_t size, uint64_t offset,
              struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < blob->count && size > 0 && result == 0; i++) {
        const struct blob_file *file = &blob->files[i];
        if (offset >= file->bytes) {
            offset -= file->bytes;
            continue;
        }
        size_t span = file->bytes - offset < size ? (size_t)(file->bytes - offset) : size;
        result = read_file(file->path, bytes, span, offset, error);
        bytes += span;
        size -= span;
        offset = 0;
    }
    memset(bytes, 0, size);
    return result;
}

void blob_clear(struct blob *blob)
{
    for (size_t i = 0; i < blob->count; i++) {
        free(blob->files[i].path);
    }
    free(blob->files);
    *blob = (struct blob){0};
}
