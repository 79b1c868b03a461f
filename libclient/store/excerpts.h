/*
 * A Manifest message, laid out so that a rank can read its head and single parts, and check them,
 * without the rest. To any other reader it is an ordinary message. See docs/snapshot-format.md.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/snapshot.pb-c.h"

/* Where in a file the message lies. */
struct excerpt_source {
    int fd;
    uint64_t offset;
    size_t bytes;
};

size_t excerpts_packed_size(const Store__Manifest *manifest);
/* False if there is no memory. */
bool excerpts_pack(const Store__Manifest *manifest, uint8_t *message);

/*
 * These give NULL with errno set: to ENODATA if the message is damaged, or not laid out so. The
 * head has the first part, and NULL for each of the others.
 */
Store__Manifest *excerpts_read_head(struct excerpt_source source);
Store__Part *excerpts_read_part(struct excerpt_source source, const Store__Manifest *head,
                                uint32_t rank);
