/* Our libraries, as LD_PRELOAD names them. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#include "config.h"

#define JOURNAL_LIBRARY CKPTD_PRIVATE_DIR "/libckptclient-journal.so"
/* Of that one's file name too. */
#define LAYER_PREFIX "libckptclient"

/* Whether the path is that of an MPI's C library. Cray's are named like libmpi_gnu_123.so.12. */
static inline bool preloads_name_mpi(const char *path)
{
    const char *pattern = "libmpi?(ch|_abi|_@(gnu|cray|intel|nvidia|aocc|amd)?(_+([0-9]))).so*";
    return fnmatch(pattern, basename(path), FNM_EXTMATCH) == 0;
}
