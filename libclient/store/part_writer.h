/*
 * Writes one rank's file: chunks, back to back, and then their index. It takes all its memory from
 * an arena, and so is safe in a process whose other threads are frozen or gone.
 */
#pragma once

#include "common/error.h"
#include "libclient/platform/arena.h"
#include "libclient/store/chunk.h"
#include "libclient/store/reuse.h"
#include "libclient/store/spool.h"
#include "proto/snapshot.pb-c.h"

struct part_writer {
    struct arena *arena;
    struct spool spool;
    Store__Index index;
    struct reuse *reuse; /* if set, chunks that it has are not written again */
    struct ZSTD_CCtx_s *compressor;
    uint8_t *compressed;
};

int part_writer_open(struct part_writer *writer, struct arena *arena, struct spool_place place,
                     struct error *error);

/* CHUNK_BYTES, for the caller to fill before part_writer_add_chunk(), which moves it. */
static inline uint8_t *part_writer_buffer(const struct part_writer *writer)
{
    return writer->spool.tail;
}

/* Later chunks are compressed, where that makes them smaller. */
int part_writer_compress(struct part_writer *writer, struct error *error);

/* Starts the blob that later chunks belong to, and gives its number. */
int part_writer_add_blob(struct part_writer *writer, uint64_t size, uint32_t *number,
                         struct error *error);

/*
 * Stores the buffer as the chunk at `position`. `pages` says which of its pages count, or is NULL
 * for all. Pages of zeros are left out unless `keep_zeros`. The buffer is garbage afterwards.
 */
int part_writer_add_chunk(struct part_writer *writer, uint64_t position,
                          const struct page_set *pages, bool keep_zeros, struct error *error);

/*
 * A short cut for a whole chunk that has not changed, which spares copying it to the buffer. If it
 * returns false, nothing has been done.
 */
bool part_writer_reuse_chunk(struct part_writer *writer, uint64_t position,
                             const uint8_t bytes[CHUNK_BYTES]);

/*
 * Another, for whole chunks in memory that nothing changes meanwhile. It stores as many of the
 * `size` bytes as need neither compressing nor compacting, and gives their count.
 */
int part_writer_add_steady(struct part_writer *writer, uint64_t position, const uint8_t *bytes,
                           size_t size, size_t *stored, struct error *error);

/* Call between chunks to let the disk set the pace, so that written bytes mean progress. */
int part_writer_pace(struct part_writer *writer, struct error *error);

/* Writes the index, syncs and closes the file, and fills in the fields of `part` that locate it. */
int part_writer_finish(struct part_writer *writer, Store__Part *part, struct error *error);

/* For a writer that shares its process's descriptors. Harmless after part_writer_finish(). */
void part_writer_close(struct part_writer *writer);
