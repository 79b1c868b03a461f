#include "libclient/journal/recording/recorder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "libclient/journal/core/volume.h"
#include "libclient/journal/recording/publishing.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"

enum {
    MOST_LINKS_FOLLOWED = 40, /* as the kernel has it */
    MOST_DEPTH = 256,
};

int recorder_open(struct recorder *recorder, uint64_t newest)
{
    int result = journals_list(recorder->leave->snapshot_directory.text, newest,
                               &recorder->journals, &recorder->error);
    recorder->is_shared_only =
        recorder->journals.count > 0 && publishing_is_done(recorder, JOURNAL_SHARED_ONLY_MARK);
    return result;
}

static int fail_to_read(struct recorder *recorder)
{
    return error_from_errno(&recorder->error, "cannot read it");
}

static bool is_local(const struct recorder *recorder, int fd)
{
    return volume_is_local_apart_from(fd, recorder->leave->snapshot_directory.text);
}

/* One example in each journal lets a restart say that there are such files. */
static bool is_out_of_reach(struct recorder *recorder, int fd)
{
    if (!recorder->is_shared_only || !is_local(recorder, fd)) {
        return false;
    }
    publishing_add_note(recorder, LOCAL_PREFIX "example", recorder->subject.text);
    return true;
}

/* Whether a wrapper has made it since the snapshot, and the program has not changed it since. */
static bool is_staged(const struct recorder *recorder, const char *path, struct entry_name entry)
{
    return recorder->is_staging &&
           publishing_is_done(recorder, entry_name_of_path(STAGED_PREFIX, path).text) &&
           !publishing_is_done(recorder, entry.text);
}

/* For a name that is absent, and has no entry. Returns whether it needs none. */
static bool stage(struct recorder *recorder, const char *path)
{
    return recorder->is_staging && scratch_place_of(&recorder->leave->scratch, path) &&
           publishing_add_note(recorder, entry_name_of_path(STAGED_PREFIX, path).text, path);
}

static bool needs_no_entry(const struct recorder *recorder, const char *path)
{
    return leave_covers(recorder->leave, path) ||
           is_staged(recorder, path, entry_name_of_path(NAME_PREFIX, path));
}

static void begin_entry(struct recorder *recorder, enum entry_kind kind, const struct statx *status,
                        uint64_t key)
{
    struct entry *entry = &recorder->buffer.entry;
    entry_begin(&recorder->buffer, kind, recorder->subject.text);
    entry->key = key;
    entry->mode = status->stx_mode;
    entry->length = status->stx_size;
    entry->modified_s = status->stx_mtime.tv_sec;
    entry->modified_ns = status->stx_mtime.tv_nsec;
}

/* A regular file whose content is being saved. */
struct source {
    int path_fd;
    int read_fd; /* negative until it is needed */
    struct statx status;
    uint64_t key;
};

