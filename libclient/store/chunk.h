/* The unit in which blobs are stored and checked: up to 256 pages, some of which may be absent. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The format's page, whatever the machine's is. A blob's last may be short. */
#define PAGE_BYTES ((size_t)4096)
#define CHUNK_PAGES ((size_t)256)
#define CHUNK_BYTES (CHUNK_PAGES * PAGE_BYTES)

/* The most files of earlier snapshots that one rank's file may draw on. */
#define MAX_BASES 16

struct page_set {
    uint8_t bits[CHUNK_PAGES / 8];
};

static inline bool page_set_has(const struct page_set *set, size_t page)
{
    return (set->bits[page / 8] >> (page % 8)) & 1;
}

static inline void page_set_add(struct page_set *set, size_t page)
{
    set->bits[page / 8] |= (uint8_t)(1U << (page % 8));
}

static inline bool page_set_is_full(const struct page_set *set)
{
    uint8_t common = UINT8_MAX;
    for (size_t i = 0; i < sizeof set->bits; i++) {
        common &= set->bits[i];
    }
    return common == UINT8_MAX;
}

/* How much of a blob the chunk at `position` spans. */
static inline size_t chunk_span(uint64_t blob_size, uint64_t position)
{
    return blob_size - position < CHUNK_BYTES ? (size_t)(blob_size - position) : CHUNK_BYTES;
}

static inline size_t chunk_page_count(size_t span)
{
    return (span + PAGE_BYTES - 1) / PAGE_BYTES;
}

static inline size_t chunk_page_bytes(size_t span, size_t page)
{
    size_t left = span - page * PAGE_BYTES;
    return left < PAGE_BYTES ? left : PAGE_BYTES;
}
