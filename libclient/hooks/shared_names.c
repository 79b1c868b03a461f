#include "libclient/hooks/shared_names.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "common/map.h"
#include "common/text.h"
#include "libclient/hooks/hook.h"
#include "libclient/hooks/places/marks.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/store/hash.h"

#define SEMAPHORE_PREFIX "sem."
#define REMEMBERED 4096

/* Hashes, of which the oldest is overwritten. What is forgotten refuses a snapshot. */
static struct {
    _Atomic uint64_t items[REMEMBERED];
    atomic_uint count;
} made;

static bool has_made(uint64_t hash)
{
    for (size_t i = 0; i < made.count && i < REMEMBERED; i++) {
        if (made.items[i] == hash) {
            return true;
        }
    }
    return false;
}

static void remember(uint64_t hash)
{
    if (!has_made(hash)) {
        made.items[made.count++ % REMEMBERED] = hash;
    }
}

void shared_names_note_made(const char *path)
{
    if (text_starts_with(path, SHARED_MEMORY_FOLDER) && !caller_is_mpi()) {
        remember(hash_bytes(path, strlen(path)));
    }
}

bool shared_names_has_made(const char *path)
{
    return has_made(hash_bytes(path, strlen(path)));
}

bool shared_names_has_made_at(uintptr_t address)
{
    return has_made(hash_u64(address));
}

/* False for a name that libc rejects. */
static bool locate(const char *prefix, const char *name, struct path *path)
{
    name += strspn(name, "/");
    *path = path_format(SHARED_MEMORY_FOLDER "%s%s", prefix, name);
    return *name && !strchr(name, '/') && strlen(prefix) + strlen(name) < NAME_MAX;
}

INTERPOSE(int, shm_open, (const char *name, int flags, mode_t mode))
{
    struct path path;
    return locate("", name, &path) ? hooks_open(path.text, flags | O_NOFOLLOW | O_CLOEXEC, mode)
                                   : NEXT(shm_open)(name, flags, mode);
}

static void note_semaphore(const char *path, sem_t *semaphore, int flags)
{
    marks_note_made(AT_FDCWD, path);
    if (flags & O_CREAT) {
        shared_names_note_made(path);
        remember(hash_u64((uintptr_t)semaphore));
    }
}

INTERPOSE(sem_t *, sem_open, (const char *name, int flags, ...))
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    unsigned value = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    va_end(rest);

    __auto_type next = NEXT(sem_open);
    struct path path;
    bool is_changing = locate(SEMAPHORE_PREFIX, name, &path) && change_begin();
    if (is_changing) {
        change_note_open(AT_FDCWD, path.text, flags & O_CREAT, false);
    }
    sem_t *semaphore = next(name, flags, mode, value);
    if (semaphore != SEM_FAILED) {
        mapping_note_semaphore(semaphore, sizeof *semaphore);
    }
    if (is_changing && semaphore != SEM_FAILED) {
        note_semaphore(path.text, semaphore, flags);
    }
    if (is_changing) {
        change_end();
    }
    return semaphore;
}

static int remove_name(int (*next)(const char *), const char *prefix, const char *name)
{
    struct path path;
    if (!locate(prefix, name, &path) || !change_begin()) {
        return next(name);
    }
    change_note_name(AT_FDCWD, path.text, FATE_GOES);
    int result = next(name);
    if (result == 0) {
        marks_note_removed(AT_FDCWD, path.text);
    }
    change_end();
    return result;
}

INTERPOSE(int, shm_unlink, (const char *name))
{
    return remove_name(NEXT(shm_unlink), "", name);
}

INTERPOSE(int, sem_unlink, (const char *name))
{
    return remove_name(NEXT(sem_unlink), SEMAPHORE_PREFIX, name);
}
