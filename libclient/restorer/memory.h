/* Maps an image's memory, over the addresses that have been reserved for it. */
#pragma once

#include "libclient/restorer/candidates.h"
#include "libclient/restorer/files.h"

/* All but the shared mappings of files, verifying as it goes. Changes nothing outside the process.
 */
enum verdict memory_load(const struct part_reader *reader, struct error *error);

/* Those, once the files have been rolled back. */
int memory_map_shared_files(const struct files *files, struct error *error);
