/* Checks the files that an image refers to, and rolls the program's own back to match its memory.
 */
#pragma once

#include "libclient/restorer/candidates.h"

struct files {
    const char *directory;
    const Store__Manifest *manifest;
    const struct part_reader *reader;
    const Store__Image *image;
    uint32_t rank;
    int *unlinked_fds; /* by the files' places in the image, after files_roll_back() */
};

/* Changes nothing. */
enum verdict files_check(const struct files *files, struct error *error);

/* Of the files that several ranks hold, only one rank does each. Safe to repeat after a crash. */
int files_roll_back(struct files *files, struct error *error);

/* Like open(), once all ranks have rolled back. */
int files_open(const struct files *files, uint32_t number, int flags);

void files_clear(struct files *files);
