#include "libclient/journal/recording/publishing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "libclient/platform/io.h"
#include "libclient/store/hash.h"

static const char *directory_of(const struct recorder *recorder)
{
    return recorder->leave->snapshot_directory.text;
}

static struct path file_in(const struct recorder *recorder, size_t index, const char *name)
{
    return journal_file(directory_of(recorder), recorder->journals.ids[index], name);
}

/* Rank 0 removes a journal whenever its snapshot has gone. */
static bool has_been_pruned(const struct recorder *recorder, size_t index)
{
    int cause = errno;
    struct path folder = journal_folder(directory_of(recorder), recorder->journals.ids[index]);
    io_refresh_path(folder.text);
    bool is_gone = access(folder.text, F_OK) < 0 && (errno == ENOENT || errno == ESTALE);
    errno = cause;
    return is_gone;
}

/* After a call that was to make a name in the journal. */
static bool went_wrong(const struct recorder *recorder, size_t index, int result)
{
    return result < 0 && errno != EEXIST && !has_been_pruned(recorder, index);
}

struct path publishing_newest_file(const struct recorder *recorder, const char *name)
{
    return file_in(recorder, recorder->journals.count - 1, name);
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

bool publishing_is_done(const struct recorder *recorder, const char *name)
{
    return exists(publishing_newest_file(recorder, name).text);
}

/* Drafts go where they are removed with a journal if we are killed, and into the same folder as the
 * entry, since some file systems link only within one. */
static int write_draft(struct recorder *recorder, size_t index, struct path *draft)
{
    uint64_t token = 0;
    char name[32];
    if (getentropy(&token, sizeof token) < 0) {
        return error_from_errno(&recorder->error, "cannot make a random name");
    }
    snprintf(name, sizeof name, "draft-%016" PRIx64, token);
    *draft = file_in(recorder, index, name);
    return entry_write(&recorder->buffer, draft->text, &recorder->error);
}

static int add_to_one(struct recorder *recorder, size_t index, const char *name, struct path *draft)
{
    struct path file = file_in(recorder, index, name);
    if (exists(file.text)) {
        return 0;
    }
    if (draft->text[0] && (link(draft->text, file.text) == 0 || errno == EEXIST)) {
        return 0;
    }
    unlink(draft->text);
    int result = write_draft(recorder, index, draft);
    if (result == 0 && link(draft->text, file.text) < 0 && errno != EEXIST) {
        result = error_from_errno(&recorder->error, "cannot create %s", file.text);
    }
    if (result < 0) {
        unlink(draft->text);
        draft->text[0] = '\0';
    }
    return result < 0 && !has_been_pruned(recorder, index) ? result : 0;
}

void publishing_add_gap(const struct recorder *recorder, size_t index)
{
    const char *path = recorder->subject.text;
    struct path note = file_in(recorder, index, entry_name_of_path(GAP_PREFIX, path).text);
    if (path[0] != '/' || went_wrong(recorder, index, symlink(path, note.text))) {
        unlink(file_in(recorder, index, JOURNAL_WHOLE_MARK).text);
    }
}

/*
 * A snapshot that fills the disk leaves no room for its own journal, and that must not cost the one
 * before, which mostly has the entry already.
 */
int publishing_add_entry(struct recorder *recorder, const char *name)
{
    recorder->has_added = true;
    recorder->buffer.entry.generation = recorder->journals.ids[recorder->journals.count - 1];
    const struct scratch_place *place =
        scratch_place_of(&recorder->leave->scratch, recorder->buffer.rest);
    recorder->buffer.entry.scratch_bytes = place ? (uint16_t)strlen(place->resolved) : 0;
    struct path draft = {0};
    size_t failures = 0;
    int failure = 0;
    for (size_t i = 0; i < recorder->journals.count; i++) {
        int result = add_to_one(recorder, i, name, &draft);
        if (result < 0) {
            /* At once, since other ranks take an entry in a later journal for one in this. */
            publishing_add_gap(recorder, i);
            recorder->gap = recorder->subject;
            recorder->gap_cause = recorder->error;
            failure = result;
            failures++;
        }
    }
    unlink(draft.text);
    return failures == recorder->journals.count ? failure : 0;
}

bool publishing_add_link(struct recorder *recorder, int fd, uint64_t key, const char *name_entry)
{
    /* By its descriptor, since another rank may be giving its name to another file. */
    char source[64];
    snprintf(source, sizeof source, "/proc/thread-self/fd/%d", fd);
    for (size_t i = 0; i < recorder->journals.count; i++) {
        struct path file = file_in(recorder, i, entry_name_of_link(key).text);
        struct path move = file_in(recorder, i, entry_name_of_move(key).text);
        io_refresh_name(move.text);
        if (!exists(move.text) && exists(file_in(recorder, i, name_entry).text)) {
            continue;
        }
        recorder->has_added = true;
        if (went_wrong(recorder, i,
                       linkat(AT_FDCWD, source, AT_FDCWD, file.text, AT_SYMLINK_FOLLOW))) {
            return false;
        }
    }
    return true;
}

bool publishing_add_note(struct recorder *recorder, const char *name, const char *target)
{
    bool is_everywhere = true;
    recorder->has_added = true;
    for (size_t i = 0; i < recorder->journals.count; i++) {
        int result = symlink(target, file_in(recorder, i, name).text);
        is_everywhere &= !went_wrong(recorder, i, result);
    }
    return is_everywhere;
}

int publishing_sync(struct recorder *recorder)
{
    for (size_t i = 0; i < recorder->journals.count; i++) {
        struct path folder = journal_folder(directory_of(recorder), recorder->journals.ids[i]);
        int result = io_sync_directory(folder.text, &recorder->error);
        if (result < 0 && !has_been_pruned(recorder, i)) {
            return result;
        }
    }
    return 0;
}

int publishing_sync_entry(struct recorder *recorder, const char *name)
{
    struct path file = publishing_newest_file(recorder, name);
    uint64_t entry = hash_bytes(file.text, strlen(file.text));
    if (!recorder->has_added && recorder->was_synced(entry)) {
        return 0;
    }
    /* Whoever has made it may not have synced it yet. */
    bool is_there = exists(file.text);
    int result = publishing_sync(recorder);
    if (result == 0 && is_there) {
        recorder->note_synced(entry);
    }
    return result;
}
