/* Files that are read as one run of bytes, with zeros after it: a node's ranks', or its parity. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "libclient/store/chunk.h"

/* What is read, sent and coded at a time. */
#define BLOCK_BYTES CHUNK_BYTES

/* A zeroed one is empty. Any number of threads may read it. */
struct blob {
    struct blob_file {
        char *path;
        uint64_t bytes;
    } * files;
    size_t count;
    uint64_t bytes;
};

void blob_add(struct blob *blob, const char *path, uint64_t bytes);
int blob_read(const struct blob *blob, uint8_t *bytes, size_t size, uint64_t offset,
              struct error *error);
void blob_clear(struct blob *blob);
