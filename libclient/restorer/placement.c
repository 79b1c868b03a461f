#include "libclient/restorer/placement.h"

#include <inttypes.h>
#include <string.h>

#include "common/memory.h"
#include "libclient/platform/node.h"
#include "libclient/restorer/world.h"
#include "libclient/store/catalog.h"

#define ADVICE "; place the ranks as they were"

static int check_together(const struct restore *restore, const uint64_t *nodes, struct error *error)
{
    const Store__Part *own = restore->manifest->parts[restore->rank];
    for (size_t i = 0; i < own->n_shares; i++) {
        uint32_t first = own->shares[i]->first_holder;
        if (first >= restore->manifest->n_parts || nodes[first] != nodes[restore->rank]) {
            return REFUSE(error, EXDEV,
                          "ranks %" PRIu32 " and %" PRIu32
                          " share %s, and are now on different nodes" ADVICE,
                          first, restore->rank, own->shares[i]->name);
        }
    }
    return 0;
}

static bool are_namesakes(const Store__Share *one, const Store__Share *other)
{
    return one->key != other->key && one->has_name && other->has_name &&
           strcmp(one->name, other->name) == 0;
}

static int check_mate(const struct restore *restore, uint32_t mate, struct error *error)
{
    int result = store_read_part(restore->directory, restore->manifest, mate, error);
    if (result < 0) {
        return result;
    }
    const Store__Part *own = restore->manifest->parts[restore->rank];
    const Store__Part *other = restore->manifest->parts[mate];
    for (size_t i = 0; i < own->n_shares; i++) {
        for (size_t j = 0; j < other->n_shares; j++) {
            if (are_namesakes(own->shares[i], other->shares[j])) {
                return REFUSE(error, EEXIST,
                              "ranks %" PRIu32 " and %" PRIu32
                              " each have their own %s, and now share a node" ADVICE,
                              restore->rank, mate, own->shares[i]->name);
            }
        }
    }
    return 0;
}

static int check_shares(const struct restore *restore, const uint64_t *nodes, struct error *error)
{
    int result = check_together(restore, nodes, error);
    for (uint32_t mate = 0; mate < restore->manifest->n_parts && result == 0; mate++) {
        if (nodes[mate] == nodes[restore->rank]) {
            result = check_mate(restore, mate, error);
        }
    }
    return result;
}

static int check_windows(const struct restore *restore, const uint64_t *nodes, struct error *error)
{
    for (size_t i = 0; i < restore->image->n_node_mates; i++) {
        uint32_t mate = restore->image->node_mates[i];
        if (mate >= restore->manifest->n_parts || nodes[mate] != nodes[restore->rank]) {
            return REFUSE(error, EXDEV,
                          "ranks %" PRIu32 " and %" PRIu32 " have a window from "
                          "MPI_Win_allocate_shared, and are now on different nodes" ADVICE,
                          mate, restore->rank);
        }
    }
    return 0;
}

int placement_check(struct restore *restore, struct error *error)
{
    size_t share_count = restore->manifest->parts[restore->rank]->n_shares;
    if (world_maximum(share_count + restore->image->n_node_mates) == 0) {
        return 0;
    }
    uint64_t *nodes = restore->nodes = try_alloc(restore->manifest->n_parts, sizeof *nodes);
    if (world_maximum(nodes == NULL) || !nodes) {
        return NO_MEMORY(error, "to see which ranks share a node");
    }
    world_gather(node_identity(), nodes);
    int result = check_windows(restore, nodes, error);
    return result < 0 ? result : check_shares(restore, nodes, error);
}
