#include "libclient/resources/descriptors/numbers.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/settings/option.h"
#include "libclient/launch/launch.h"
#include "libclient/platform/io.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/watch/descriptor_watch.h"

/* Room for the MPI's, beyond the program's. */
#define SPARE_DESCRIPTORS 256

/* How launchers tell the MPI of a descriptor. */
static const char *const descriptor_variables[] = {"PMI_FD", "HYDI_CONTROL_FD"};

static struct {
    bool *items; /* by number */
    int end;
} wanted;

/* What the standard streams will be, at other numbers for now. */
static int future_streams[LAUNCH_STREAMS] = {-1, -1, -1};

int numbers_want(const Store__Image *image, struct error *error)
{
    for (size_t i = 0; i < image->n_descriptors; i++) {
        int number = (int)image->descriptors[i]->number;
        if (number >= wanted.end) {
            if (!TRY_GROW(wanted.items, (size_t)number + 1)) {
                return NO_MEMORY(error, "for the program's descriptors");
            }
            memset(wanted.items + wanted.end, 0, (size_t)(number + 1 - wanted.end));
            wanted.end = number + 1;
        }
        wanted.items[number] = number >= LAUNCH_STREAMS;
    }
    return 0;
}

static void raise_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t needed = (rlim_t)wanted.end + SPARE_DESCRIPTORS;
    if (limit.rlim_cur < needed) {
        limit.rlim_cur = needed < limit.rlim_max ? needed : limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int numbers_copy_aside(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, wanted.end > LAUNCH_STREAMS ? wanted.end : LAUNCH_STREAMS);
}

static int move_launchers(int fd)
{
    int moved = numbers_copy_aside(fd);
    for (size_t i = 0; moved >= 0 && i < COUNT_OF(descriptor_variables); i++) {
        if (count_or_zero(getenv(descriptor_variables[i])) == (uint64_t)fd) {
            char text[16];
            snprintf(text, sizeof text, "%d", moved);
            setenv(descriptor_variables[i], text, 1);
        }
    }
    return moved;
}

int numbers_reserve(struct error *error)
{
    raise_limit();
    /* A standard stream that the launcher left closed must not become something else either. */
    int opened = 0;
    do {
        opened = open("/dev/null", O_RDWR);
    } while (opened >= 0 && opened < LAUNCH_STREAMS);
    AUTO_CLOSE int placeholder = numbers_copy_aside(opened);
    close_indirect(&opened);

    for (int fd = 0; fd < wanted.end; fd++) {
        if (wanted.items[fd] && ((fcntl(fd, F_GETFD) >= 0 && move_launchers(fd) < 0) ||
                                 dup3(placeholder, fd, O_CLOEXEC) < 0)) {
            return error_from_errno(error, "cannot keep descriptor %d for the program", fd);
        }
    }
    return 0;
}

int numbers_current(uint32_t number)
{
    return number < LAUNCH_STREAMS ? future_streams[number] : (int)number;
}

void numbers_place(int fd, const Store__Descriptor *descriptor)
{
    if (descriptor->number < LAUNCH_STREAMS) {
        future_streams[descriptor->number] = fd;
        return;
    }
    dup3(fd, (int)descriptor->number, (int)descriptor->flags & O_CLOEXEC);
    close(fd);
    wanted.items[descriptor->number] = false;
}

static int claim(int fd, void *unused)
{
    (void)unused;
    descriptor_claim(fd);
    return 0;
}

/* A stream that is displaced stays open, or the launcher would take that for the rank's end. */
void numbers_hand_over(const Store__Image *image)
{
    for (int fd = 0; fd < wanted.end; fd++) {
        if (wanted.items[fd]) {
            close(fd); /* reserved for another snapshot */
        }
    }
    for (int stream = 0; stream < LAUNCH_STREAMS; stream++) {
        if (future_streams[stream] < 0) {
            continue;
        }
        if (io_identity(stream) != io_identity(future_streams[stream])) {
            numbers_copy_aside(stream);
        }
        dup2(future_streams[stream], stream);
        close(future_streams[stream]);
        future_streams[stream] = -1;
    }
    free(wanted.items);
    wanted.items = NULL;
    wanted.end = 0;
    struct error ignored;
    procfs_each_number("/proc/self/fd", claim, NULL, &ignored);
    for (size_t i = 0; i < image->n_descriptors; i++) {
        descriptor_disclaim((int)image->descriptors[i]->number);
    }
}
