#include "tools/ckptctl/jobs/orphans.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/path.h"
#include "common/settings/settings.h"
#include "libclient/launch/attempt_record.h"
#include "libclient/platform/children.h"
#include "libclient/store/heartbeat.h"
#include "libclient/store/lock.h"
#include "tools/ckptctl/system/processes.h"

struct launch_alias orphans_name_launch(uint64_t supervisor, uint64_t launch)
{
    struct launch_alias alias;
    snprintf(alias.text, sizeof alias.text, "supervised-%012" PRIx64 "-%06" PRIx64,
             supervisor & 0xffffffffffff, launch & 0xffffff);
    return alias;
}

/* Earlier, and not just other: a straggler of an old launch must not end the new one. */
static bool is_earlier_launch(const char *alias, const char *own)
{
    const char *last_dash = strrchr(own, '-');
    return last_dash && strlen(alias) == strlen(own) &&
           strncmp(alias, own, (size_t)(last_dash - own)) == 0 && strcmp(alias, own) < 0;
}

/* A script under one supervisor may run several jobs side by side. */
static bool has_our_directory(int pid)
{
    const char *own = setting_text(SETTING_DIR);
    AUTO_FREE char *other = process_variable(pid, settings[SETTING_DIR].variable);
    return own && other ? strcmp(own, other) == 0 || path_below(own, other) : !own && !other;
}

static bool is_orphan(int pid, const char *own_alias)
{
    /* All end by themselves. A flush is still wanted, and the heartbeat's last word spares a wait.
     */
    struct process_name name = process_name(pid);
    if (child_is_helper(name.text)) {
        return false;
    }
    AUTO_FREE char *mark = process_find_memfd(pid, ATTEMPT_MARK_PREFIX);
    if (mark) {
        return is_earlier_launch(mark, own_alias);
    }
    /* Only `exec` sets it under this name, so the launcher's own processes do not have it. */
    AUTO_FREE char *alias = process_variable(pid, settings[SETTING_SUPERVISOR].variable);
    return alias && is_earlier_launch(alias, own_alias) && has_our_directory(pid);
}

static void end_if_orphan(int pid, void *own_alias)
{
    if (is_orphan(pid, own_alias)) {
        kill(pid, SIGKILL);
    }
}

void orphans_end(void)
{
    const char *alias = setting_text(SETTING_SUPERVISOR);
    if (!alias) {
        return;
    }
    char parentage[32];
    snprintf(parentage, sizeof parentage, "%d %d", (int)getpid(), (int)getppid());
    struct error ignored; /* the rank then goes by the parent that it has when it joins */
    setting_export(SETTING_PARENTAGE, parentage, &ignored);
    if (setting_is_on(SETTING_RELAUNCH)) {
        processes_each_own(end_if_orphan, (void *)alias);
    }
}

bool orphans_may_hold(const char *directory)
{
    struct heartbeat heartbeat;
    struct error ignored;
    return lock_find_holder(directory) != HOLDER_NONE ||
           (heartbeat_read(directory, &heartbeat, &ignored) > 0 && !heartbeat.has_ended);
}
