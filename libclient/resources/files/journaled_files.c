/* All that the job does to files after the snapshot, which its journal undoes. See docs/files.md.
 */
#include "libclient/resources/files/journaled_files.h"

#include <fcntl.h>

#include "common/text.h"
#include "common/values/size.h"
#include "libclient/journal/core/volume.h"
#include "libclient/journal/recording/recorder.h"
#include "libclient/journal/rollback/playback.h"
#include "libclient/journal/rollback/stale_names.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/file_list.h"

/* No store to a shared mapping can be seen, so what it shows is saved now, by whoever is first. */
static int save_mapped(const struct save *save, struct recorder *recorder)
{
    const Store__Image *image = &save->scan->image;
    int result = 0;
    for (size_t i = 0; i < image->n_mappings && result == 0; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        const Store__File *file = mapping->file ? image->files[mapping->file - 1] : NULL;
        uint64_t old_length = 0;
        if (file && file->is_journaled) {
            result = recorder_save_content(recorder, AT_FDCWD, file->path, mapping->file_offset,
                                           TO_THE_END, &old_length);
        }
    }
    if (result == 0 && *recorder->gap.text) {
        recorder->subject = recorder->gap;
        recorder->error = recorder->gap_cause;
        result = -EIO;
    }
    if (result < 0) {
        *save->scan->error = recorder->error;
        error_prefix(save->scan->error, "cannot save the mapped file %s", recorder->subject.text);
    }
    return result;
}

static int begin_journal(const struct save *save)
{
    struct scan *scan = save->scan;
    int result = journals_create(scan->leave->snapshot_directory.text, save->snapshot,
                                 scan->has_several_nodes, scan->error);
    if (result < 0 || scan->image.n_mappings == 0) {
        return result;
    }
    struct recorder *recorder = arena_alloc(scan->arena, 1, sizeof *recorder);
    if (!recorder) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    recorder->leave = scan->leave;
    recorder->progress_bytes = save->progress_bytes;
    result = recorder_open(recorder, save->snapshot);
    *scan->error = recorder->error;
    return result < 0 ? result : save_mapped(save, recorder);
}

static int sync_journal(const struct save *save)
{
    struct path folder = journal_folder(save->scan->leave->snapshot_directory.text, save->snapshot);
    int result = io_sync_directory(folder.text, save->scan->error);
    return result < 0 ? result
                      : io_sync_directory(path_parent(folder.text).text, save->scan->error);
}

bool journaled_files_has_other_name(const struct scan *scan, int fd, const char *lost_path)
{
    struct statx status;
    if (volume_status(fd, &status) < 0 || status.stx_nlink == 0) {
        return false;
    }
    static struct journal_list journals;
    struct error ignored;
    const char *directory = scan->leave->snapshot_directory.text;
    journals_list(directory, UINT64_MAX, &journals, &ignored);
    struct entry_name link = entry_name_of_link(volume_file_key(&status, lost_path));
    unsigned accounted = text_starts_with(basename(lost_path), ".nfs");
    for (size_t i = 0; i < journals.count; i++) {
        struct stat kept;
        struct path path = journal_file(directory, journals.ids[i], link.text);
        io_refresh_name(path.text);
        accounted += lstat(path.text, &kept) == 0 && kept.st_ino == status.stx_ino;
    }
    return status.stx_nlink > accounted;
}

bool journaled_files_excuse(const struct restore *restore, const char *path)
{
    return leave_covers(restore->leave, path) ||
           (restore->manifest->has_journal && !restore->is_undone &&
            journal_has_path(restore->directory, restore->manifest->id, restore->moves, path));
}

int journaled_files_judge(const struct restore *restore, const char *path, int result,
                          struct error *error)
{
    if (result == 0 || journaled_files_excuse(restore, path)) {
        return 0;
    }
    /* The job did not do it, so an older snapshot would be no better. */
    if (restore->manifest->has_journal && error->class == ERROR_DAMAGED) {
        leave_advise(error, path);
    }
    return result;
}

static bool is_this_ranks_duty(const struct restore *restore)
{
    return restore->rank == 0 && restore->manifest->has_journal;
}

static int make_plan(const struct restore *restore, struct plan *plan, struct error *error)
{
    int result = plan_make(plan, restore->directory, restore->manifest->id, restore->moves,
                           restore->leave, error);
    return result < 0 ? result : plan_check(plan, error);
}

static int check(struct restore *restore, struct error *error)
{
    AUTO_PLAN struct plan plan = {0};
    return is_this_ranks_duty(restore) ? make_plan(restore, &plan, error) : 0;
}

static void tell_outcome(const struct plan *plan, const struct displaced *displaced)
{
    const char *plural = plan->count == 1 ? "" : "s";
    if (*displaced->folder.text) {
        tell_user("rolled back %zu file%s; %s that this displaced is kept in %s", plan->count,
                  plural, size_format(displaced->bytes).text, displaced->folder.text);
    } else if (plan->count > 0) {
        tell_user("rolled back %zu file%s", plan->count, plural);
    }
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->steps[i].has_lost_name) {
            tell_user("warning: %s is back as a copy. It had another name, which was not found "
                      "beside it or in the run's directory; with the snapshots on its file system "
                      "it would have stayed a hard link",
                      plan->steps[i].path);
        }
    }
    if (plan->journal.local_example) {
        tell_user("warning: files that were closed on the nodes' own disks are not rolled back, "
                  "such as %s",
                  plan->journal.local_example);
    }
}

static int undo(struct restore *restore, struct error *error)
{
    restore->is_undone = true;
    if (!is_this_ranks_duty(restore)) {
        return 0;
    }
    AUTO_PLAN struct plan plan = {0};
    struct displaced displaced = {restore->directory, restore->manifest->id, {""}, 0};
    int result = make_plan(restore, &plan, error);
    if (result == 0) {
        result = playback_run(&plan, &displaced, error);
    }
    /* A full disk is no reason not to go on. */
    struct error trouble;
    if (result == 0 && stale_names_announce(restore->directory, restore->manifest->id,
                                            restore->moves, &trouble) < 0) {
        tell_user("warning: %s; other nodes may see the old names for a minute", trouble.text);
    }
    if (result == 0) {
        tell_outcome(&plan, &displaced);
    }
    return result;
}

static int follow_rollback(struct restore *restore, struct error *error)
{
    (void)error;
    if (restore->manifest->has_journal) {
        stale_names_follow(restore->directory, restore->manifest->id);
    }
    return 0;
}

const struct resource_module journaled_files_module = {
    .save_paused = begin_journal,
    .save = sync_journal,
    .check = check,
    .undo = undo,
    .roll_back = follow_rollback,
};
