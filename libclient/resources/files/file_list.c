#include "libclient/resources/files/file_list.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/map.h"
#include "common/path.h"
#include "common/values/size.h"
#include "libclient/journal/core/volume.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"

struct held_file *files_held(const struct scan *scan, size_t index)
{
    return (struct held_file *)scan->image.files[index];
}

bool file_is_copied(Store__RestorePolicy policy)
{
    return policy == STORE__RESTORE_POLICY__RESTORE_WHOLE ||
           policy == STORE__RESTORE_POLICY__RESTORE_UNLINKED;
}

/* A file that is both mapped and read has two entries, since they are checked differently. */
static uint32_t find(const struct scan *scan, const struct stat *status, bool as_mapped)
{
    for (size_t i = 0; i < scan->image.n_files; i++) {
        const struct held_file *file = files_held(scan, i);
        if (file->inode == status->st_ino && file->device == status->st_dev &&
            (file->file.policy == STORE__RESTORE_POLICY__RESTORE_MAPPED) == as_mapped) {
            return (uint32_t)i + 1;
        }
    }
    return 0;
}

uint32_t files_find(const struct scan *scan, const struct stat *status)
{
    return find(scan, status, false);
}

/* The device would not do, since /proc and stat() may give different ones. */
uint32_t files_find_unlinked(const struct scan *scan, uint64_t inode, const char *path)
{
    for (size_t i = 0; i < scan->image.n_files; i++) {
        const struct held_file *file = files_held(scan, i);
        if (file->inode == inode && file->file.policy == STORE__RESTORE_POLICY__RESTORE_UNLINKED &&
            strcmp(file->file.path, path) == 0) {
            return (uint32_t)i + 1;
        }
    }
    return 0;
}

/* Devices are numbered differently on each node, and nodes' own disks have the same paths. */
static uint64_t make_key(const char *path, const struct stat *status)
{
    struct statx extended = {0};
    statx(AT_FDCWD, path, 0, STATX_BTIME, &extended);
    uint64_t birth = extended.stx_mask & STATX_BTIME ? extended.stx_btime.tv_nsec : 0;
    return hash_bytes(path, strlen(path)) ^ hash_u64(hash_u64(status->st_ino) ^ birth);
}

struct held_file *files_create(struct scan *scan, const struct file_use *use,
                               const struct stat *status)
{
    struct held_file *file = arena_alloc(scan->arena, 1, sizeof *file);
    char *path = arena_copy_text(scan->arena, use->path);
    if (!file || !path ||
        !ARENA_APPEND(scan->arena, scan->image.files, scan->image.n_files, &file->file)) {
        return NULL;
    }
    *file = (struct held_file){STORE__FILE__INIT, status->st_dev, status->st_ino, use->fd, false};
    file->file.path = path;
    file->file.key = make_key(path, status);
    file->file.length = (uint64_t)status->st_size;
    file->file.mode = status->st_mode & ALLPERMS;
    return file;
}

/*
 * The journal puts back what the program writes. But the next node lacks this one's own disks, so
 * an open file there goes into the image, unless it is too large and the journal can reach it.
 */
static bool is_left_to_journal(const struct scan *scan, const struct file_use *use, bool fits)
{
    if (use->policy != STORE__RESTORE_POLICY__RESTORE_LENGTH &&
        use->policy != STORE__RESTORE_POLICY__RESTORE_WHOLE) {
        return false;
    }
    if (scan_is_named_shared_memory(use->path)) {
        return false;
    }
    AUTO_CLOSE int fd = open(use->path, O_PATH | O_CLOEXEC);
    return leave_covers(scan->leave, use->path) || (!fits && !scan->has_several_nodes) ||
           !volume_is_local_apart_from(fd, scan->leave->snapshot_directory.text);
}

int files_add(struct scan *scan, const struct file_use *use, const struct stat *status,
              uint32_t *number)
{
    *number = find(scan, status, use->policy == STORE__RESTORE_POLICY__RESTORE_MAPPED);
    struct held_file *file =
        *number ? files_held(scan, *number - 1) : files_create(scan, use, status);
    if (!file) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    *number = *number ? *number : (uint32_t)scan->image.n_files;
    file->is_patched |= use->is_patched;

    uint64_t total = scan->whole_bytes + file->file.length;
    bool fits = total <= scan->file_limit_bytes;
    if (file->file.is_journaled ||
        (!file_is_copied(file->file.policy) && is_left_to_journal(scan, use, fits))) {
        file->file.policy = STORE__RESTORE_POLICY__RESTORE_READ;
        file->file.is_journaled = true;
        file->is_patched = false;
        return 0;
    }
    Store__RestorePolicy policy = use->policy;
    if (use->is_patched && fits && !file_is_copied(policy)) {
        policy = STORE__RESTORE_POLICY__RESTORE_WHOLE;
    }
    if (file_is_copied(policy) && !file_is_copied(file->file.policy)) {
        if (!fits) {
            return SCAN_REFUSE(
                scan,
                "open files that have no name, or are rewritten on a node's own disk, "
                "must be saved whole, and with %s they come to %s; the limit is "
                "%s, and --file-limit raises it",
                use->path, size_format(total).text, size_format(scan->file_limit_bytes).text);
        }
        scan->whole_bytes = total;
    }
    file->file.policy = policy > file->file.policy ? policy : file->file.policy;
    return 0;
}

