#include "libclient/mover/stripes.h"

#include <isa-l/erasure_code.h>
#include <string.h>

#define USUAL_GROUP_SIZE 8U
#define SEGMENT_ALIGNMENT 4096U

struct group group_of(uint32_t node, uint32_t nodes, uint32_t redundancy)
{
    uint32_t largest = 4 * redundancy > USUAL_GROUP_SIZE ? 4 * redundancy : USUAL_GROUP_SIZE;
    uint32_t groups = (nodes + largest - 1) / largest;
    uint32_t first = node % groups;
    return (struct group){
        .size = (nodes - first + groups - 1) / groups,
        .redundancy = redundancy,
        .first_node = first,
        .stride = groups,
    };
}

uint32_t group_place(const struct group *group, uint32_t node)
{
    return node / group->stride;
}

uint32_t group_node(const struct group *group, uint32_t member)
{
    return group->first_node + member * group->stride;
}

uint32_t group_segments(const struct group *group)
{
    return group->size - group->redundancy;
}

uint64_t group_segment_bytes(const struct group *group, uint64_t largest_blob_bytes)
{
    uint64_t unit = (uint64_t)group_segments(group) * SEGMENT_ALIGNMENT;
    return (largest_blob_bytes + unit - 1) / unit * SEGMENT_ALIGNMENT;
}

uint32_t stripe_member(const struct group *group, uint32_t stripe, uint32_t shard)
{
    return (stripe + group->redundancy + shard) % group->size;
}

uint32_t stripe_with(const struct group *group, uint32_t member, uint32_t shard)
{
    return (member + 2 * group->size - group->redundancy - shard) % group->size;
}

/* Any square part of a Cauchy matrix under the identity has an inverse. */
void coder_init(struct coder *coder, const struct group *group, const uint32_t *source_shards,
                uint32_t wanted_shard)
{
    size_t width = group_segments(group);
    unsigned char shards[MOST_MEMBERS * MOST_MEMBERS];
    gf_gen_cauchy1_matrix(shards, (int)group->size, (int)width);

    unsigned char sources[MOST_MEMBERS * MOST_MEMBERS];
    unsigned char inverse[MOST_MEMBERS * MOST_MEMBERS];
    for (size_t i = 0; i < width; i++) {
        memcpy(sources + i * width, shards + source_shards[i] * width, width);
    }
    gf_invert_matrix(sources, inverse, (int)width);

    unsigned char weights[MOST_MEMBERS] = {0};
    for (size_t source = 0; source < width; source++) {
        for (size_t segment = 0; segment < width; segment++) {
            weights[source] ^=
                gf_mul(shards[wanted_shard * width + segment], inverse[segment * width + source]);
        }
    }
    coder->source_count = (uint32_t)width;
    ec_init_tables((int)width, 1, weights, coder->tables);
}

void coder_run(struct coder *coder, uint8_t **sources, uint8_t *result, size_t size)
{
    ec_encode_data((int)size, (int)coder->source_count, 1, coder->tables, sources, &result);
}
