/*
 * The calls that take a path, and need only its translation. The quick ones count as changes, so
 * that no snapshot comes between the translation and the call.
 */
#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <utime.h>

#include "libclient/hooks/hook.h"
#include "libclient/hooks/places/marks.h"

#define QUICK(type, name, parameters, ...) \
    HOOK(type, name, parameters, TRANSLATE(path), __VA_ARGS__)

#define QUICK_64(type, name, parameters, ...) \
    HOOK_64(type, name, parameters, TRANSLATE(path), __VA_ARGS__)

/* stat() as programs call it that were linked before glibc 2.33. Only its version finds it since.
 */
#define OLD_STAT(name, version, parameters, ...)          \
    FIND_EARLY_OF_VERSION(int, name, parameters, version) \
    HOOK_BODY(int, name, parameters, TRANSLATE(path), (void)0, __VA_ARGS__)

/* One that allocates, or calls the program back. */
#define LENGTHY(type, name, version, parameters, ...)      \
    FIND_EARLY_OF_VERSION(type, name, parameters, version) \
    INTERPOSE(type, name, parameters)                      \
    {                                                      \
        TRANSLATE(path);                                   \
        return next_##name()(__VA_ARGS__);                 \
    }

#define LENGTHY_64(type, name, version, parameters, ...)  \
    LENGTHY(type, name, version, parameters, __VA_ARGS__) \
    LENGTHY(type, name##64, version, parameters, __VA_ARGS__)

/* clang-format off */
QUICK_64(int, stat, (const char *path, struct stat *status), path, status)
QUICK_64(int, lstat, (const char *path, struct stat *status), path, status)
QUICK_64(int, fstatat, (int at, const char *path, struct stat *status, int flags),
         at, path, status, flags)
QUICK(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *status),
      at, path, flags, mask, status)
OLD_STAT(__xstat, CKPTD_OLDEST_GLIBC, (int layout, const char *path, struct stat *status),
         layout, path, status)
OLD_STAT(__xstat64, CKPTD_OLDEST_GLIBC, (int layout, const char *path, struct stat *status),
         layout, path, status)
OLD_STAT(__lxstat, CKPTD_OLDEST_GLIBC, (int layout, const char *path, struct stat *status),
         layout, path, status)
OLD_STAT(__lxstat64, CKPTD_OLDEST_GLIBC, (int layout, const char *path, struct stat *status),
         layout, path, status)
OLD_STAT(__fxstatat, "GLIBC_2.4",
         (int layout, int at, const char *path, struct stat *status, int flags),
         layout, at, path, status, flags)
OLD_STAT(__fxstatat64, "GLIBC_2.4",
         (int layout, int at, const char *path, struct stat *status, int flags),
         layout, at, path, status, flags)
QUICK_64(int, statfs, (const char *path, struct statfs *system), path, system)
QUICK_64(int, statvfs, (const char *path, struct statvfs *system), path, system)
QUICK(long, pathconf, (const char *path, int name), path, name)

QUICK(int, access, (const char *path, int mode), path, mode)
QUICK(int, eaccess, (const char *path, int mode), path, mode)
QUICK(int, euidaccess, (const char *path, int mode), path, mode)
QUICK(int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
QUICK(ssize_t, readlink, (const char *path, char *target, size_t size), path, target, size)
QUICK(ssize_t, readlinkat, (int at, const char *path, char *target, size_t size),
      at, path, target, size)
QUICK(ssize_t, __readlink_chk, (const char *path, char *target, size_t size, size_t room),
      path, target, size, room)

QUICK(int, chown, (const char *path, uid_t user, gid_t group), path, user, group)
QUICK(int, lchown, (const char *path, uid_t user, gid_t group), path, user, group)
QUICK(int, fchownat, (int at, const char *path, uid_t user, gid_t group, int flags),
      at, path, user, group, flags)
QUICK(int, utime, (const char *path, const struct utimbuf *times), path, times)
QUICK(int, utimes, (const char *path, const struct timeval *times), path, times)
QUICK(int, utimensat, (int at, const char *path, const struct timespec *times, int flags),
      at, path, times, flags)

QUICK(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size),
      path, name, value, size)
QUICK(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size),
      path, name, value, size)
QUICK(ssize_t, listxattr, (const char *path, char *names, size_t size), path, names, size)
QUICK(ssize_t, llistxattr, (const char *path, char *names, size_t size), path, names, size)
QUICK(int, setxattr,
      (const char *path, const char *name, const void *value, size_t size, int flags),
      path, name, value, size, flags)
QUICK(int, lsetxattr,
      (const char *path, const char *name, const void *value, size_t size, int flags),
      path, name, value, size, flags)

HOOK_THEN(int, chdir, (const char *path), TRANSLATE(path), marks_note_working_directory(), path)
HOOK_THEN(int, fchdir, (int fd), true, marks_note_working_directory(), fd)

LENGTHY(DIR *, opendir, NULL, (const char *path), path)
LENGTHY_64(int, scandir, NULL, (const char *path, struct dirent ***list, void *filter, void *order),
           path, list, filter, order)
LENGTHY_64(int, glob, "GLIBC_2.27", (const char *path, int flags, void *on_error, glob_t *found),
           path, flags, on_error, found)
LENGTHY_64(int, ftw, NULL, (const char *path, void *visit, int fds), path, visit, fds)
LENGTHY_64(int, nftw, "GLIBC_2.3.3", (const char *path, void *visit, int fds, int flags),
           path, visit, fds, flags)
LENGTHY(char *, realpath, "GLIBC_2.3", (const char *path, char *resolved), path, resolved)
LENGTHY(char *, __realpath_chk, NULL, (const char *path, char *resolved, size_t room),
        path, resolved, room)
LENGTHY(char *, canonicalize_file_name, NULL, (const char *path), path)
/* clang-format on */
