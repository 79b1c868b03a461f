#include "libclient/platform/io.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/map.h"
#include "common/path.h"

void close_indirect(const int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        close(*fd);
        errno = saved;
    }
}

ssize_t io_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0) {
            break;
        }
        if (count < 0 && errno != EINTR) {
            return -1;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return (ssize_t)done;
}

int io_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0) {
            errno = ENOSPC;
        }
        if (count == 0 || (count < 0 && errno != EINTR)) {
            return -1;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int io_sync_directory(const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL is a file system on which directories need no sync. */
    if (fd < 0 || (fsync(fd) < 0 && errno != EINVAL)) {
        return error_from_errno(error, "cannot sync %s", path);
    }
    return 0;
}

int io_make_directories(const char *path, mode_t mode, struct error *error)
{
    struct path copy = path_format("%s", path);
    char *prefix = copy.text;
    for (size_t end = strlen(prefix); end > 1 && prefix[end - 1] == '/'; end--) {
        prefix[end - 1] = '\0';
    }
    for (char *slash = strchr(prefix, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, 0777); /* a failure that matters shows again below */
        *slash = '/';
    }
    if (mkdir(prefix, mode) < 0 && errno != EEXIST) {
        return error_from_errno(error, "cannot create %s", path);
    }
    return 0;
}

void io_remove_folder(const char *folder)
{
    DIR *entries = opendir(folder);
    if (!entries) {
        return;
    }
    for (struct dirent *entry = readdir(entries); entry; entry = readdir(entries)) {
        unlinkat(dirfd(entries), entry->d_name, 0);
    }
    closedir(entries);
    rmdir(folder);
}

int io_check_private(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) < 0) {
        return error_from_errno(error, "cannot open %s", path);
    }
    if (status.st_uid != geteuid()) {
        return REFUSE(error, EPERM, "%s belongs to user %u, who could put any code in a snapshot",
                      path, (unsigned)status.st_uid);
    }
    if (status.st_mode & (S_IWGRP | S_IWOTH)) {
        return REFUSE(error, EPERM,
                      "other users can write to %s, and so put any code in a snapshot; "
                      "mend that with chmod go-w",
                      path);
    }
    return 0;
}

uint64_t io_identity(int fd)
{
    struct stat status;
    return fstat(fd, &status) < 0 ? 0 : io_identity_of(status.st_dev, status.st_ino);
}

uint64_t io_identity_of(dev_t device, ino_t inode)
{
    return hash_u64(hash_u64(device) ^ inode) | 1;
}

mode_t io_cached_type(int fd)
{
    struct statx status;
    int result = statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status);
    return result < 0 ? 0 : status.stx_mode & S_IFMT;
}

void io_refresh_name(const char *path)
{
    /* NFS forgets when it sees that the directory has changed. */
    struct statx status;
    statx(AT_FDCWD, path_parent(path).text, AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
    /* FUSE forgets when the name is to be created. This link can never be made. */
    syscall(SYS_linkat, AT_FDCWD, "/", AT_FDCWD, path, 0);
}

void io_refresh_path(const char *path)
{
    struct path prefix = path_format("%s", path);
    for (char *slash = strchr(prefix.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        io_refresh_name(prefix.text);
        *slash = '/';
    }
    io_refresh_name(path);
}

bool is_stateless_device(const struct stat *status)
{
    unsigned number = minor(status->st_rdev);
    return S_ISCHR(status->st_mode) && major(status->st_rdev) == 1 &&
           (number == 3 || number == 5 || (number >= 7 && number <= 9));
}

size_t io_unread_bytes(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

bool io_has_lost_other_end(int fd)
{
    struct pollfd watched = {.fd = fd};
    return poll(&watched, 1, 0) > 0 && (watched.revents & (POLLHUP | POLLERR));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    remove(path);
    return 0;
}

void io_remove_tree(const char *path)
{
    enum {
        MOST_OPEN_FOLDERS = 8
    };
    nftw(path, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool io_suits_direct(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC);
}
