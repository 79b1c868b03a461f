/* The files that an image refers to, and how each is kept: docs/restart.md has the rules. */
#pragma once

#include <sys/stat.h>

#include "libclient/resources/core/restore.h"
#include "libclient/resources/core/scan.h"
#include "libclient/store/holders.h"

struct file_use {
    const char *path;
    int fd; /* that the program has it open by, or -1 */
    Store__RestorePolicy policy;
    /* Write-only, and not at its end: copied if the limit allows, and otherwise only cut back. */
    bool is_patched;
};

struct held_file {
    Store__File file; /* first, so that the image's list leads back here */
    dev_t device;
    ino_t inode;
    int fd;
    bool is_patched;
};

/* Gives the file's number in the image. A file that is used twice is kept the more careful way. */
int files_add(struct scan *scan, const struct file_use *use, const struct stat *status,
              uint32_t *number);

/* An entry of its own, whose policy the caller sets. NULL if there is no memory. */
struct held_file *files_create(struct scan *scan, const struct file_use *use,
                               const struct stat *status);

/* Zero if the scan has not met the file. */
uint32_t files_find(const struct scan *scan, const struct stat *status);
/* The same for one that no longer has a name. */
uint32_t files_find_unlinked(const struct scan *scan, uint64_t inode, const char *path);

/* Notes that a mapping shows this range of the file. */
void files_add_mapped_range(Store__File *file, uint64_t offset, uint64_t size);

/* By its place in the image. */
struct held_file *files_held(const struct scan *scan, size_t index);
bool file_is_copied(Store__RestorePolicy policy);

/* The rest is for the restorer. */

typedef int file_visitor(const struct restore *restore, const Store__File *file,
                         struct error *error);
int files_for_each(const struct restore *restore, file_visitor *visit, struct error *error);

/* The rank that rolls the file back, or NO_OWNER_RANK. */
int files_find_owner_rank(const struct restore *restore, const Store__File *file, uint32_t *owner,
                          struct error *error);

/* For a path in an image that has been read. */
int files_replace_path(char **field, const char *path, struct error *error);

/* Like open(), once all ranks have rolled back. */
int files_open(const struct restore *restore, uint32_t number, int flags);
