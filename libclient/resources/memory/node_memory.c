/*
 * An object with a name is a scratch file, and comes back as those do. One without is made anew by
 * all its ranks together, under a name that they drop once each has it open.
 */
#include "libclient/resources/memory/node_memory.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/map.h"
#include "common/memory.h"
#include "libclient/hooks/shared_names.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/contents.h"
#include "libclient/resources/memory/shares.h"
#include "libclient/store/hash.h"

/* By the files' places in the image, from the opening to the filling. */
static int *opened_fds;

/* The name that a mapping shows may be one that it has lost, while it has another. */
static bool find_name(const struct mapping *mapping, struct path *path, struct stat *status)
{
    AUTO_CLOSE int fd = open(SHARED_MEMORY_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char listing[4096];
    for (ssize_t size = 0; (size = getdents64(fd, listing, sizeof listing)) > 0;) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(listing + offset);
            offset += entry->d_reclen;
            if (entry->d_ino == mapping->inode) {
                *path = path_format(SHARED_MEMORY_FOLDER "%s", entry->d_name);
                return lstat(path->text, status) == 0;
            }
        }
    }
    return false;
}

int node_memory_describe_nameless(struct scan *scan, const struct mapping *mapping,
                                  Store__Mapping *described)
{
    described->file = files_find_unlinked(scan, mapping->inode, mapping->path);
    if (described->file || scan->is_forecast) {
        return 0;
    }
    struct file_use use = {.path = mapping->path, .fd = -1};
    struct held_file *held = files_create(scan, &use, &(struct stat){.st_ino = mapping->inode});
    if (!held) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    held->file.policy = STORE__RESTORE_POLICY__RESTORE_UNLINKED;
    described->file = (uint32_t)scan->image.n_files;
    return 0;
}

int node_memory_describe(struct scan *scan, const struct mapping *mapping,
                         Store__Mapping *described)
{
    if (scan->is_forecast) {
        return 0;
    }
    struct path path;
    struct stat status;
    if (!find_name(mapping, &path, &status)) {
        return node_memory_describe_nameless(scan, mapping, described);
    }
    struct file_use use = {
        .path = path.text, .fd = -1, .policy = STORE__RESTORE_POLICY__RESTORE_WHOLE};
    return files_add(scan, &use, &status, &described->file);
}

bool node_memory_is_only_mapped(const struct scan *scan, uint32_t file)
{
    const struct held_file *held = files_held(scan, file - 1);
    return held->file.policy == STORE__RESTORE_POLICY__RESTORE_UNLINKED && held->fd < 0;
}

static bool is_nameless(const Store__File *file)
{
    return file->share != 0 && file->policy == STORE__RESTORE_POLICY__RESTORE_UNLINKED;
}

static bool has_other_holder(const struct restore *restore, uint64_t key)
{
    const Store__Part *part = restore->manifest->parts[restore->rank];
    for (size_t i = 0; i < part->n_shares; i++) {
        if (part->shares[i]->key == key && part->shares[i]->has_other_holder) {
            return true;
        }
    }
    return false;
}

/* What a killed restart has left under this name holds nothing but the same snapshot's bytes. */
static struct path name_for_now(const struct restore *restore, const Store__File *file)
{
    uint64_t run = hash_bytes(restore->directory, strlen(restore->directory));
    uint64_t hash = hash_u64(run ^ restore->manifest->created_unix_ns) ^ file->share;
    return path_format(REMADE_PREFIX "%016" PRIx64, hash);
}

/* Without a descriptor's word for its length, it reaches as far as any rank has mapped it. */
static int lengthen(const Store__Image *image, uint32_t number, int fd)
{
    for (size_t i = 0; i < image->n_mappings; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        off_t end = (off_t)(mapping->file_offset + mapping->end - mapping->start);
        if (mapping->file == number && fallocate(fd, 0, end - 1, 1) < 0) {
            return -1;
        }
    }
    return 0;
}

static int open_one(const struct restore *restore, uint32_t number, struct error *error)
{
    const Store__File *file = restore->image->files[number - 1];
    struct path path = name_for_now(restore, file);
    int fd = has_other_holder(restore, file->share)
                 ? open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
                 : memfd_create("restored", MFD_CLOEXEC);
    opened_fds[number - 1] = fd;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return error_from_errno(error, "cannot make %s again", file->path);
    }
    if (status.st_uid != geteuid()) {
        return FAIL(error, EPERM, "cannot make %s again: %s is another user's", file->path,
                    path.text);
    }
    return file->blob || lengthen(restore->image, number, fd) == 0
               ? 0
               : error_from_errno(error, "cannot make %s again", file->path);
}

static int open_all(struct restore *restore, struct error *error)
{
    const Store__Image *image = restore->image;
    opened_fds = try_alloc(image->n_files, sizeof *opened_fds);
    int result = opened_fds ? 0 : NO_MEMORY(error, "for the program's shared memory");
    for (uint32_t i = 0; i < image->n_files && result == 0; i++) {
        /* An open file that is one rank's alone goes back to its file system. */
        Store__File *file = image->files[i];
        if (is_nameless(file) && file->blob && !has_other_holder(restore, file->share)) {
            file->share = 0;
        }
        result = is_nameless(file) ? open_one(restore, i + 1, error) : 0;
    }
    return result;
}

static int fill_all(struct restore *restore, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < restore->image->n_files; i++) {
        const Store__File *file = restore->image->files[i];
        if (!is_nameless(file)) {
            continue;
        }
        unlink(name_for_now(restore, file).text);
        restore->unlinked_fds[i] = opened_fds[i];
        if (result == 0 && file->blob) {
            result = contents_fill_blank(restore, file, opened_fds[i], error);
        }
    }
    free(opened_fds);
    opened_fds = NULL;
    return result;
}

const struct resource_module node_memory_module = {
    .undo = open_all,
    .roll_back = fill_all,
};
