/*
 * Finds what the job holds or has made in the scratch places, which the next launch may lack, and
 * has the image take it whole. scratch_files.c brings it back.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "libclient/hooks/places/briefing.h"
#include "libclient/hooks/places/marks.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/file_list.h"
#include "libclient/tier/folders.h"

/* A larger input was most likely staged by the batch script, which will do so again. */
#define MOST_BORROWED_BYTES (UINT64_C(16) << 20)

enum {
    MOST_NAMES = 20000,
    MOST_DEPTH = 32,
    LISTING_BYTES = 4096,
};

struct search {
    struct scan *scan;
    size_t held_count; /* the files that the image had before */
    const struct scratch_place *place;
    struct path path; /* where the search stands */
    char *listings[MOST_DEPTH];
};

static void warn_of_omission(const char *path, const char *reason)
{
    static bool has_warned;
    if (!has_warned) {
        has_warned = true;
        tell_user("warning: snapshots lack %s, because %s. A restart needs it to be there still",
                  path, reason);
    }
}

/* Past the limit it is left to the journal, and a restart that does not find it says so. */
static void take_whole(struct scan *scan, struct held_file *held)
{
    Store__File *file = &held->file;
    if (!file_is_copied(file->policy)) {
        if (scan->whole_bytes + file->length > scan->file_limit_bytes) {
            warn_of_omission(file->path, "the job's temporary files are past --file-limit");
            return;
        }
        scan->whole_bytes += file->length;
    }
    file->policy = STORE__RESTORE_POLICY__RESTORE_WHOLE;
    file->is_scratch = true;
}

static struct held_file *find_held(const struct search *search)
{
    for (size_t i = 0; i < search->held_count; i++) {
        struct held_file *held = files_held(search->scan, i);
        if (held->file.policy != STORE__RESTORE_POLICY__RESTORE_MAPPED &&
            strcmp(held->file.path, search->path.text) == 0) {
            return held;
        }
    }
    return NULL;
}

static int take_link(struct scan *scan, Store__File *file)
{
    char *target = arena_alloc(scan->arena, file->length + 1, 1);
    if (!target) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    file->target = target;
    return readlink(file->path, target, file->length) < 0
               ? error_from_errno(scan->error, "cannot read %s", file->path)
               : 0;
}

static int take(struct search *search, const struct stat *status)
{
    struct scan *scan = search->scan;
    struct held_file *held = find_held(search);
    if (held) {
        held->file.is_borrowed = false;
    } else {
        held = files_create(scan, &(struct file_use){.path = search->path.text, .fd = -1}, status);
        if (!held) {
            return SCAN_OUT_OF_MEMORY(scan);
        }
        held->file.policy = STORE__RESTORE_POLICY__RESTORE_READ;
    }
    if (S_ISREG(status->st_mode)) {
        take_whole(scan, held);
        return 0;
    }
    held->file.policy = STORE__RESTORE_POLICY__RESTORE_NAME;
    held->file.is_scratch = true;
    return S_ISLNK(status->st_mode) ? take_link(scan, &held->file) : 0;
}

static int search_directory(struct search *search, size_t depth, bool is_own);

/* Other processes may be at work here, so what cannot be found is passed over. */
static int search_entry(struct search *search, size_t depth, bool is_in_own)
{
    const struct leave *leave = search->scan->leave;
    const char *path = search->path.text;
    const char *relative = path_below(search->place->resolved, path);
    bool is_own = is_in_own || marks_have(search->place, relative, MARK_OWN);
    struct stat status;
    if ((!is_own && !marks_have(search->place, relative, MARK_PASSAGE)) ||
        scratch_place_of(&leave->scratch, path) != search->place ||
        text_starts_with(basename(path), LOCAL_FOLDER_PREFIX) ||
        leave_covers_by_choice(leave, path) || lstat(path, &status) < 0) {
        return 0;
    }
    if (depth == MOST_DEPTH || search->scan->image.n_files - search->held_count >= MOST_NAMES) {
        warn_of_omission(path, "the job's temporary files are too many, or nested too deeply");
        return 0;
    }
    mode_t mode = status.st_mode;
    bool can_be_taken =
        S_ISDIR(mode) || S_ISLNK(mode) || (S_ISREG(mode) && access(path, R_OK) == 0);
    int result = is_own && can_be_taken ? take(search, &status) : 0;
    return result == 0 && S_ISDIR(mode) ? search_directory(search, depth, is_own) : result;
}

static int search_directory(struct search *search, size_t depth, bool is_own)
{
    char **listing = &search->listings[depth];
    *listing = *listing ? *listing : arena_alloc(search->scan->arena, LISTING_BYTES, 1);
    if (!*listing) {
        return SCAN_OUT_OF_MEMORY(search->scan);
    }
    AUTO_CLOSE int fd = open(search->path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char *end = strchr(search->path.text, '\0');
    size_t room = sizeof search->path.text - (size_t)(end - search->path.text);
    int result = 0;
    ssize_t size = 0;
    while (result == 0 && (size = getdents64(fd, *listing, LISTING_BYTES)) > 0) {
        for (ssize_t offset = 0; offset < size && result == 0;) {
            const struct dirent64 *entry = (const struct dirent64 *)(*listing + offset);
            offset += entry->d_reclen;
            if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
                snprintf(end, room, "/%s", entry->d_name);
                result = search_entry(search, depth + 1, is_own);
            }
        }
    }
    *end = '\0';
    return result;
}

static void take_held(struct scan *scan, struct held_file *held)
{
    Store__File *file = &held->file;
    if (!scratch_place_of(&scan->leave->scratch, file->path) ||
        leave_covers_by_choice(scan->leave, file->path)) {
        return;
    }
    struct stat status;
    bool is_read_only = file->policy == STORE__RESTORE_POLICY__RESTORE_READ && !file->is_journaled;
    if (file->policy == STORE__RESTORE_POLICY__RESTORE_NAME) {
        file->is_scratch = stat(file->path, &status) == 0 && S_ISDIR(status.st_mode);
    } else if (is_read_only && file->length <= MOST_BORROWED_BYTES) {
        file->is_borrowed = true;
        take_whole(scan, held);
    } else if (!is_read_only && file->policy != STORE__RESTORE_POLICY__RESTORE_MAPPED &&
               file->policy != STORE__RESTORE_POLICY__RESTORE_UNLINKED) {
        take_whole(scan, held);
    }
}

static int scan_places(struct scan *scan)
{
    const struct scratch_places *places = &scan->leave->scratch;
    if (scan->is_forecast || places->count == 0) {
        return 0;
    }
    struct search search = {.scan = scan, .held_count = scan->image.n_files};
    for (size_t i = 0; i < search.held_count; i++) {
        take_held(scan, files_held(scan, i));
    }
    briefing_collect_marks();
    if (marks_have_overflowed()) {
        warn_of_omission("a temporary file", "the job has made too many to keep track of");
    }
    int result = 0;
    for (size_t i = 0; i < places->count && result == 0; i++) {
        search.place = &places->items[i];
        search.path = path_format("%s", search.place->resolved);
        result = marks_exist_in(search.place) ? search_directory(&search, 0, false) : 0;
    }
    return result;
}

const struct resource_module scratch_search_module = {
    .scan = scan_places,
};
