/* Finds whether a snapshot has all its ranks' files, with a listing in place of a call for each. */
#pragma once

#include "libclient/store/catalog.h"

enum census_kind {
    CENSUS_OF_DATA,
    CENSUS_OF_INDEXES, /* of a file that is on its node, the copy of the index will do */
};

/* Fails for the first that is missing. */
int census_check(const char *directory, const Store__Manifest *manifest, enum snapshot_state state,
                 enum census_kind kind, struct error *error);
