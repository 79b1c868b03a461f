/* Gathers what every rank is doing: for `status --ranks`, and to explain a timeout. */
#pragma once

#include "daemon/core/coordinator/roster.h"

struct survey {
    struct roster *roster;
    uint64_t serial;
    uint64_t deadline_ns;
    size_t views_due;
    Wire__RankView **views; /* by rank; NULL where the node has not answered */
};

/* Asks every node. `serial` must be new to the job. `extras` may be NULL. */
struct survey *survey_start(struct roster *roster, uint64_t serial, bool channels,
                            Wire__Extras *extras);
/* Accepts NULL. */
void survey_destroy(struct survey *survey);

/* Ignores a view that answers another survey. */
void survey_take_view(struct survey *survey, struct member *member, const Wire__NodeView *view);
void survey_lose_member(struct survey *survey, struct member *member);
bool survey_is_done(const struct survey *survey);

/* What the rank said, or else what the roster knows of it, built in `stand_in`. */
Wire__RankStatus *survey_status(const struct survey *survey, uint32_t rank,
                                Wire__RankStatus *stand_in);
