/*
 * Private memory that reaches the writer as a copy, and not by the fork: what a fork would leave
 * behind, as it does buffers that are registered for RDMA, and what the program would soon pay for
 * with page faults. The writer moves the copies to their originals' addresses, and so finds the
 * address space as a plain fork would have left it.
 */
#pragma once

#include "libclient/checkpoint/core/staging.h"
#include "libclient/resources/core/scan.h"

struct copied_range {
    uintptr_t start;
    size_t size;
    size_t offset; /* in the staging memory */
    int protection;
    bool has_huge_pages;
    bool is_unforkable; /* by the wish of the program or the MPI */
};

/* It lies in the scan's arena. Zeroed, it copies nothing. */
struct precopy {
    struct copied_range *ranges;
    size_t count;
    /* Unforkable too, but a fork does these no harm, so it is allowed for a moment. */
    struct copied_range *let_through;
    size_t let_through_count;
    struct staging staging;
    uint64_t omitted_bytes; /* unforkable, and not part of an image */
};

/*
 * With the threads frozen, before the fork. With `spares_faults` it takes all large stretches of
 * resident memory too. False, with nothing done, if the writer would still lack something.
 */
bool precopy_make(struct precopy *precopy, const struct scan *scan, bool spares_faults);
/* In the rank, after the fork. */
void precopy_finish(const struct precopy *precopy);
/* In the writer, first of all. */
void precopy_adopt(const struct precopy *precopy);
