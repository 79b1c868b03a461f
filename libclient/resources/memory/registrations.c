/* The new MPI's registrations of the program's memory: see platform/watch/releases.h. */
#include <signal.h>

#include "libclient/include/lower_half.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/watch/releases.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/core/module.h"

static bool is_heard;

/* An image of a thread that is on its way down or up would point into a lower half that is gone. */
static void pass_down(uintptr_t start, size_t size)
{
    uint64_t all = UINT64_MAX;
    uint64_t blocked = 0;
    machine_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&blocked, sizeof all);
    if (half_lower()->note_release) {
        half_lower()->note_release(start, size);
    }
    machine_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&blocked, 0, sizeof blocked);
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
