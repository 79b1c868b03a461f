/* Sums the nodes' bookmarks into the number of messages that each rank must have received. */
#pragma once

#include "daemon/core/coordinator/roster.h"

struct quotas {
    uint64_t *by_rank;
    uint32_t ranks;
    uint32_t bookmarks; /* added so far */
};

void quotas_init(struct quotas *quotas, uint32_t ranks);
/* Accepts a zeroed struct. */
void quotas_clear(struct quotas *quotas);

/* Fails on a blob that is not a Bookmark of this round, such as a stale read from PMIx. */
int quotas_add(struct quotas *quotas, uint64_t round, ProtobufCBinaryData blob,
               struct error *error);

/* The caller frees the `counts` of the result. Its `ranks` are the member's. */
Wire__PeerCounts quotas_of_member(const struct quotas *quotas, const struct member *member);
