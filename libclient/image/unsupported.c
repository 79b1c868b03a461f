/* Stands in for the imager in a build that cannot make process images. */
#include "libclient/image/imager.h"

#define REASON "this build of ckptd cannot save process images: they need x86-64 and glibc"

static int refuse_open(const struct saver_job *job, struct saver_ticket *ticket,
                       uint64_t *restored_from, struct error *error)
{
    (void)job;
    (void)ticket;
    *restored_from = 0;
    return FAIL(error, ENOTSUP, REASON);
}

static bool find_obstacle(struct error *reason)
{
    error_format(reason, REASON);
    return true;
}

static int no_writer_fd(void)
{
    return -1;
}

static void abandon_nothing(void)
{
}

/* The other members are for a saver that has been opened. */
const struct saver *imager_saver(void)
{
    static const struct saver saver = {
        .open = refuse_open,
        .find_obstacle = find_obstacle,
        .writer_fd = no_writer_fd,
        .abandon = abandon_nothing,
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
}

int imager_track_file(const char *absolute_path, int open_flags)
{
    (void)absolute_path;
    (void)open_flags;
    return 0;
}

void imager_untrack_file(int handle)
{
    (void)handle;
}
