/* Where the ranks' files of a committed snapshot are to be had: see docs/local-tier.md. */
#pragma once

#include "common/path.h"
#include "libclient/store/part_reader.h"

/* Whether the snapshot directory has the file: it was written there, or has been flushed. */
bool parts_has_shared(const char *directory, const Store__Manifest *manifest, uint32_t rank);
/* Whether it has them all. */
bool parts_are_flushed(const char *directory, const Store__Manifest *manifest);

/* Whether this node has the file, with every byte right. */
bool parts_has_local(const Store__Manifest *manifest, uint32_t rank);

/* The snapshot directory's file if there is one, or else this node's. */
int parts_open(struct part_reader *reader, const char *directory, const Store__Manifest *manifest,
               uint32_t rank, struct error *error);
/* For a reader that needs no data. That works on any node. */
int parts_open_index(struct part_reader *reader, const char *directory,
                     const Store__Manifest *manifest, uint32_t rank, struct error *error);
