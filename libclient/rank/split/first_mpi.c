#include "libclient/rank/split/first_mpi.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/launch/launch.h"
#include "libclient/platform/children.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/watch/descriptor_watch.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/rank/split/half.h"
#include "libclient/rank/split/libraries.h"

struct number_set {
    uint64_t *items;
    size_t count;
};

/* What there was before MPI_Init. */
static struct {
    struct number_set descriptors;
    struct number_set mappings;
    struct number_set children;
} before;

static struct number_set children;
static atomic_bool lacks_memory; /* so something of the MPI's may pass for the program's */
static char *library;
static struct library_extent library_extent;
static size_t first_library_index;
static size_t end_library_index;

static void set_add(struct number_set *set, uint64_t number)
{
    if (TRY_GROW(set->items, set->count + 1)) {
        set->items[set->count++] = number;
    } else {
        lacks_memory = true;
    }
}

static bool set_has(const struct number_set *set, uint64_t number)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i] == number) {
            return true;
        }
    }
    return false;
}

static int remember(int number, void *set)
{
    set_add(set, (uint64_t)number);
    return 0;
}

static bool may_be_mpis(const struct mapping *mapping)
{
    return mapping->shared || strncmp(mapping->path, "/dev/", strlen("/dev/")) == 0;
}

static int remember_mapping(const struct mapping *mapping, void *set)
{
    if (may_be_mpis(mapping)) {
        set_add(set, mapping->start);
    }
    return 0;
}

/* A named file is left to the watch on open(): another thread may have opened it meanwhile. */
static int claim_if_new(int fd, void *unused)
{
    (void)unused;
    struct stat status;
    if (fd > STDERR_FILENO && !set_has(&before.descriptors, (uint64_t)fd) &&
        fstat(fd, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_nlink == 0)) {
        descriptor_claim(fd);
    }
    return 0;
}

/* libc maps its tables of character sets for whoever first needs them, and then for everyone. */
static int mark_if_new(const struct mapping *mapping, void *unused)
{
    (void)unused;
    if (may_be_mpis(mapping) && !set_has(&before.mappings, mapping->start) &&
        !strstr(mapping->path, "/gconv/")) {
        mapping_mark(mapping->start, mapping->end - mapping->start);
    }
    return 0;
}

static int remember_if_new(int pid, void *set)
{
    return set_has(&before.children, (uint64_t)pid) ? 0 : remember(pid, set);
}

static int claim_if_inherited(int fd, void *unused)
{
    (void)unused;
    if (launch_is_inherited(fd)) {
        descriptor_claim(fd);
    }
    return 0;
}

void first_mpi_note_launcher(void)
{
    struct error ignored;
    procfs_each_number("/proc/self/fd", claim_if_inherited, NULL, &ignored);
}

void first_mpi_before_init(void)
{
    struct error ignored;
    procfs_each_number("/proc/self/fd", remember, &before.descriptors, &ignored);
    procfs_each_mapping(MAPPINGS_BRIEF, remember_mapping, &before.mappings, &ignored);
    children_each(remember, &before.children, &ignored);
    first_library_index = libraries_count();
}

void first_mpi_after_init(struct error *failure)
{
    struct error ignored;
    procfs_each_number("/proc/self/fd", claim_if_new, NULL, &ignored);
    procfs_each_mapping(MAPPINGS_BRIEF, mark_if_new, NULL, &ignored);
    children_each(remember_if_new, &children, &ignored);
    end_library_index = libraries_count();

    const void *entry = half_mpi_symbol("PMPI_Init_thread");
    library_extent = libraries_extent_of(entry);
    Dl_info found;
    if (dladdr(entry, &found)) {
        library =
            found.dli_fname[0] == '/' ? strdup(found.dli_fname) : realpath(found.dli_fname, NULL);
    }
    if (lacks_memory || !library) {
        error_format(failure, "could not take note of what is the MPI's: %s",
                     lacks_memory ? "there is no memory" : "its library was not found");
    }
}

const char *first_mpi_library(void)
{
    return library ? library : "";
}

bool first_mpi_library_holds(uintptr_t address)
{
    return address >= library_extent.start && address < library_extent.end;
}

bool first_mpi_has_child(pid_t pid)
{
    return set_has(&children, (uint64_t)pid);
}

void first_mpi_disable(void)
{
    static bool is_disabled;
    if (!is_disabled) {
        is_disabled = true;
        children.count = 0;
        libraries_silence_mpi(first_library_index, end_library_index);
    }
}

struct exit_handler {
    void (*function)(void *);
    void *argument;
};

static void run_unless_dead(void *pointer)
{
    AUTO_FREE struct exit_handler *handler = pointer;
    if (!half_restarted) {
        handler->function(handler->argument);
    }
}

/* atexit() and C++ come through here. */
INTERPOSE(int, __cxa_atexit, (void (*function)(void *), void *argument, void *object))
{
    if (caller_is_mpi()) {
        argument =
            try_copy(&(struct exit_handler){function, argument}, 1, sizeof(struct exit_handler));
        if (!argument) {
            return -1;
        }
        function = run_unless_dead;
    }
    return NEXT(__cxa_atexit)(function, argument, object);
}
