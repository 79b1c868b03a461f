#include "libclient/tier/folders.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"

#define TOKEN_DIGITS 16

static struct folder_name name_run(const char *directory)
{
    struct folder_name name;
    snprintf(name.text, sizeof name.text, LOCAL_FOLDER_PREFIX "%u-%016" PRIx64 "-",
             (unsigned)geteuid(), hash_bytes(directory, strlen(directory)));
    return name;
}

struct folder_name folders_name(const char *directory, uint64_t launch_token, uint64_t snapshot)
{
    struct folder_name name = name_run(directory);
    size_t length = strlen(name.text);
    snprintf(name.text + length, sizeof name.text - length, "%06" PRIu64 "-%0*" PRIx64, snapshot,
             TOKEN_DIGITS, launch_token);
    return name;
}

uint64_t folders_parse_name(const char *directory, const char *name)
{
    struct folder_name run = name_run(directory);
    return text_starts_with(name, run.text) ? strtoull(name + strlen(run.text), NULL, 10) : 0;
}

bool folders_are_of_one_launch(const char *name, const char *other_name)
{
    const char *token = strrchr(name, '-');
    const char *other_token = strrchr(other_name, '-');
    return token && other_token && strcmp(token, other_token) == 0;
}

/* The root may be open to all, as /tmp is, so another user could have taken the name. */
static bool is_own_folder(const char *folder)
{
    struct stat status;
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool folders_make(const char *folder)
{
    struct error ignored;
    io_make_directories(folder, 0700, &ignored);
    return is_own_folder(folder);
}

bool folders_find(const Store__Manifest *manifest, struct path *folder)
{
    const Store__LocalTier *local = manifest->local;
    if (!local || !text_starts_with(local->folder, LOCAL_FOLDER_PREFIX) ||
        strchr(local->folder, '/')) {
        return false;
    }
    const char *root = setting_text(SETTING_LOCAL_DIR);
    *folder = path_format("%s/%s", root ? root : local->root, local->folder);
    if (root && !is_own_folder(folder->text)) {
        *folder = path_format("%s/%s", local->root, local->folder);
    }
    return is_own_folder(folder->text);
}

struct path folders_part_path(const char *folder, uint32_t rank)
{
    return path_format("%s/" PART_PREFIX "%06" PRIu32, folder, rank);
}

struct path folders_parity_path(const char *folder, uint32_t node)
{
    return path_format("%s/" PARITY_PREFIX "%06" PRIu32, folder, node);
}

void folders_each(const char *root, const char *directory,
                  void (*visit)(const char *folder, uint64_t snapshot, void *context),
                  void *context)
{
    DIR *entries = opendir(root);
    if (!entries) {
        return;
    }
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        uint64_t snapshot = folders_parse_name(directory, entry->d_name);
        struct path folder = path_format("%s/%s", root, entry->d_name);
        if (snapshot > 0 && is_own_folder(folder.text)) {
            visit(folder.text, snapshot, context);
        }
    }
    closedir(entries);
}

static void remove_folder(const char *folder, uint64_t snapshot, void *unused)
{
    (void)snapshot;
    (void)unused;
    io_remove_folder(folder);
}

void folders_remove_all(const char *root, const char *directory)
{
    folders_each(root, directory, remove_folder, NULL);
}
