#include "libclient/platform/node.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/map.h"
#include "libclient/platform/procfs.h"

uint64_t node_identity(void)
{
    char boot[64];
    procfs_read("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    struct stat memory = {0};
    stat("/dev/shm", &memory);
    uint64_t hash = memory.st_dev;
    for (const char *letter = boot; *letter; letter++) {
        hash = hash_u64(hash ^ (uint64_t)*letter);
    }
    return hash >> 1 | 1;
}

bool node_has_gpu(void)
{
    return access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0 ||
           access("/dev/dri/renderD128", F_OK) == 0;
}
