/* The new MPI's registrations of the program's memory: see platform/watch/releases.h. */
#include "libclient/include/lower_half.h"
#include "libclient/platform/watch/releases.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/core/module.h"

static bool is_heard;

static void pass_down(uintptr_t start, size_t size)
{
    if (half_lower()->note_release) {
        half_lower()->note_release(start, size);
    }
}

static void redirect(void)
{
    is_heard = !half_lower()->note_release || releases_redirect(pass_down);
}

static int require_hearing(struct error *error)
{
    return is_heard ? 0 : FAIL(error, EPERM, "the MPI cannot be told when memory is unmapped");
}

const struct resource_module registrations_module = {
    .prepare = releases_prepare,
    .wake = redirect,
    .resume = require_hearing,
};
