#include "libclient/journal/core/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/map.h"
#include "common/memory.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1

int volume_path_of(int fd, struct path *path)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    ssize_t length = readlink(link, path->text, sizeof path->text - 1);
    path->text[length > 0 ? length : 0] = '\0';
    return length < 0 ? -1 : 0;
}

int volume_resolve(const char *path, struct path *resolved)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -1 : volume_path_of(fd, resolved);
}

bool volume_is_local(int fd)
{
    static const uint32_t local_types[] = {
        BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC,
        RAMFS_MAGIC,       TMPFS_MAGIC,      XFS_SUPER_MAGIC,  ZFS_SUPER_MAGIC,
    };
    struct statfs system = {0};
    fstatfs(fd, &system);
    for (size_t i = 0; i < COUNT_OF(local_types); i++) {
        if ((uint32_t)system.f_type == local_types[i]) {
            return true;
        }
    }
    return false;
}

bool volume_is_local_apart_from(int fd, const char *snapshot_directory)
{
    struct stat own;
    struct stat snapshots;
    return volume_is_local(fd) && fstat(fd, &own) == 0 &&
           stat(snapshot_directory, &snapshots) == 0 && own.st_dev != snapshots.st_dev;
}

void volume_bypass_cache(int fd)
{
    struct statfs system;
    if (fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == NFS_SUPER_MAGIC) {
        fcntl(fd, F_SETFL, O_DIRECT);
    }
}

int volume_status(int fd, struct statx *status)
{
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | STATX_BTIME,
                 status);
}

/* Devices are numbered differently on each node, so the mount point stands for the file system. */
static uint64_t hash_mount_point(const char *path, dev_t device)
{
    struct path prefix = path_format("%s", path);
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct stat status;
        *slash = '\0';
        if (stat(prefix.text, &status) == 0 && status.st_dev == device) {
            return hash_bytes(prefix.text, strlen(prefix.text));
        }
        *slash = '/';
    }
    return 0;
}

/* Of Linux 5.8, which older headers lack. An older kernel leaves it zero. */
#define WANTS_MOUNT 0x1000U

static uint64_t mount_of(const struct statx *status)
{
    uint64_t id = 0;
    memcpy(&id, (const char *)status + offsetof(struct statx, stx_dev_minor) + sizeof(uint32_t),
           sizeof id);
    return id;
}

uint64_t volume_file_key(const struct statx *status, const char *path)
{
    uint64_t key = hash_mount_point(path, makedev(status->stx_dev_major, status->stx_dev_minor));
    key = hash_u64(key ^ status->stx_ino);
    if (status->stx_mask & STATX_BTIME) {
        key = hash_u64(key ^ (uint64_t)status->stx_btime.tv_sec) ^ status->stx_btime.tv_nsec;
    }
    return key;
}
bool volume_shares_mount(int fd, const char *path)
{
    struct statx own = {0};
    struct statx other = {0};
    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, WANTS_MOUNT, &own) == 0 &&
           statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, WANTS_MOUNT, &other) == 0 &&
           mount_of(&own) == mount_of(&other) && own.stx_dev_major == other.stx_dev_major &&
           own.stx_dev_minor == other.stx_dev_minor;
}

int volume_key_of(const char *path, uint64_t *key)
{
    struct statx status;
    AUTO_CLOSE int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || volume_status(fd, &status) < 0) {
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP ? 0 : -1;
    }
    *key = volume_file_key(&status, path);
    return S_ISREG(status.stx_mode);
}
