/* What a restart would do to the files as they are now. Making a plan changes nothing. */
#pragma once

#include "common/map.h"
#include "libclient/journal/core/leave.h"
#include "libclient/journal/rollback/journal.h"

enum step_kind {
    STEP_REMOVE,   /* it was absent */
    STEP_RECREATE, /* it is absent */
    STEP_REPLACE,  /* another has its name */
    STEP_REWRITE,  /* it has other bytes, or another mode */
    STEP_TRUNCATE, /* it has only grown */
    STEP_BLOCKED,  /* it cannot be put back */
};

struct step {
    enum step_kind kind;
    const char *path;
    const struct record *name;    /* NULL if the job did not touch the name */
    const struct record *content; /* NULL unless there are bytes to put back */
    bool has_survived;            /* the file itself is still there: in the journal, or at ... */
    const char *moved_to;         /* ... this path, unless that is NULL */
    const char *other_name;       /* to link to, where the journal could not; or NULL */
    bool has_lost_name;           /* it comes back as a copy, parted from a hard link */
    uint64_t displaced_bytes;
    char *problem; /* if it is blocked */
};

struct plan {
    struct journal journal;
    struct step *steps; /* by path */
    size_t count;
    bool has_unnamed_gaps;
    struct map places;    /* by key: a path that has an entry, and now leads to that file */
    struct map survivors; /* by key: the files that the plan leaves under their old names */
    struct map linked;    /* by key: a struct hard_links */
};

#define AUTO_PLAN __attribute__((cleanup(plan_clear)))

/* Call plan_clear() whatever the result. */
int plan_make(struct plan *plan, const char *directory, uint64_t snapshot,
              const struct moves *moves, const struct leave *leave, struct error *error);
void plan_clear(struct plan *plan);

/* Refuses, by name, if anything cannot be put back. */
int plan_check(const struct plan *plan, struct error *error);

/* Where the file of a step's name is kept, if anywhere, while the names change. */
struct path step_kept_path(const struct journal *journal, const struct step *step);

const char *step_kind_name(enum step_kind kind);
