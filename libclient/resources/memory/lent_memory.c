#include "libclient/resources/memory/lent_memory.h"

#include <sys/mman.h>

#include "libclient/platform/machine.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/memory/holes.h"
#include "libclient/resources/memory/pages.h"

static struct list lent = LIST_INIT(lent);

void lent_memory_add(struct lent_memory *memory)
{
    list_append(&lent, &memory->link);
}

bool lent_memory_has(uintptr_t address)
{
    LIST_FOR_EACH (link, &lent) {
        const struct lent_memory *memory = CONTAINER_OF(link, struct lent_memory, link);
        if (address - (uintptr_t)memory->start < memory->size) {
            return true;
        }
    }
    return false;
}

void lent_memory_remove(struct lent_memory *memory)
{
    list_remove(&memory->link);
}

/* Its own part counts as shared, and so is written with the other shared mappings. */
static bool add_part(struct scan *scan, uintptr_t start, uintptr_t end, bool is_own)
{
    struct mapping part = {
        .start = start,
        .end = end,
        .protection = is_own ? PROT_READ | PROT_WRITE : PROT_NONE,
        .shared = is_own,
    };
    return start == end || pages_add_mapping(scan, &part);
}

static bool add_node_mate(struct scan *scan, int rank)
{
    Store__Image *image = &scan->image;
    for (size_t i = 0; i < image->n_node_mates; i++) {
        if (image->node_mates[i] == (uint32_t)rank) {
            return true;
        }
    }
    return rank < 0 ||
           ARENA_APPEND(scan->arena, image->node_mates, image->n_node_mates, (uint32_t)rank);
}

static bool describe(struct scan *scan, const struct lent_memory *memory)
{
    uintptr_t start = (uintptr_t)memory->start;
    uintptr_t own_start = start;
    uintptr_t own_end = start;
    if (memory->own_size > 0) {
        uintptr_t own = start + memory->own_offset;
        uintptr_t page = machine_page_bytes();
        own_start = own / page * page;
        own_end = (own + memory->own_size + page - 1) / page * page;
    }
    return add_part(scan, start, own_start, false) && add_part(scan, own_start, own_end, true) &&
           add_part(scan, own_end, start + memory->size, false) &&
           add_node_mate(scan, memory->node_mate);
}

static bool is_lent(uintptr_t address)
{
    LIST_FOR_EACH (link, &lent) {
        const struct lent_memory *memory = CONTAINER_OF(link, struct lent_memory, link);
        if (address - (uintptr_t)memory->start < memory->size) {
            return true;
        }
    }
    return false;
}

/* So that a page which nobody has touched is not read, which would give it memory. */
static int note_device(const struct mapping *mapping, void *pointer)
{
    const Store__Image *image = &((struct scan *)pointer)->image;
    for (size_t i = 0; i < image->n_mappings && mapping->shared; i++) {
        Store__Mapping *part = image->mappings[i];
        if (part->start >= mapping->start && part->end <= mapping->end && is_lent(part->start)) {
            part->is_tmpfs = holes_can_be_found(mapping->device);
        }
    }
    return 0;
}

static int scan_lent(struct scan *scan)
{
    /* The program is running then, and may be changing the list. */
    if (scan->is_forecast || list_is_empty(&lent)) {
        return 0;
    }
    LIST_FOR_EACH (link, &lent) {
        if (!describe(scan, CONTAINER_OF(link, struct lent_memory, link))) {
            return SCAN_OUT_OF_MEMORY(scan);
        }
    }
    return procfs_each_mapping(MAPPINGS_BRIEF, note_device, scan, scan->error);
}

const struct resource_module lent_memory_module = {
    .scan = scan_lent,
};
