/* Files that are not saved, and must be as they were: by themselves, or thanks to the journal. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/contents.h"
#include "libclient/resources/files/journaled_files.h"

static int hash_ends(const struct save *save)
{
    const Store__Image *image = &save->scan->image;
    int result = 0;
    for (size_t i = 0; i < image->n_files && result == 0; i++) {
        if (image->files[i]->policy == STORE__RESTORE_POLICY__RESTORE_READ) {
            result = contents_save(save, files_held(save->scan, i));
        }
    }
    return result;
}

static int sync_written(const struct save *save)
{
    const Store__Image *image = &save->scan->image;
    int result = 0;
    for (size_t i = 0; i < image->n_files && result == 0; i++) {
        if (image->files[i]->is_journaled) {
            result = contents_sync(image->files[i], save->scan->error);
        }
    }
    return result;
}

static int check_unmapped(const Store__File *file, struct error *error)
{
    if (file->policy == STORE__RESTORE_POLICY__RESTORE_NAME) {
        return access(file->path, F_OK) == 0 ? 0 : contents_fail_to_find(file, error);
    }
    return file->is_journaled && file->length == 0 ? 0 : contents_check_tail(file, error);
}

static int check_file(const struct restore *restore, const Store__File *file, struct error *error)
{
    if (file->policy > STORE__RESTORE_POLICY__RESTORE_READ ||
        file->policy == STORE__RESTORE_POLICY__RESTORE_MAPPED || file->is_scratch) {
        return 0;
    }
    uint32_t owner = 0;
    int result = files_find_owner_rank(restore, file, &owner, error);
    if (result < 0 || owner != NO_OWNER_RANK) {
        return result;
    }
    result = check_unmapped(file, error);
    if (result < 0 && restore->is_undone) {
        io_refresh_path(file->path);
        result = check_unmapped(file, error);
    }
    return journaled_files_judge(restore, file->path, result, error);
}

static int check(struct restore *restore, struct error *error)
{
    return files_for_each(restore, check_file, error);
}

const struct resource_module read_files_module = {
    .save_paused = hash_ends,
    .save = sync_written,
    .check = check,
    .roll_back = check,
};