void files_add_mapped_range(Store__File *file, uint64_t offset, uint64_t size)
{
    uint64_t end = offset + size < file->length ? offset + size : file->length;
    if (offset >= end) {
        return;
    }
    if (file->hashed_bytes > 0) {
        uint64_t old_end = file->hashed_offset + file->hashed_bytes;
        end = old_end > end ? old_end : end;
        offset = file->hashed_offset < offset ? file->hashed_offset : offset;
    }
    file->hashed_offset = offset;
    file->hashed_bytes = end - offset;
}

static bool file_is_sound(const struct part_reader *reader, const Store__File *file)
{
    switch (file->policy) {
    case STORE__RESTORE_POLICY__RESTORE_NAME:
    case STORE__RESTORE_POLICY__RESTORE_MAPPED:
    case STORE__RESTORE_POLICY__RESTORE_READ:
    case STORE__RESTORE_POLICY__RESTORE_LENGTH:
        return file->blob == 0;
    case STORE__RESTORE_POLICY__RESTORE_WHOLE:
        return file->blob != 0 && part_reader_blob_has_size(reader, file->blob, file->length);
    case STORE__RESTORE_POLICY__RESTORE_UNLINKED:
        return (file->blob != 0 || file->share != 0) &&
               part_reader_blob_has_size(reader, file->blob, file->length);
    default:
        return false;
    }
}

static bool are_sound(const struct part_reader *reader, const Store__Image *image)
{
    bool is_sound = true;
    for (size_t i = 0; i < image->n_files && is_sound; i++) {
        is_sound = file_is_sound(reader, image->files[i]);
    }
    return is_sound;
}

int files_for_each(const struct restore *restore, file_visitor *visit, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < restore->image->n_files && result == 0; i++) {
        result = visit(restore, restore->image->files[i], error);
    }
    return result;
}

static int verify_copy(const struct restore *restore, const Store__File *file, struct error *error)
{
    const Store__Blob *blob = part_reader_blob(restore->reader, file->blob);
    return blob ? part_reader_read_blob(restore->reader, blob, NULL, error) : 0;
}

static int verify_copies(struct restore *restore, struct error *error)
{
    return files_for_each(restore, verify_copy, error);
}

int files_find_owner_rank(const struct restore *restore, const Store__File *file, uint32_t *owner,
                          struct error *error)
{
    const Store__Manifest *manifest = restore->manifest;
    int result = store_read_part(restore->directory, manifest,
                                 holders_registrar(manifest, file->key), error);
    *owner = result < 0 ? NO_OWNER_RANK : holders_find_owner(manifest, file->key);
    return result;
}

int files_replace_path(char **field, const char *path, struct error *error)
{
    char *copy = strdup(path);
    if (!copy) {
        return NO_MEMORY(error, "for a path");
    }
    if (*field != protobuf_c_empty_string) {
        free(*field);
    }
    *field = copy;
    return 0;
}

int files_open(const struct restore *restore, uint32_t number, int flags)
{
    int unlinked_fd = restore->unlinked_fds[number - 1];
    flags &= ~(O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_TMPFILE);
    if (unlinked_fd < 0) {
        /* One that is missing by now was empty, or the user wants it left so. */
        const Store__File *file = restore->image->files[number - 1];
        int fd = open(file->path, flags);
        bool makes = fd < 0 && errno == ENOENT &&
                     file->policy >= STORE__RESTORE_POLICY__RESTORE_READ &&
                     (flags & O_ACCMODE) != O_RDONLY;
        return makes ? open(file->path, flags | O_CREAT, file->mode) : fd;
    }
    struct path path = path_format("/proc/self/fd/%d", unlinked_fd);
    return open(path.text, flags);
}

const struct resource_module file_list_module = {
    .is_sound = are_sound,
    .check = verify_copies,
};
