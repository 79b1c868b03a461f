#include "libclient/platform/children.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/platform/procfs.h"

enum {
    FIELD_SESSION = 6,
    FIELD_START_TIME = 22,
};

struct search {
    int (*visit)(int pid, void *context);
    void *context;
    bool has_named_any;
};

/* It waits for nothing and reaps nothing, and does not see a child that has no exit signal. */
static bool can_wait_for(idtype_t type, id_t id)
{
    siginfo_t info;
    return waitid(type, id, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

struct child_stat {
    char text[1024];
};

/* Empty if it cannot be read. */
static struct child_stat read_stat(int pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    struct child_stat stat;
    procfs_read(path, stat.text, sizeof stat.text);
    return stat;
}

/* By its number in proc(5). The second, the name, may hold anything. */
static uint64_t stat_field(const struct child_stat *stat, int number)
{
    const char *space = strrchr(stat->text, ')');
    for (int field = 2; space && field < number; field++) {
        space = strchr(space + 1, ' ');
    }
    return space ? strtoull(space, NULL, 10) : 0;
}

bool child_is_helper(const char *name)
{
    static const char *const helpers[] = {"ckptd", "ckpt-heartbeat", "ckpt-mover", "ckpt-sweeper"};
    for (size_t i = 0; i < COUNT_OF(helpers); i++) {
        if (strcmp(name, helpers[i]) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_ckptds_own(int pid)
{
    struct child_stat stat = read_stat(pid);
    char *name = strchr(stat.text, '(');
    if (!name || stat_field(&stat, FIELD_SESSION) != (uint64_t)pid) {
        return false;
    }
    *strchrnul(name, ')') = '\0';
    return child_is_helper(name + 1);
}

bool child_is_young(int pid)
{
    struct child_stat stat = read_stat(pid);
    uint64_t tick_ns = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t start_ns = stat_field(&stat, FIELD_START_TIME) * tick_ns;
    /* The kernel's own: libc's clocks are shifted in a restored process. */
    struct timespec now = {0};
    syscall(SYS_clock_gettime, CLOCK_BOOTTIME, &now);
    uint64_t now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
    return start_ns == 0 || now_ns < start_ns + CHILD_YOUTH_NS;
}

static int search_thread(int tid, void *pointer)
{
    struct search *search = pointer;
    char path[64];
    char list[4096];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", tid);
    search->has_named_any |= procfs_read(path, list, sizeof list);
    int result = 0;
    char *rest = list;
    for (long pid = strtol(rest, &rest, 10); pid > 0 && result == 0;
         pid = strtol(rest, &rest, 10)) {
        bool counts = can_wait_for(P_PID, (id_t)pid) && !is_ckptds_own((int)pid);
        result = counts ? search->visit((int)pid, search->context) : 0;
    }
    return result;
}

int children_each(int (*visit)(int pid, void *context), void *context, struct error *error)
{
    if (!can_wait_for(P_ALL, 0)) {
        return 0;
    }
    struct search search = {visit, context, false};
    int result = procfs_each_number("/proc/self/task", search_thread, &search, error);
    return result != 0 || search.has_named_any ? result : visit(0, context);
}
