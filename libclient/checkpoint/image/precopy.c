#include "libclient/checkpoint/image/precopy.h"

#include <string.h>
#include <sys/mman.h>

#include "libclient/checkpoint/image/pinned.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/procfs.h"
#include "libclient/resources/memory/lent_memory.h"
#include "libclient/resources/memory/shared_memory.h"

/* Each range splits a mapping for a while, and their number is limited. */
#define MAX_RANGES 4096
#define MAX_RANGES_TO_SPARE_FAULTS 1024
#define SHORTEST_WORTH_COPYING (2 * CHUNK_BYTES)
/* From here on it pays to place a copy so that its huge pages can be moved whole. */
#define SHORTEST_WORTH_ALIGNING (16 * STAGING_PAGE_BYTES)
/* Of a mapping that is mostly holes, it would take long to find the rest. */
#define SPARSEST 16
#define CANNOT_COPY 1

struct plan {
    struct precopy *precopy;
    const struct scan *scan;
    bool spares_faults;
    size_t size;
};

static long advise(uintptr_t start, size_t size, long advice)
{
    return machine_syscall(SYS_madvise, (long)start, (long)size, advice, 0);
}

static void add_range(struct plan *plan, const struct mapping *mapping, uintptr_t start,
                      uintptr_t end)
{
    if (end - start >= SHORTEST_WORTH_ALIGNING) {
        plan->size += (start - plan->size) % STAGING_PAGE_BYTES;
    }
    plan->precopy->ranges[plan->precopy->count++] = (struct copied_range){
        .start = start,
        .size = end - start,
        .offset = plan->size,
        .protection = mapping->protection,
        .has_huge_pages = mapping->huge_pages,
        .is_unforkable = mapping->is_unforkable,
    };
    plan->size += end - start;
}

static bool is_plain_memory(const struct mapping *mapping)
{
    return mapping->inode == 0 && (mapping->protection & PROT_READ) && !mapping->grows_down &&
           !mapping->is_wiped_on_fork && !mapping->may_fault && !mapping_is_the_kernels(mapping);
}

static int plan_unforkable(struct plan *plan, const struct mapping *mapping)
{
    bool is_saved = !mapping->is_marked || lent_memory_has(mapping->start) ||
                    (!plan->scan->is_restarted && !shared_memory_includes(mapping));
    if (!is_saved) {
        plan->precopy->omitted_bytes += mapping->end - mapping->start;
        return 0;
    }
    struct precopy *precopy = plan->precopy;
    if (!mapping->shared && is_plain_memory(mapping) && precopy->count < MAX_RANGES) {
        add_range(plan, mapping, mapping->start, mapping->end);
        return 0;
    }
    if ((!mapping->shared && !pinned_pages_are_copied()) ||
        precopy->let_through_count == MAX_RANGES) {
        return CANNOT_COPY;
    }
    precopy->let_through[precopy->let_through_count++] =
        (struct copied_range){.start = mapping->start, .size = mapping->end - mapping->start};
    return 0;
}

/* The writer needs its thread's own data from its first instruction on. */
static bool is_worth_copying(uintptr_t chunk)
{
    uintptr_t thread = machine_thread_pointer();
    if (chunk < thread + CHUNK_BYTES && chunk + 2 * CHUNK_BYTES > thread) {
        return false;
    }
    unsigned char states[CHUNK_PAGES];
    unsigned char all = mincore((void *)chunk, CHUNK_BYTES, states) == 0;
    for (size_t i = 0; i < CHUNK_BYTES / machine_page_bytes() && all; i++) {
        all &= states[i];
    }
    return all;
}

/* In the mapping's own chunks, so that they are those of a snapshot that was taken another way. */
static void plan_resident(struct plan *plan, const struct mapping *mapping)
{
    uintptr_t start = mapping->start;
    while (start < mapping->end && plan->precopy->count < MAX_RANGES_TO_SPARE_FAULTS) {
        uintptr_t end = start;
        while (end + CHUNK_BYTES <= mapping->end && is_worth_copying(end)) {
            end += CHUNK_BYTES;
        }
        if (end - start >= SHORTEST_WORTH_COPYING) {
            add_range(plan, mapping, start, end);
        }
        start = end + CHUNK_BYTES;
    }
}

