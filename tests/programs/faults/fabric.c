/*
 * Preloaded, it does what the libraries of fast networks do beneath Open MPI:
 *
 *   - as it is loaded, it opens a socket and starts a thread that holds inotify, as UCX does;
 *   - once the file TEST_DEVICE has a size, it maps that with no interposer looking, as XPMEM does;
 *   - with TEST_PINS set, it has the kernel pin a page, as a network card's driver does;
 *   - it hears of munmap(), and adds the ranges that were only announced to the file TEST_RELEASES.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#ifdef SYS_io_uring_setup
#include <linux/io_uring.h>
#endif

#define EXPORTED __attribute__((visibility("default")))

static void *watch_files(void *unused)
{
    char event[256];
    (void)!read(inotify_init1(IN_CLOEXEC), event, sizeof event);
    return unused;
}

static __attribute__((constructor)) void start(void)
{
    pthread_t thread;
    if (!dlsym(RTLD_DEFAULT, "MPI_Init")) {
        return;
    }
    if (socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) < 0 ||
        pthread_create(&thread, NULL, watch_files, NULL) != 0) {
        abort();
    }
}

static void map_device(const char *path)
{
    static bool has_mapped;
    int fd = has_mapped ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && lseek(fd, 0, SEEK_END) > 0) {
        has_mapped =
            syscall(SYS_mmap, NULL, 1L, (long)PROT_READ, (long)MAP_SHARED, (long)fd, 0L) != -1;
    } else if (fd >= 0) {
        close(fd);
    }
}

static void pin_page(void)
{
#ifdef SYS_io_uring_setup
    static bool has_pinned;
    static char page[4096];
    if (has_pinned) {
        return;
    }
    has_pinned = true;
    struct io_uring_params parameters = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1L, &parameters);
    struct iovec buffer = {page, sizeof page};
    syscall(SYS_io_uring_register, (long)ring, (long)IORING_REGISTER_BUFFERS, &buffer, 1L);
    /* The copy shows itself to be the MPI's. */
    (void)!dup(ring);
    close(ring);
#endif
}

/* Open MPI calls it whenever it waits. */
EXPORTED int sched_yield(void)
{
    Dl_info caller;
    bool is_mpi = dladdr(__builtin_return_address(0), &caller) &&
                  (strstr(caller.dli_fname, "libmpi.") || strstr(caller.dli_fname, "libopen-pal"));
    const char *device = getenv("TEST_DEVICE");
    if (is_mpi && device) {
        map_device(device);
    }
    if (is_mpi && getenv("TEST_PINS")) {
        pin_page();
    }
    return (int)syscall(SYS_sched_yield);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
EXPORTED int munmap(void *start, size_t size)
{
    const char *log = getenv("TEST_RELEASES");
    if ((uintptr_t)start % 2 == 1 && log) {
        int fd = open(log, O_WRONLY | O_APPEND | O_CREAT, 0600);
        dprintf(fd, "%p %zu\n", start, size);
        close(fd);
    }
    int (*next)(void *, size_t) = (int (*)(void *, size_t))dlsym(RTLD_NEXT, "munmap");
    return next(start, size);
}
