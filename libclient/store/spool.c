#include "libclient/store/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "common/path.h"
#include "libclient/platform/io.h"
#include "libclient/store/chunk.h"

#define WINDOW_BYTES (2 * CHUNK_BYTES)
#define PACE_BYTES (UINT64_C(8) << 20)

static const char *current_path(const struct spool *spool)
{
    return spool->place.local_path ? spool->draft_path : spool->place.path;
}

static int create(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static struct path name_draft(const char *local_path)
{
    return path_format("%s" SPOOL_DRAFT_SUFFIX, local_path);
}

int spool_open(struct spool *spool, struct arena *arena, struct spool_place place,
               struct error *error)
{
    *spool = (struct spool){.place = place, .fd = -1};
    spool->window = arena_alloc_for_transfers(arena, WINDOW_BYTES + CHUNK_BYTES);
    if (!spool->window) {
        return UNAVAILABLE(error, ENOMEM, "cannot write %s: no memory for a buffer", place.path);
    }
    spool->tail = spool->window;
    if (place.local_path) {
        spool->draft_path = arena_copy_text(arena, name_draft(place.local_path).text);
        spool->fd = spool->draft_path ? create(spool->draft_path) : -1;
    }
    if (spool->fd < 0) {
        spool->place.local_path = NULL;
        spool->fd = create(place.path);
    }
    return spool->fd < 0 ? error_from_errno(error, "cannot create %s", place.path) : 0;
}

static void set_direct(struct spool *spool, bool is_direct)
{
    spool->is_direct = fcntl(spool->fd, F_SETFL, is_direct ? O_DIRECT : 0) == 0 && is_direct;
}

static uint64_t count_written(const struct spool *spool)
{
    return spool->length - (uint64_t)(spool->tail - spool->window);
}

/* What has been written so far goes along. Returns 0, or -1 with errno set. */
static int leave_local_disk(struct spool *spool)
{
    set_direct(spool, false);
    AUTO_CLOSE int draft_fd = spool->fd;
    spool->fd = create(spool->place.path);
    spool->place.local_path = NULL;
    spool->has_chosen = false;
    int cause = errno;
    unlink(spool->draft_path);
    errno = cause;
    uint64_t written = count_written(spool);
    for (off_t offset = 0; spool->fd >= 0 && (uint64_t)offset < written;) {
        errno = ENODATA;
        if (sendfile(spool->fd, draft_fd, &offset, written - (uint64_t)offset) <= 0) {
            return -1;
        }
    }
    return spool->fd < 0 ? -1 : 0;
}

/* After what has been written. */
static int write_out(struct spool *spool, const uint8_t *bytes, size_t size, struct error *error)
{
    uint64_t offset = count_written(spool);
    int result = io_write_at(spool->fd, bytes, size, offset);
    /* A disk may have larger blocks, and a write that was cut short leaves the rest unaligned. */
    if (result < 0 && errno == EINVAL && spool->is_direct) {
        set_direct(spool, false);
        result = io_write_at(spool->fd, bytes, size, offset);
    }
    if (result < 0 && spool->place.local_path && leave_local_disk(spool) == 0) {
        result = io_write_at(spool->fd, bytes, size, offset);
    }
    return result < 0 ? error_from_errno(error, "cannot write %s", current_path(spool)) : 0;
}

/* Writes the window's first `size` bytes. */
static int drain(struct spool *spool, size_t size, struct error *error)
{
    int result = write_out(spool, spool->window, size, error);
    if (result == 0) {
        spool->tail -= size;
        memmove(spool->window, spool->window + size, (size_t)(spool->tail - spool->window));
    }
    return result;
}

int spool_advance(struct spool *spool, size_t size, struct error *error)
{
    spool->tail += size;
    spool->length += size;
    size_t held = (size_t)(spool->tail - spool->window);
    return held < WINDOW_BYTES ? 0 : drain(spool, held - held % DIRECT_ALIGNMENT, error);
}

int spool_append(struct spool *spool, const uint8_t *bytes, size_t size, struct error *error)
{
    int result = 0;
    for (size_t done = 0; done < size && result == 0; done += CHUNK_BYTES) {
        size_t span = chunk_span(size, done);
        memcpy(spool->tail, bytes + done, span);
        result = spool_advance(spool, span, error);
    }
    return result;
}

int spool_append_steady(struct spool *spool, const uint8_t *bytes, size_t size, struct error *error)
{
    size_t head = -spool->length % DIRECT_ALIGNMENT;
    if (size < head + CHUNK_BYTES || (uintptr_t)(bytes + head) % DIRECT_ALIGNMENT != 0) {
        return spool_append(spool, bytes, size, error);
    }
    size_t middle = (size - head) / DIRECT_ALIGNMENT * DIRECT_ALIGNMENT;
    int result = spool_append(spool, bytes, head, error);
    if (result == 0) {
        result = drain(spool, (size_t)(spool->tail - spool->window), error);
    }
    if (result == 0) {
        result = write_out(spool, bytes + head, middle, error);
    }
    if (result < 0) {
        return result;
    }
    spool->length += middle;
    return spool_append(spool, bytes + head + middle, size - head - middle, error);
}

/* Starts the newest bytes on their way, waits for those before, and drops them from the cache. */
static int pace_cache(struct spool *spool, struct error *error)
{
    if (count_written(spool) - spool->paced_bytes < PACE_BYTES) {
        return 0;
    }
    off_t paced = (off_t)spool->paced_bytes;
    spool->paced_bytes = count_written(spool);
    sync_file_range(spool->fd, paced, 0, SYNC_FILE_RANGE_WRITE);
    if (paced == 0) {
        return 0;
    }
    /* An error is reported once, so fsync() would not repeat one that is ignored here. */
    if (sync_file_range(spool->fd, 0, paced, SYNC_FILE_RANGE_WAIT_BEFORE) < 0 && errno != ENOSYS &&
        errno != EINVAL) {
        return error_from_errno(error, "cannot write %s", current_path(spool));
    }
    posix_fadvise(spool->fd, 0, paced, POSIX_FADV_DONTNEED);
    return 0;
}

int spool_pace(struct spool *spool, struct error *error)
{
    if (!spool->has_chosen) {
        spool->has_chosen = true;
        set_direct(spool, io_suits_direct(spool->fd));
    }
    return spool->is_direct ? 0 : pace_cache(spool, error);
}

int spool_finish(struct spool *spool, struct error *error)
{
    if (spool->is_direct) {
        set_direct(spool, false);
    }
    int result = drain(spool, (size_t)(spool->tail - spool->window), error);
    if (result < 0) {
        return result;
    }
    if (fsync(spool->fd) < 0) {
        return error_from_errno(error, "cannot write %s", current_path(spool));
    }
    int fd = spool->fd;
    spool->fd = -1;
    const char *local_path = spool->place.local_path;
    if (close(fd) < 0 || (local_path && rename(spool->draft_path, local_path) < 0)) {
        return error_from_errno(error, "cannot write %s", current_path(spool));
    }
    return 0;
}

void spool_close(struct spool *spool)
{
    close_indirect(&spool->fd);
    spool->fd = -1;
}

void spool_remove(struct spool_place place)
{
    unlink(place.path);
    if (place.local_path) {
        unlink(name_draft(place.local_path).text);
        unlink(place.local_path);
    }
}
