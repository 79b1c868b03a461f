/* Holds a file in each way that an image keeps, changes all at each step, and checks them at each.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/programs/restart/orders.h"
#include "tests/programs/support/check.h"

enum {
    HIGH_FD = 700,
    INPUT_BYTES = 1 << 20
};

static uint64_t step;
static int appended_fd;
static int rewritten_fd;
static int unlinked_fd;
static int input_fd;
static int patched_fd;
static int folder_fd;
static int null_fd;
static uint64_t *mapped_file;
static uint64_t *shared_memory;

static int create(const char *name, int flags)
{
    int fd = open(name, flags | O_CREAT | O_TRUNC, 0640);
    CHECK(fd >= 0);
    return fd;
}

static void put(int fd, uint64_t value)
{
    CHECK_EQUAL(pwrite(fd, &value, sizeof value, 0), sizeof value);
}

static uint64_t get(int fd)
{
    uint64_t value = 0;
    CHECK_EQUAL(pread(fd, &value, sizeof value, 0), sizeof value);
    return value;
}

static uint64_t get_by_name(const char *name)
{
    int fd = open(name, O_RDONLY);
    uint64_t value = get(fd);
    close(fd);
    return value;
}

static uint64_t *map_shared(int fd)
{
    void *start = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE,
                       MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Before any library's constructor, and so before the layer's. */
static void open_early(void)
{
    null_fd = open("/dev/null", O_WRONLY);
}
static __attribute__((used, section(".preinit_array"))) void (*const early)(void) = open_early;

static void open_all(void)
{
    char folder[64];
    snprintf(folder, sizeof folder, "rank %d\tnaïve\n\xff", world_rank);
    CHECK(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
    folder_fd = open(".", O_RDONLY | O_DIRECTORY);

    appended_fd = create("appended", O_WRONLY);
    CHECK_EQUAL(dup3(appended_fd, HIGH_FD, O_CLOEXEC), HIGH_FD);
    CHECK(fcntl(appended_fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 5}) == 0);
    rewritten_fd = create("rewritten", O_RDWR);
    CHECK(flock(rewritten_fd, LOCK_EX) == 0);
    unlinked_fd = create("unlinked", O_RDWR);
    CHECK(unlink("unlinked") == 0);
    patched_fd = create("patched", O_WRONLY);

    int fd = create("input", O_WRONLY);
    CHECK(ftruncate(fd, INPUT_BYTES) == 0 && close(fd) == 0);
    input_fd = open("input", O_RDONLY);

    fd = create("mapped", O_RDWR);
    put(fd, 0);
    mapped_file = map_shared(fd);
    close(fd);
    shared_memory = map_shared(-1);
}

static void write_all(void)
{
    put(rewritten_fd, step);
    put(unlinked_fd, step);
    put(patched_fd, step);
    *mapped_file = step;
    *shared_memory = step;
}

static void check_contents(void)
{
    struct stat status;
    CHECK(fstatat(folder_fd, "appended", &status, 0) == 0);
    CHECK_EQUAL(status.st_size, step);
    CHECK_EQUAL(lseek(appended_fd, 0, SEEK_CUR), step);
    CHECK_EQUAL(lseek(HIGH_FD, 0, SEEK_CUR), step);
    CHECK_EQUAL(lseek(input_fd, 0, SEEK_CUR), step);
    CHECK_EQUAL(get(rewritten_fd), step);
    CHECK_EQUAL(get(unlinked_fd), step);
    CHECK_EQUAL(get_by_name("rewritten"), step);
    CHECK_EQUAL(get_by_name("patched"), step);
    CHECK_EQUAL(get_by_name("mapped"), step);
    CHECK_EQUAL(*shared_memory, step);
    CHECK(access("unlinked", F_OK) < 0);
    CHECK_EQUAL(write(null_fd, "x", 1), 1);
    CHECK_EQUAL(fcntl(HIGH_FD, F_GETFD), FD_CLOEXEC);
    CHECK_EQUAL(fcntl(appended_fd, F_GETFD), 0);
}

/* Locks only show to another process, and so does sharing. */
static void check_from_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        struct flock lock = {.l_type = F_WRLCK};
        CHECK(fcntl(appended_fd, F_GETLK, &lock) == 0 && lock.l_type == F_WRLCK);
        CHECK_EQUAL(lock.l_start, 5);
        CHECK(flock(open("rewritten", O_RDONLY), LOCK_SH | LOCK_NB) < 0);
        ++*shared_memory;
        _exit(0);
    }
    int status = -1;
    CHECK_EQUAL(wait(&status), child);
    CHECK_EQUAL(status, 0);
    CHECK_EQUAL(--*shared_memory, step);
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    open_all();
    write_all();
    while (orders_follow(check_from_child)) {
        check_contents();
        char byte = 'x';
        CHECK_EQUAL(write(step % 2 ? appended_fd : HIGH_FD, &byte, 1), 1);
        CHECK_EQUAL(read(input_fd, &byte, 1), 1);
        step++;
        write_all();
        /* Standard input comes a byte a step, and is the alphabet over and over. */
        if (world_rank == 0 && read(STDIN_FILENO, &byte, 1) == 1) {
            CHECK_EQUAL(byte, 'a' + (step - 1) % 26);
        }
        usleep(2000);
    }
    MPI_Finalize();
    return 0;
}
