/*
 * How a group of nodes protects its files with a Reed-Solomon code.
 *
 * Of `size` members, each cuts its blob into `size - redundancy` segments of one length, padded
 * with zeros. There are `size` stripes. In stripe S, the `redundancy` members from S on hold the
 * parity, and each of the others gives a segment. So every member has one shard of every stripe.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/settings/settings.h"

#define MOST_MEMBERS (4 * MOST_REDUNDANCY)

struct group {
    uint32_t size;
    uint32_t redundancy;
    uint32_t first_node;
    uint32_t stride; /* between its nodes' numbers. Neighbours tend to fail together */
};

struct group group_of(uint32_t node, uint32_t nodes, uint32_t redundancy);
uint32_t group_place(const struct group *group, uint32_t node);
uint32_t group_node(const struct group *group, uint32_t member);

/* The rest needs a group that is larger than its redundancy. */
uint32_t group_segments(const struct group *group);
uint64_t group_segment_bytes(const struct group *group, uint64_t largest_blob_bytes);

/* A stripe's shards are numbered with the segments first, and the parity after them. */
uint32_t stripe_member(const struct group *group, uint32_t stripe, uint32_t shard);
uint32_t stripe_with(const struct group *group, uint32_t member, uint32_t shard);

/* Computes one shard from as many others as there are segments. */
struct coder {
    uint32_t source_count;
    unsigned char tables[32 * MOST_MEMBERS];
};

void coder_init(struct coder *coder, const struct group *group, const uint32_t *source_shards,
                uint32_t wanted_shard);
void coder_run(struct coder *coder, uint8_t **sources, uint8_t *result, size_t size);
