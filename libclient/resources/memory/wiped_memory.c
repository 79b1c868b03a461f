#include "libclient/resources/memory/wiped_memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "libclient/platform/machine.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/memory/pages.h"

static int add_if_wiped(const struct mapping *mapping, void *pointer)
{
    struct scan *scan = pointer;
    if (!mapping->is_wiped_on_fork || (scan->is_restarted && mapping->is_marked)) {
        return 0;
    }
    return pages_add_range(scan->arena, &scan->image.wiped, &scan->image.n_wiped, mapping->start,
                           mapping->end)
               ? 0
               : SCAN_OUT_OF_MEMORY(scan);
}

/* The detailed listing is slow, so only a process that has had such memory pays for it. */
static int find_wiped(struct scan *scan)
{
    return mapping_may_be_wiped && !scan->is_forecast
               ? procfs_each_mapping(MAPPINGS_DETAILED, add_if_wiped, scan, scan->error)
               : 0;
}

static void advise_all(const Store__Image *image, int advice)
{
    for (size_t i = 0; i < image->n_wiped; i++) {
        const Store__Range *range = image->wiped[i];
        machine_syscall(SYS_madvise, (long)range->start, (long)(range->end - range->start), advice,
                        0);
    }
}

void wiped_memory_let_fork(const struct scan *scan, bool lets)
{
    advise_all(&scan->image, lets ? MADV_KEEPONFORK : MADV_WIPEONFORK);
}

static int mark_again(struct restore *restore, struct error *error)
{
    (void)error;
    advise_all(restore->image, MADV_WIPEONFORK);
    return 0;
}

const struct resource_module wiped_memory_module = {
    .scan = find_wiped,
    .settle = mark_again,
};
