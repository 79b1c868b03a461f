#include "libclient/mpi/core/f08_check.h"

#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "libclient/platform/imports.h"

static bool is_named(const struct link_map *library, const char *prefix)
{
    return text_starts_with(basename(library->l_name), prefix);
}

static bool has_unfit_module(void)
{
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        if (is_named(library, "libmpi_usempif08") && imports_have(library, "PMPI_Comm_f2c")) {
            return true;
        }
    }
    return false;
}

/* mpifort links the module's library into every program, whichever binding that uses. */
static const struct link_map *find_caller(void)
{
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        if (!is_named(library, "libmpi_") &&
            (imports_have(library, "mpi_*_f08*_") || imports_have(library, "pmpi_*_f08*_"))) {
            return library;
        }
    }
    return NULL;
}

void f08_check_module(void)
{
    const struct link_map *caller = has_unfit_module() ? find_caller() : NULL;
    if (caller) {
        tell_user("%s calls the mpi_f08 module of Open MPI 6 or later, which cannot run under "
                  "ckptd; build it with `use mpi`, or with another MPI",
                  *caller->l_name ? caller->l_name : program_invocation_name);
        exit(EXIT_FAILURE);
    }
}
