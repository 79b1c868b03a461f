/*
 * Some tools, such as Darshan, find the function that they wrap with dlsym(RTLD_NEXT). They are
 * loaded after the layer, so that would take them past it, with handles that the MPI does not know.
 *
 * libc tells who asks by the return address. So every other question goes on by a tail call, for
 * which this file is always optimised and never instrumented. It runs before anything is
 * initialised, from sanitizers and allocators too, and therefore calls no string function.
 */
#include <dlfcn.h>

#include "libclient/mpi/core/tool_lookup.h"
#include "libclient/platform/interpose.h"

static bool is_letter(char character, char lower_case)
{
    return character == lower_case || character == lower_case - 'a' + 'A';
}

static bool may_be_of_mpi(const char *name)
{
    name += is_letter(name[0], 'p');
    return is_letter(name[0], 'm') && is_letter(name[1], 'p') && is_letter(name[2], 'i');
}

INTERPOSE(void *, dlsym, (void *library, const char *name))
{
    if (library == RTLD_NEXT && may_be_of_mpi(name)) {
        void *function = tools_find_next(name, __builtin_return_address(0));
        if (function) {
            return function;
        }
    }
    return NEXT_OF_VERSION(dlsym, CKPTD_OLDEST_GLIBC)(library, name);
}
