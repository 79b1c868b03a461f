/*
 * Files that had several names, and that the journal could not link, since it is on another file
 * system. They must not come back as separate copies.
 */
#pragma once

#include "common/map.h"
#include "libclient/journal/core/leave.h"
#include "libclient/journal/rollback/journal.h"

struct hard_links {
    uint64_t name_count;     /* that the file had */
    uint64_t recorded_count; /* how many of those have an entry */
    char *holder;            /* a name that has the file now and keeps it, or NULL */
    /* Without a holder, one name gets a copy and the others are linked to that. */
    const struct record *first;
    bool is_first_in_place;
};

/* Fills the map, by key. False without memory. Call hard_links_clear() whatever the result. */
bool hard_links_find(struct map *files, const struct journal *journal, const struct leave *leave);
void hard_links_clear(struct map *files);

/* Whether the file had a name that the job has not touched, and that was not found. */
bool hard_links_has_lost_name(const struct hard_links *links);