static int plan_mapping(const struct mapping *mapping, void *pointer)
{
    struct plan *plan = pointer;
    if (mapping->is_unforkable) {
        return plan_unforkable(plan, mapping);
    }
    if (plan->spares_faults && !mapping->shared && !mapping->is_marked &&
        is_plain_memory(mapping) && (mapping->protection & PROT_WRITE) &&
        mapping->anonymous_bytes >= (mapping->end - mapping->start) / SPARSEST) {
        plan_resident(plan, mapping);
    }
    return 0;
}

bool precopy_make(struct precopy *precopy, const struct scan *scan, bool spares_faults)
{
    *precopy = (struct precopy){
        .ranges = arena_alloc(scan->arena, MAX_RANGES, sizeof *precopy->ranges),
        .let_through = arena_alloc(scan->arena, MAX_RANGES, sizeof *precopy->let_through),
    };
    struct plan plan = {precopy, scan, spares_faults, 0};
    struct error ignored;
    bool is_planned = precopy->ranges && precopy->let_through &&
                      procfs_each_mapping(MAPPINGS_DETAILED, plan_mapping, &plan, &ignored) == 0;
    /* What is unforkable is copied whole, and may be far more than has been touched. */
    bool is_modest = plan.size <= 2 * staging_program_bytes() + SHORTEST_WORTH_ALIGNING * 8;
    precopy->staging = staging_take(is_planned && is_modest ? plan.size : 0);
    if (!is_planned || (plan.size > 0 ? !precopy->staging.bytes : !staging_has_room())) {
        *precopy = (struct precopy){0};
        return false;
    }
    for (size_t i = 0; i < precopy->count; i++) {
        const struct copied_range *range = &precopy->ranges[i];
        memcpy(precopy->staging.bytes + range->offset, (const void *)range->start, range->size);
        /* If this fails, the copy takes the place of what has been forked. */
        advise(range->start, range->size, MADV_DONTFORK);
    }
    for (size_t i = 0; i < precopy->let_through_count; i++) {
        advise(precopy->let_through[i].start, precopy->let_through[i].size, MADV_DOFORK);
    }
    return true;
}

void precopy_finish(const struct precopy *precopy)
{
    for (size_t i = 0; i < precopy->let_through_count; i++) {
        advise(precopy->let_through[i].start, precopy->let_through[i].size, MADV_DONTFORK);
    }
    for (size_t i = 0; i < precopy->count; i++) {
        if (!precopy->ranges[i].is_unforkable) {
            advise(precopy->ranges[i].start, precopy->ranges[i].size, MADV_DOFORK);
        }
    }
}

/* Even libc's data may be missing until this returns. A failure shows in the count of pages. */
void precopy_adopt(const struct precopy *precopy)
{
    const struct staging *staging = &precopy->staging;
    for (size_t i = 0; i < precopy->count; i++) {
        const struct copied_range *range = &precopy->ranges[i];
        long size = (long)range->size;
        const long move[] = {(long)(staging->bytes + range->offset),
                             size,
                             size,
                             MREMAP_MAYMOVE | MREMAP_FIXED,
                             (long)range->start,
                             0};
        if (machine_syscall_of_six(SYS_mremap, move) != (long)range->start ||
            advise(range->start, range->size, MADV_NORMAL) < 0 ||
            machine_syscall(SYS_mprotect, (long)range->start, size, range->protection, 0) < 0) {
            return;
        }
        if (!range->has_huge_pages) {
            advise(range->start, range->size, MADV_NOHUGEPAGE);
        }
    }
    if (staging->bytes) {
        machine_syscall(SYS_munmap, (long)staging->bytes, (long)staging->size, 0, 0);
    }
}
