/* Stands in for the imager in a layer that cannot make process images. */
#include "libclient/checkpoint/image/imager.h"

#include <stdlib.h>

#include "libclient/checkpoint/core/directory.h"
#include "libclient/steps/start.h"

#define REASON                                                                                     \
    "cannot be saved as a process image, which takes glibc and a known processor; it can protect " \
    "regions"

static bool is_finalized;

static void at_exit(int status, void *unused)
{
    (void)unused;
    if (status == 0 && is_finalized) {
        directory_record_exit();
    }
}

static __attribute__((constructor)) void load(int argc, char **argv)
{
    if (argc > 0 && start_linked_program(argv)) {
        on_exit(at_exit, NULL);
    }
}

int imager_check_support(struct error *error)
{
    return FAIL(error, ENOTSUP, REASON);
}

static bool find_blocker(struct error *reason)
{
    error_format(reason, REASON);
    return true;
}

static int no_writer_fd(void)
{
    return -1;
}

static void do_nothing(void)
{
}

/* The other members are never called where images are not supported. */
const struct saver *imager_saver(void)
{
    static const struct saver saver = {
        .find_blocker = find_blocker,
        .writer_fd = no_writer_fd,
        .adopt_thread = do_nothing,
        .thaw = do_nothing,
        .abandon = do_nothing,
    };
    return &saver;
}

void imager_before_mpi_init(void)
{
}

void imager_after_mpi_init(void)
{
}

void imager_mpi_finalized(void)
{
    is_finalized = true;
}

int imager_track_file(const char *absolute_path, int open_flags)
{
    (void)absolute_path;
    (void)open_flags;
    return 1;
}

void imager_untrack_file(int handle)
{
    (void)handle;
}
struct path imager_locate(const char *path)
{
    return path_format("%s", path);
}

void imager_note_name(const char *path)
{
    (void)path;
}

void imager_note_write(const char *path, uint64_t start, uint64_t end)
{
    (void)path;
    (void)start;
    (void)end;
}
bool imager_has_journal(void)
{
    return false;
}

void imager_track_memory(struct lent_memory *memory)
{
    (void)memory;
}

void imager_untrack_memory(struct lent_memory *memory)
{
    (void)memory;
}
