/* Carries aborts and warnings to the ranks. One waits briefly for ranks that are still joining. */
#pragma once

#include "daemon/core/coordinator/callers.h"

struct notices {
    struct roster *roster;
    struct outbox *outbox;
    struct list waiting; /* oldest first */
    size_t count;
    bool has_aborted;
};

void notices_init(struct notices *notices, struct roster *roster, struct outbox *outbox);
/* Takes no action. */
void notices_clear(struct notices *notices);

/* Takes an Abort or a Warn. */
void notices_add(struct notices *notices, struct caller caller, const Wire__Message *message);
/* Before the member is freed. What it asked for is still delivered. */
void notices_lose_member(struct notices *notices, const struct member *member);

/* After each event. */
void notices_advance(struct notices *notices, bool ranks_may_come);
uint64_t notices_next_deadline(const struct notices *notices);
