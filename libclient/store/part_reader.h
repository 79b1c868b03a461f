/* Reads one rank's file. What a call has copied out is good only if that call succeeds. */
#pragma once

#include "common/error.h"
#include "libclient/store/chunk.h"
#include "proto/snapshot.pb-c.h"

struct part_reader {
    char *path;
    int fds[1 + MAX_BASES]; /* its own file, and then its bases */
    size_t fd_count;
    Store__Index *index; /* each of its chunks lies within its blob and within its file */
    uint8_t *stored;
    uint8_t *decoded;
};

/* The file is damaged if it is not what `part` describes. Close the reader in either case. */
int part_reader_open(struct part_reader *reader, const char *path, const Store__Part *part,
                     struct error *error);
/* The same for a copy of the index alone. No chunk can be read then. */
int part_reader_open_index(struct part_reader *reader, const char *path, const Store__Part *part,
                           struct error *error);
/* Accepts a zeroed reader. */
void part_reader_close(struct part_reader *reader);

/* NULL for a number that the index does not have. */
const Store__Blob *part_reader_blob(const struct part_reader *reader, uint32_t number);

/*
 * Copies the chunk's pages to their places in `window`, which stands for the blob from the chunk's
 * position on. The rest of the window is left alone. With no window, it only checks them.
 */
int part_reader_read_chunk(const struct part_reader *reader, const Store__Blob *blob,
                           const Store__Chunk *chunk, uint8_t *window, struct error *error);

/* The same for all of a blob's chunks. */
int part_reader_read_blob(const struct part_reader *reader, const Store__Blob *blob,
                          uint8_t *destination, struct error *error);

/* Checks every chunk. */
int part_reader_verify(const struct part_reader *reader, struct error *error);

/* Where the last page that the blob holds ends, or zero. */
uint64_t blob_stored_end(const Store__Blob *blob);

/* True as well for the number zero, which stands for no blob. */
bool part_reader_blob_has_size(const struct part_reader *reader, uint32_t number, uint64_t size);