static int open_for_reading(struct recorder *recorder, struct source *source)
{
    if (source->read_fd >= 0) {
        return 0;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", source->path_fd);
    source->read_fd = open(path, O_RDONLY | O_CLOEXEC);
    volume_bypass_cache(source->read_fd);
    return source->read_fd < 0 ? fail_to_read(recorder) : 0;
}

static int save_length(struct recorder *recorder, struct source *source, const char *name)
{
    uint64_t length = source->status.stx_size;
    uint64_t tail_bytes = entry_tail_bytes(length);
    begin_entry(recorder, ENTRY_CONTENT, &source->status, source->key);
    recorder->buffer.entry.flags = is_local(recorder, source->path_fd) ? ENTRY_IS_LOCAL : 0;
    if (open_for_reading(recorder, source) < 0) {
        return -errno;
    }
    /* If it has shrunk meanwhile, the rank that did that has made the entry. */
    if (hash_file_range(source->read_fd, length - tail_bytes, tail_bytes,
                        &recorder->buffer.entry.tail_hash) < 0 &&
        errno != ENODATA) {
        return fail_to_read(recorder);
    }
    return publishing_add_entry(recorder, name);
}

static int save_block(struct recorder *recorder, struct source *source, uint64_t index)
{
    struct entry_name name = entry_name_of_block(source->key, index);
    if (publishing_is_done(recorder, name.text)) {
        return 0;
    }
    if (open_for_reading(recorder, source) < 0) {
        return -errno;
    }
    begin_entry(recorder, ENTRY_BLOCK, &source->status, source->key);
    ssize_t count = io_read_at(source->read_fd, entry_data(&recorder->buffer), JOURNAL_BLOCK_BYTES,
                               index * JOURNAL_BLOCK_BYTES);
    if (count < 0) {
        return fail_to_read(recorder);
    }
    recorder->buffer.entry.data_bytes = (uint32_t)count;
    if (recorder->progress_bytes) {
        *recorder->progress_bytes += (uint64_t)count;
    }
    return publishing_add_entry(recorder, name.text);
}

/*
 * The present length will do if the first entry cannot be read: what lies past it has been saved by
 * whoever cut it off.
 */
static uint64_t read_old_length(struct recorder *recorder, const struct source *source,
                                const char *name)
{
    struct error ignored;
    struct path file = publishing_newest_file(recorder, name);
    return entry_read(&recorder->buffer, file.text, &ignored) == 0 ? recorder->buffer.entry.length
                                                                   : source->status.stx_size;
}

static int save_range(struct recorder *recorder, struct source *source, uint64_t start,
                      uint64_t end, uint64_t *old_length)
{
    struct entry_name name = entry_name_of_content(source->key);
    int result = 0;
    if (!publishing_is_done(recorder, name.text)) {
        result = save_length(recorder, source, name.text);
    }
    *old_length = read_old_length(recorder, source, name.text);
    end = end < *old_length ? end : *old_length;
    for (uint64_t index = start / JOURNAL_BLOCK_BYTES;
         start < end && index < entry_block_count(end) && result == 0; index++) {
        result = save_block(recorder, source, index);
    }
    close_indirect(&source->read_fd);
    return result;
}

static int save_content_of(struct recorder *recorder, int fd, uint64_t start, uint64_t end,
                           uint64_t *old_length)
{
    struct source source = {.path_fd = fd, .read_fd = -1};
    if (volume_path_of(fd, &recorder->subject) < 0 || volume_status(fd, &source.status) < 0) {
        return fail_to_read(recorder);
    }
    /* With a second name, it may be a file that a journal holds. */
    const char *path = recorder->subject.text;
    bool is_left = source.status.stx_nlink == 1 && leave_covers(recorder->leave, path);
    if (source.status.stx_nlink == 0 || path[0] != '/' || is_left ||
        is_out_of_reach(recorder, fd)) {
        return 0;
    }
    source.key = volume_file_key(&source.status, path);
    if (source.status.stx_nlink == 1 &&
        is_staged(recorder, path, entry_name_of_content(source.key))) {
        return 0;
    }
    int result = save_range(recorder, &source, start, end, old_length);
    return result < 0 ? result : publishing_sync(recorder);
}

int recorder_save_content(struct recorder *recorder, int at, const char *path, uint64_t start,
                          uint64_t end, uint64_t *old_length)
{
    *old_length = 0;
    if (!path) {
        return save_content_of(recorder, at, start, end, old_length);
    }
    AUTO_CLOSE int fd = openat(at, path, O_PATH | O_CLOEXEC);
    if (fd < 0) {
        return errno == ENOENT ? 0 : fail_to_read(recorder);
    }
    return save_content_of(recorder, fd, start, end, old_length);
}

static int save_whole(struct recorder *recorder, struct source *source)
{
    uint64_t old_length = 0;
    return save_range(recorder, source, 0, TO_THE_END, &old_length);
}

/*
 * A file that only moves is found again by its key: one more link would show, and gzip for one
 * refuses such a file. Where it cannot be linked all its blocks are saved, so no later one can
 * displace any.
 */
static int keep_file(struct recorder *recorder, struct source *source, const char *name_entry,
                     enum fate fate)
{
    const char *directory = recorder->leave->snapshot_directory.text;
    if (fate == FATE_MOVES && volume_shares_mount(source->path_fd, directory)) {
        return publishing_add_note(recorder, entry_name_of_move(source->key).text, MOVE_TARGET)
                   ? 0
                   : error_from_errno(&recorder->error, "cannot write in %s", directory);
    }
    return publishing_add_link(recorder, source->path_fd, source->key, name_entry)
               ? 0
               : save_whole(recorder, source);
}

/* Keeps the file. If the name still needs an entry, leaves that in the buffer. */
static int describe_present(struct recorder *recorder, int fd, const char *name_entry,
                            enum fate fate)
{
    struct source source = {.path_fd = fd, .read_fd = -1};
    if (volume_status(fd, &source.status) < 0) {
        return fail_to_read(recorder);
    }
    source.key = volume_file_key(&source.status, recorder->subject.text);
    int result = 0;
    if (S_ISREG(source.status.stx_mode)) {
        result = keep_file(recorder, &source, name_entry, fate);
    } else if (!S_ISDIR(source.status.stx_mode) && source.status.stx_nlink > 1) {
        /* Failing that, the rollback looks for the other names of this symbolic link or FIFO. */
        publishing_add_link(recorder, fd, source.key, name_entry);
    }
    begin_entry(recorder, ENTRY_NAME, &source.status, source.key);
    recorder->buffer.entry.name_count =
        S_ISDIR(source.status.stx_mode) ? 0 : source.status.stx_nlink;
    if (result == 0 && S_ISLNK(source.status.stx_mode)) {
        ssize_t length = readlinkat(fd, "", entry_data(&recorder->buffer), PATH_MAX);
        recorder->buffer.entry.data_bytes = (uint32_t)length;
        return length < 0 ? fail_to_read(recorder) : 0;
    }
    return result;
}

/* For a path without symbolic links, unless it is known to be absent. */
static int save_resolved_name(struct recorder *recorder, const char *path, enum fate fate)
{
    recorder->subject = path_format("%s", path);
    struct entry_name name = entry_name_of_path(NAME_PREFIX, path);
    if (needs_no_entry(recorder, path)) {
        return 0;
    }
    /* Even then, a file that has moved to this name may be about to go. */
    bool is_done = publishing_is_done(recorder, name.text);
    if (is_done && fate != FATE_GOES) {
        return 0;
    }
    /* This node may remember a name as absent that another has made since. */
    io_refresh_name(path);
    AUTO_CLOSE int fd = fate == FATE_NONE ? -1 : open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int result = 0;
    if (fd >= 0) {
        result = describe_present(recorder, fd, name.text, fate);
    } else if (fate == FATE_NONE || errno == ENOENT || errno == ENOTDIR) {
        is_done = is_done || stage(recorder, path);
        entry_begin(&recorder->buffer, ENTRY_NAME, path);
    } else {
        return errno == ENAMETOOLONG ? 0 : fail_to_read(recorder);
    }
    return result < 0 || is_done ? result : publishing_add_entry(recorder, name.text);
}

/*
 * All but the last component. False if there is nothing to save: the program's own call is about to
 * fail, or the place is out of the journal's reach.
 */
static bool resolve_parent(struct recorder *recorder, int at, const char *path,
                           struct path *resolved)
{
    struct path copy = path_format("%s", path);
    for (size_t end = strlen(copy.text); end > 1 && copy.text[end - 1] == '/'; end--) {
        copy.text[end - 1] = '\0';
    }
    const char *last = basename(copy.text);
    struct path parent = path_format("%.*s.", (int)(last - copy.text), copy.text);
    AUTO_CLOSE int fd = openat(at, parent.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || !*last || strcmp(last, ".") == 0 || strcmp(last, "..") == 0 ||
        volume_path_of(fd, &parent) < 0) {
        return false;
    }
    *resolved = path_format("%s/%s", strcmp(parent.text, "/") == 0 ? "" : parent.text, last);
    recorder->subject = *resolved;
    return leave_covers(recorder->leave, resolved->text) || !is_out_of_reach(recorder, fd);
}

static bool follow_links(struct recorder *recorder, struct path *path)
{
    for (int i = 0; i < MOST_LINKS_FOLLOWED; i++) {
        struct path target = {0};
        if (readlink(path->text, target.text, sizeof target.text - 1) < 0) {
            return true;
        }
        if (target.text[0] != '/') {
            target = path_format("%s/%s", path_parent(path->text).text, target.text);
        }
        if (!resolve_parent(recorder, AT_FDCWD, target.text, path)) {
            return false;
        }
    }
    return false;
}

int recorder_save_name(struct recorder *recorder, int at, const char *path, enum fate fate,
                       bool follows)
{
    struct path resolved;
    if (!resolve_parent(recorder, at, path, &resolved) ||
        (follows && !follow_links(recorder, &resolved))) {
        return 0;
    }
    int result = save_resolved_name(recorder, resolved.text, fate);
    struct entry_name name = entry_name_of_path(NAME_PREFIX, resolved.text);
    return result < 0 ? result : publishing_sync_entry(recorder, name.text);
}

/* Each path gets a component longer for each level, and is put back afterwards. */
struct move {
    struct path from;
    struct path to;
    enum fate to_fate;
    int to_depth; /* down to which the new path has real directories, and no symbolic links */
};

static int save_moved_tree(struct recorder *recorder, struct move *move, int depth);

static bool descend(struct path *path, size_t length, const char *name)
{
    size_t room = sizeof path->text - length;
    return (size_t)snprintf(path->text + length, room, "/%s", name) < room;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the tree, and that has a limit. */
static int save_moved_child(struct recorder *recorder, struct move *move, const char *name,
                            int depth)
{
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) {
        return 0;
    }
    size_t from_length = strlen(move->from.text);
    size_t to_length = strlen(move->to.text);
    bool fits = depth < MOST_DEPTH && descend(&move->from, from_length, name) &&
                descend(&move->to, to_length, name);
    int result = fits ? save_moved_tree(recorder, move, depth + 1)
                      : FAIL(&recorder->error, ENAMETOOLONG, "the folders in it go too deep");
    move->from.text[from_length] = '\0';
    move->to.text[to_length] = '\0';
    return result;
}

/* A rename of a directory changes every path below it, on both sides. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int save_moved_tree(struct recorder *recorder, struct move *move, int depth)
{
    int result = save_resolved_name(recorder, move->to.text,
                                    depth <= move->to_depth ? move->to_fate : FATE_NONE);
    if (result == 0) {
        /* A name that is left alone has no entry, by which the file could be found. */
        bool is_lost = needs_no_entry(recorder, move->to.text);
        result = save_resolved_name(recorder, move->from.text, is_lost ? FATE_GOES : FATE_MOVES);
    }
    struct stat status;
    if (result < 0 || lstat(move->from.text, &status) < 0 || !S_ISDIR(status.st_mode)) {
        return result;
    }
    AUTO_CLOSE int fd = open(move->from.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        return fail_to_read(recorder);
    }
    int outer_to_depth = move->to_depth;
    if (depth == move->to_depth && lstat(move->to.text, &status) == 0 && S_ISDIR(status.st_mode)) {
        move->to_depth++;
    }
    _Alignas(struct dirent64) char batch[2048];
    ssize_t size = 0;
    while (result == 0 && (size = getdents64(fd, batch, sizeof batch)) > 0) {
        for (char *at = batch; at < batch + size && result == 0;
             at += ((struct dirent64 *)at)->d_reclen) {
            result = save_moved_child(recorder, move, ((struct dirent64 *)at)->d_name, depth);
        }
    }
    move->to_depth = outer_to_depth;
    return size < 0 ? fail_to_read(recorder) : result;
}

int recorder_save_move(struct recorder *recorder, int from_at, const char *from, int to_at,
                       const char *to, enum fate to_fate)
{
    struct move move = {.to_fate = to_fate};
    if (!resolve_parent(recorder, from_at, from, &move.from) ||
        !resolve_parent(recorder, to_at, to, &move.to)) {
        return 0;
    }
    int result = save_moved_tree(recorder, &move, 0);
    if (result < 0) {
        /* All that lies below is in doubt. */
        recorder->subject = move.to;
        recorder_note_gap(recorder);
        recorder->subject = move.from;
        return result;
    }
    return publishing_sync(recorder);
}

void recorder_note_gap(struct recorder *recorder)
{
    recorder->gap = *recorder->subject.text ? recorder->subject : path_format("a file");
    recorder->gap_cause = recorder->error;
    for (size_t i = 0; i < recorder->journals.count; i++) {
        publishing_add_gap(recorder, i);
    }
    publishing_sync(recorder);
    recorder->error = recorder->gap_cause;
}
