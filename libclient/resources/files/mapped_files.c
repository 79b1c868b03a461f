/*
 * Files that are mapped and not written, such as the program and its libraries. The directory has a
 * copy of each, which a restart maps if the file has changed or gone.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "libclient/journal/rollback/journal.h"
#include "libclient/platform/build_id.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/contents.h"
#include "libclient/resources/files/file_list.h"
#include "libclient/store/catalog.h"
#include "libclient/store/copies.h"

static int identify(struct scan *scan, struct held_file *file, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        return error_from_errno(scan->error, "cannot read %s", file->file.path);
    }
    if (status.st_ino != file->inode) {
        return FAIL(scan->error, ESTALE, "%s was replaced during the save", file->file.path);
    }
    struct build_id id = build_id_read(fd);
    if (id.size == 0) {
        return contents_hash(&file->file, fd, scan->error);
    }
    uint8_t *bytes = arena_alloc(scan->arena, id.size, 1);
    if (!bytes) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    file->file.build_id = (ProtobufCBinaryData){id.size, memcpy(bytes, id.bytes, id.size)};
    return 0;
}

static int save_file(struct scan *scan, const struct copier *copier, struct held_file *held)
{
    Store__File *file = &held->file;
    const char *name = copies_name_in(copier->directory, file->path);
    file->is_copy = name != NULL;
    AUTO_CLOSE int fd = file->is_copy ? -1 : open(file->path, O_RDONLY | O_CLOEXEC);
    int result = file->is_copy ? 0 : identify(scan, held, fd);
    /* Large data is the user's own, and may be as large as all of memory. */
    bool is_data = !file->is_copy && file->build_id.len == 0;
    if (result < 0 || (is_data && file->length > scan->file_limit_bytes)) {
        return result;
    }
    file->copy = arena_copy_text(scan->arena, name ? name : copies_name(file).text);
    return file->copy ? copies_keep(copier, file, fd, scan->error) : SCAN_OUT_OF_MEMORY(scan);
}

static int save_all(const struct save *save)
{
    struct scan *scan = save->scan;
    struct copier copier = {scan->leave->snapshot_directory.text, save->snapshot,
                            part_writer_buffer(save->writer), save->progress_bytes};
    int result = 0;
    for (size_t i = 0; i < scan->image.n_files && result == 0; i++) {
        if (scan->image.files[i]->policy == STORE__RESTORE_POLICY__RESTORE_MAPPED) {
            result = save_file(scan, &copier, files_held(scan, i));
        }
    }
    return result;
}

/* Gives 1 if the file is as it was, 0 if it has changed or gone, or an error. */
static int compare(const Store__File *file, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = store_open(file->path);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES)) {
        return 0;
    }
    if (fd < 0 || fstat(fd, &status) < 0) {
        return error_from_errno(error, "cannot read %s", file->path);
    }
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != file->length) {
        return 0;
    }
    const ProtobufCBinaryData *old = &file->build_id;
    if (old->len == 0) {
        /* The job may have written it between the capture and the hash. The journal knows better.
         */
        return file->is_journaled ? 1 : contents_compare(file, fd, error);
    }
    struct build_id id = build_id_read(fd);
    return id.size == old->len && memcmp(id.bytes, old->data, id.size) == 0;
}

static int use_copy(struct restore *restore, Store__File *file, struct error *error)
{
    int result = *file->copy ? copies_verify(restore->directory, file->copy, error) : -ENOENT;
    if (result < 0 && (!*file->copy || error->class == ERROR_DAMAGED)) {
        struct error cause = *error;
        /* An older snapshot would need the same copy. */
        return REFUSE(error, ESTALE,
                      "%s has changed or gone since the program loaded it, and %s; put it back as "
                      "it was, or say where it is with --map",
                      file->path, *file->copy ? cause.text : "the snapshot has no copy");
    }
    if (result < 0) {
        return result;
    }
    if (restore->copy_count++ == 0) {
        restore->copy_example =
            path_format("%s", file->is_copy ? strchr(file->copy, '-') + 1 : file->path);
    }
    file->is_copy = true;
    return files_replace_path(&file->path, copies_path(restore->directory, file->copy).text, error);
}

static bool was_changed_by_job(const struct restore *restore, const Store__File *file)
{
    return restore->manifest->has_journal && !restore->is_undone && !file->is_copy &&
           !leave_covers(restore->leave, file->path) &&
           journal_names_path(restore->directory, restore->manifest->id, file->path);
}

static int choose_source(struct restore *restore, Store__File *file, struct error *error)
{
    int is_same = file->is_copy ? 0 : compare(file, error);
    if (is_same != 0) {
        return is_same < 0 ? is_same : 0;
    }
    if (was_changed_by_job(restore, file)) {
        file->is_journaled = true; /* so it is looked at again, and only then mapped */
        return 0;
    }
    return use_copy(restore, file, error);
}

static int choose_sources(struct restore *restore, struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < restore->image->n_files && result == 0; i++) {
        Store__File *file = restore->image->files[i];
        if (file->policy == STORE__RESTORE_POLICY__RESTORE_MAPPED &&
            file->is_journaled == restore->is_undone) {
            result = choose_source(restore, file, error);
        }
    }
    return result;
}

static bool are_sound(const struct part_reader *reader, const Store__Image *image)
{
    (void)reader;
    for (size_t i = 0; i < image->n_files; i++) {
        const Store__File *file = image->files[i];
        if (strchr(file->copy, '/') || (file->is_copy && !strchr(file->copy, '-'))) {
            return false;
        }
    }
    return true;
}

const struct resource_module mapped_files_module = {
    .save = save_all,
    .is_sound = are_sound,
    .check = choose_sources,
    .roll_back = choose_sources,
};
