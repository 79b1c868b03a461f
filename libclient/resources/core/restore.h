/* What the restorer knows of the image that it is bringing back. */
#pragma once

#include "libclient/journal/core/leave.h"
#include "libclient/journal/core/moves.h"
#include "libclient/store/part_reader.h"

struct restore {
    const char *directory;
    const Store__Manifest *manifest; /* with this rank's part, and with `nodes` its mates' too */
    const struct part_reader *reader;
    const Store__Image *image;
    uint32_t rank;
    uint64_t *nodes; /* by rank, equal for those on one node. NULL if no rank shares anything */
    const struct leave *leave;
    const struct moves *moves;     /* that the journal's paths are to follow */
    const struct moves *all_moves; /* with those of the scratch places */
    bool is_trial;                 /* it is only being checked, and nothing is loaded */
    size_t copy_count;             /* of mapped files whose stored copies take their place */
    struct path copy_example;
    bool is_undone;    /* the journal has been played back */
    int *unlinked_fds; /* by the files' places in the image, once those have been made again */
};
