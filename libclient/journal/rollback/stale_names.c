#include "libclient/journal/rollback/stale_names.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "common/map.h"
#include "common/memory.h"
#include "libclient/journal/core/journals.h"
#include "libclient/journal/core/volume.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"

#define FUSE_MAGIC 0x65735546 /* which older headers lack */

/* Paths, each ended by a NUL. */
#define ANNOUNCEMENT "touched"

typedef void path_visitor(const char *path, void *context);

/* NFS forgets a directory's names together, and FUSE only one by one. */
static bool forgets_by_name(const char *directory)
{
    struct statfs system;
    return statfs(directory, &system) == 0 && system.f_type == FUSE_MAGIC;
}

/* Visits enough of the journal's paths for all to be forgotten. */
static bool visit_enough(const struct journal *journal, path_visitor *visit, void *context)
{
    const struct records *lists[] = {&journal->names, &journal->contents};
    bool is_by_name = forgets_by_name(journal->directory);
    struct map seen = {0};
    bool has_memory = true;
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list]->count && has_memory; i++) {
            char *path = lists[list]->items[i].path;
            struct path subject = is_by_name ? path_format("%s", path) : path_parent(path);
            uint64_t key = hash_bytes(subject.text, strlen(subject.text));
            if (!map_get(&seen, key)) {
                has_memory = map_put(&seen, key, path);
                visit(path, context);
            }
        }
    }
    map_clear(&seen);
    return has_memory;
}

static void refresh(const char *path, void *unused)
{
    (void)unused;
    io_refresh_path(path);
}

bool stale_names_forget(const struct journal *journal)
{
    return visit_enough(journal, refresh, NULL);
}

/* A node that asked about a name that is absent would remember that, when a rank has made it. */
static void add_to_list(const char *path, void *list)
{
    struct stat status;
    io_refresh_path(path);
    struct path listed = lstat(path, &status) == 0 ? path_format("%s", path)
                                                   : path_format("%s/.", path_parent(path).text);
    fwrite(listed.text, 1, strlen(listed.text) + 1, list);
}

static int write_list(const struct journal *journal, const char *path, struct error *error)
{
    AUTO_CLOSE int made = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    FILE *list = made < 0 ? NULL : fopen(path, "we");
    bool is_written = list && visit_enough(journal, add_to_list, list);
    if (list && fclose(list) != 0) {
        is_written = false;
    }
    return is_written ? 0 : error_from_errno(error, "cannot write %s", path);
}

int stale_names_announce(const char *directory, uint64_t snapshot, const struct moves *moves,
                         struct error *error)
{
    AUTO_CLOSE int fd = open(directory, O_PATH | O_CLOEXEC);
    if (volume_is_local(fd)) {
        return 0;
    }
    static struct journal_list journals;
    int result = journals_list(directory, snapshot, &journals, error);
    if (result < 0 || journals.count == 0) {
        return result;
    }
    uint64_t oldest = snapshot;
    for (size_t i = 0; i < journals.count; i++) {
        oldest = journals.ids[i] < oldest ? journals.ids[i] : oldest;
    }
    struct journal journal = {0};
    result = journal_read(&journal, directory, oldest, moves, error);
    if (result == 0) {
        result = write_list(&journal, journal_file(directory, snapshot, ANNOUNCEMENT).text, error);
    }
    journal_clear(&journal);
    return result;
}

void stale_names_follow(const char *directory, uint64_t snapshot)
{
    struct path file = journal_file(directory, snapshot, ANNOUNCEMENT);
    io_refresh_name(file.text);
    FILE *list = fopen(file.text, "re");
    if (!list) {
        return;
    }
    AUTO_FREE char *path = NULL;
    size_t size = 0;
    while (getdelim(&path, &size, '\0', list) > 0) {
        io_refresh_name(path);
    }
    fclose(list);
}
