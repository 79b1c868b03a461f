#include "libclient/platform/watch/load_time.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

static const char *const prefixes[] = {
    "libcxi",      "libfabric", "libmpi.", "libmpi_",  "libmpich", "libopen-pal",
    "libopen_mpi", "libpals",   "libpmi",  "libpsm",   "libucm",   "libucp",
    "libucs",      "libuct",    "libucx",  "libxpmem",
};

static atomic_bool is_over;

static __attribute__((constructor)) void end_load_time(void)
{
    is_over = true;
}

bool load_time_code_is_mpis(const void *address)
{
    Dl_info found;
    if (is_over || !dladdr(address, &found)) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (text_starts_with(basename(found.dli_fname), prefixes[i])) {
            return true;
        }
    }
    return false;
}
