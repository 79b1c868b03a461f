/*
 * Files that the program has open for writing, and that no journal puts back: those on a node's own
 * disk, and all of a format 1 snapshot's. They are cut back, or put back whole.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/path.h"
#include "common/text.h"
#include "common/values/size.h"
#include "libclient/journal/rollback/displaced.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/contents.h"
#include "libclient/resources/files/journaled_files.h"

static bool is_rolled_back(const Store__File *file)
{
    return !file->is_scratch && (file->policy == STORE__RESTORE_POLICY__RESTORE_LENGTH ||
                                 file->policy == STORE__RESTORE_POLICY__RESTORE_WHOLE);
}

static int save_contents(const struct save *save)
{
    const Store__Image *image = &save->scan->image;
    int result = 0;
    for (size_t i = 0; i < image->n_files && result == 0; i++) {
        const Store__File *file = image->files[i];
        if (is_rolled_back(file) || (file->is_scratch && file_is_copied(file->policy))) {
            result = contents_save(save, files_held(save->scan, i));
        }
    }
    return result;
}

static int claim(struct scan *scan, const Store__File *file)
{
    Store__Claim *claim = arena_alloc(scan->arena, 1, sizeof *claim);
    if (!claim || !ARENA_APPEND(scan->arena, scan->claims, scan->claim_count, claim)) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    store__claim__init(claim);
    claim->key = file->key;
    claim->length = file->length;
    claim->whole = file_is_copied(file->policy);
    return 0;
}

/* In the rank, which reports them: what a forked writer adds to the arena, the rank may not see. */
static int claim_all(struct scan *scan)
{
    int result = 0;
    for (size_t i = 0; i < scan->image.n_files && result == 0; i++) {
        if (is_rolled_back(scan->image.files[i])) {
            result = claim(scan, scan->image.files[i]);
        }
    }
    return result;
}

static int sync_uncopied(const struct save *save)
{
    const Store__Image *image = &save->scan->image;
    int result = 0;
    for (size_t i = 0; i < image->n_files && result == 0; i++) {
        if (image->files[i]->policy == STORE__RESTORE_POLICY__RESTORE_LENGTH) {
            result = contents_sync(image->files[i], save->scan->error);
        }
    }
    return result;
}

/* If it has gone, so may its folders have. They are made again. */
static int check_writable(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        return DAMAGED(error, "%s is no longer a plain file", path);
    }
    struct path nearest = path_format("%s", path);
    while (access(nearest.text, W_OK) < 0) {
        if (errno != ENOENT || nearest.text[0] != '/') {
            return error_from_errno(error, "the program must be able to write %s", path);
        }
        nearest = path_parent(nearest.text);
    }
    return 0;
}

static int check_file(const struct restore *restore, const Store__File *file, struct error *error)
{
    if (!is_rolled_back(file)) {
        return 0;
    }
    uint32_t owner = 0;
    int result = files_find_owner_rank(restore, file, &owner, error);
    if (result < 0) {
        return result;
    }
    bool keeps_its_bytes = owner == restore->rank && file->length > 0 &&
                           file->policy == STORE__RESTORE_POLICY__RESTORE_LENGTH;
    result = keeps_its_bytes ? contents_check_tail(file, error) : 0;
    if (result == 0) {
        result = check_writable(file->path, error);
    }
    return journaled_files_judge(restore, file->path, result, error);
}

static int check(struct restore *restore, struct error *error)
{
    return files_for_each(restore, check_file, error);
}

static int put_back(const struct restore *restore, const Store__File *file, int fd,
                    struct displaced *displaced, struct error *error)
{
    uint64_t length = (uint64_t)lseek(fd, 0, SEEK_END);
    int is_right =
        file->blob ? contents_match_copy(restore, file, fd, error) : length == file->length;
    if (is_right != 0) {
        return is_right < 0 ? is_right : 0;
    }
    uint64_t start = file->blob ? 0 : file->length;
    int result = displaced_keep_range(displaced, file->path, fd, start, length, error);
    if (result == 0 && file->blob) {
        result = contents_fill(restore, file, fd, error);
    }
    /* Synced, so that ranks on other nodes find it so. */
    if (result == 0 && (ftruncate(fd, (off_t)file->length) < 0 || fsync(fd) < 0)) {
        result = error_from_errno(error, "cannot write %s", file->path);
    }
    return result;
}

static int roll_back_file(const struct restore *restore, const Store__File *file,
                          struct displaced *displaced, struct error *error)
{
    if (!is_rolled_back(file) || leave_covers(restore->leave, file->path)) {
        return 0;
    }
    uint32_t owner = 0;
    int result = files_find_owner_rank(restore, file, &owner, error);
    if (result < 0 || owner != restore->rank) {
        return result;
    }
    result = check_file(restore, file, error);
    if (result == 0) {
        result = io_make_directories(path_parent(file->path).text, 0777, error);
    }
    if (result < 0) {
        return result;
    }
    AUTO_CLOSE int fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, file->mode | S_IWUSR);
    return fd < 0 ? error_from_errno(error, "cannot write %s", file->path)
                  : put_back(restore, file, fd, displaced, error);
}

static int roll_back(struct restore *restore, struct error *error)
{
    struct displaced displaced = {restore->directory, restore->manifest->id, {""}, 0};
    int result = 0;
    for (size_t i = 0; i < restore->image->n_files && result == 0; i++) {
        result = roll_back_file(restore, restore->image->files[i], &displaced, error);
    }
    if (*displaced.folder.text) {
        tell_user("rank %u rolled back its open files; %s that this displaced is kept in %s",
                  restore->rank, size_format(displaced.bytes).text, displaced.folder.text);
    }
    return result;
}

const struct resource_module written_files_module = {
    .scan = claim_all,
    .save_paused = save_contents,
    .save = sync_uncopied,
    .check = check,
    .roll_back = roll_back,
};
