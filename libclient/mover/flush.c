#include "libclient/mover/flush.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/text.h"
#include "libclient/mover/blob.h"
#include "libclient/platform/io.h"
#include "libclient/store/spool.h"
#include "libclient/tier/folders.h"
#include "libclient/tier/parts.h"

struct flush {
    const Mover__Task *task;
    enum snapshot_state state;
    const Store__Manifest *manifest; /* or NULL */
    const char *prefix;              /* of the files that are to be copied */
    struct error *error;
};

static bool has_name(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && status.st_nlink > 0;
}

/* It ends early if the run finishes, or a newer snapshot takes this one's place. */
static int copy_bytes(const struct blob *source, struct spool *spool, struct error *error)
{
    int result = 0;
    while (result == 0 && spool->length < source->bytes) {
        size_t size = chunk_span(source->bytes, spool->length);
        result = has_name(spool->fd)
                     ? blob_read(source, spool->tail, size, spool->length, error)
                     : FAIL(error, ECANCELED, "%s has been removed", spool->place.path);
        if (result == 0 && (result = spool_pace(spool, error)) == 0) {
            result = spool_advance(spool, size, error);
        }
    }
    return result < 0 ? result : spool_finish(spool, error);
}

static int copy_file(const struct blob *source, const char *path, struct error *error)
{
    struct arena *arena = arena_create();
    if (!arena) {
        return NO_MEMORY(error, "to flush a snapshot");
    }
    struct path draft = path_format("%s" SPOOL_DRAFT_SUFFIX, path);
    unlink(draft.text);
    struct spool spool;
    int result = spool_open(&spool, arena, (struct spool_place){.path = draft.text}, error);
    if (result == 0) {
        result = copy_bytes(source, &spool, error);
    }
    spool_close(&spool);
    arena_destroy(arena);
    if (result == 0 && rename(draft.text, path) < 0) {
        result = error_from_errno(error, "cannot write %s", path);
    }
    if (result < 0) {
        unlink(draft.text);
        return result;
    }
    return io_sync_directory(path_parent(path).text, error);
}

static struct path find_destination(const struct flush *flush, uint32_t number)
{
    const Mover__Task *task = flush->task;
    if (strcmp(flush->prefix, PART_PREFIX) == 0) {
        return store_part_path(task->directory, task->snapshot, flush->state, number);
    }
    struct path snapshot = store_snapshot_path(task->directory, task->snapshot, flush->state);
    return folders_parity_path(snapshot.text, number);
}

/* Without `waits`, it passes over a file that another mover is at. */
static int flush_file(const struct flush *flush, const char *name, bool waits)
{
    char *suffix = NULL;
    uint32_t number = (uint32_t)strtoul(name + strlen(flush->prefix), &suffix, 10);
    if (*suffix || (flush->manifest && number >= flush->manifest->n_parts)) {
        return 0;
    }
    struct path source = path_format("%s/%s", flush->task->folder, name);
    AUTO_CLOSE int fd = open(source.text, O_RDWR | O_NOFOLLOW);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return error_from_errno(flush->error, "cannot read %s", source.text);
    }
    if (flock(fd, waits ? LOCK_EX : LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
        return 0;
    }
    struct path destination = find_destination(flush, number);
    AUTO_CLOSE int copy_fd = store_open(destination.text);
    if (copy_fd >= 0) {
        return 0;
    }
    if (flush->manifest) {
        int result = store_read_part(flush->task->directory, flush->manifest, number, flush->error);
        if (result < 0 || !parts_has_local(flush->manifest, number)) {
            return result;
        }
    }
    struct blob_file file = {source.text, (uint64_t)status.st_size};
    return copy_file(&(struct blob){&file, 1, file.bytes}, destination.text, flush->error);
}

static int flush_all(const struct flush *flush)
{
    DIR *entries = opendir(flush->task->folder);
    if (!entries) {
        return error_from_errno(flush->error, "cannot open %s", flush->task->folder);
    }
    int result = 0;
    for (int pass = 0; pass < 2 && result == 0; pass++) {
        rewinddir(entries);
        for (struct dirent *entry = readdir(entries); entry && result == 0;
             entry = readdir(entries)) {
            if (text_starts_with(entry->d_name, flush->prefix)) {
                result = flush_file(flush, entry->d_name, pass > 0);
            }
        }
    }
    closedir(entries);
    /* Whatever has gone wrong with a copy proves nothing against the snapshot. */
    flush->error->class = ERROR_UNAVAILABLE;
    return result;
}

int flush_parts(const Mover__Task *task, enum snapshot_state state, const Store__Manifest *manifest,
                struct error *error)
{
    return flush_all(&(struct flush){task, state, manifest, PART_PREFIX, error});
}

int flush_parity(const Mover__Task *task, struct error *error)
{
    return flush_all(&(struct flush){task, SNAPSHOT_COMMITTED, NULL, PARITY_PREFIX, error});
}
