#include "libclient/checkpoint/image/pinned.h"

#include <stdlib.h>
#include <sys/utsname.h>

#include "libclient/platform/procfs.h"
#include "libclient/rank/split/half.h"

static bool fork_is_harmless;

bool pinned_pages_are_copied(void)
{
    struct utsname system;
    uname(&system);
    char *rest = NULL;
    unsigned long major = strtoul(system.release, &rest, 10);
    unsigned long minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;
    return major > 5 || (major == 5 && minor >= 12);
}

/* It keeps what it registers out of forks, or it knows that a vendor's kernel has been mended. */
static bool verbs_take_care(void)
{
    int (*ask)(void) = half_library_symbol("libibverbs.so.1", "ibv_is_fork_initialized");
    return ask && HALF_CALL(ask()) != 0;
}

void pinned_prepare(void)
{
    fork_is_harmless = pinned_pages_are_copied() || verbs_take_care();
}

bool pinned_pages_forbid_fork(void)
{
    if (fork_is_harmless) {
        return false;
    }
    char status[4096];
    procfs_read("/proc/self/status", status, sizeof status);
    return procfs_field(status, "VmPin:", 0) > 0;
}
