/*
 * memory MIB [read|protect]
 *
 * Holds so much random memory in each rank, or with "read" what an earlier "write" stored. With
 * "protect" that memory is a region. It then obeys the driver's commands, which are the texts of
 * the symbolic links command.1, command.2 and so on. Rank 0 answers each with "done N SECONDS", the
 * longest that any rank took.
 *
 *   write    writes and syncs the memory, as plainly as can be; write:FOLDER does it there
 *   direct   does that past the page cache
 *   change   changes 1% of it, in one stretch
 *   sweep    rewrites all of it, over and over, until the next command. Its answer is the time that
 *            it lost against its median speed
 *   nibble   the same, but it keeps to 1% of it
 *   quit
 */
#include "tests/programs/support/check.h"

#include <assert.h>
#include <ckptclient.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORDS_PER_MIB = (1 << 20) / sizeof(uint64_t),
    MOST_SWEEPS = 100000,
    NAME_SIZE = 32,
    PAGE_SIZE = 4096
};

static uint64_t *words;
static size_t word_count;
static bool has_region;

static void poll_mpi(void)
{
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void fill(size_t first, size_t count)
{
    static uint64_t state = 88172645463325252;
    for (size_t i = first; i < first + count; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        words[i] = state + (uint64_t)world_rank;
    }
}

static void transfer(const char *folder, int flags)
{
    char name[2 * NAME_SIZE];
    snprintf(name, sizeof(name), "%s/plain.%d", folder, world_rank);
    int fd = open(name, flags, 0600);
    char *bytes = (char *)words;
    for (size_t done = 0, size = word_count * sizeof(*words); done < size;) {
        ssize_t count = flags == O_RDONLY ? read(fd, bytes + done, size - done)
                                          : write(fd, bytes + done, size - done);
        CHECK(count > 0);
        done += (size_t)count;
    }
    CHECK(flags == O_RDONLY || fsync(fd) == 0);
    close(fd);
}

static ssize_t read_command(int number, char command[NAME_SIZE])
{
    char name[NAME_SIZE];
    snprintf(name, sizeof(name), "command.%d", number);
    memset(command, 0, NAME_SIZE);
    return readlink(name, command, NAME_SIZE - 1);
}

static int compare_times(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* In step, so that all ranks pass the same number of safepoints. */
static bool has_come(int number, char command[NAME_SIZE])
{
    int is_there = read_command(number, command) >= 0;
    if (has_region) {
        MPI_Allreduce(MPI_IN_PLACE, &is_there, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
        CHECK(ckpt_safepoint() >= 0);
    }
    return is_there;
}

static double sweep_until_command(int number, size_t changed_mib)
{
    static double times[MOST_SWEEPS];
    assert(changed_mib > 0);
    size_t count = 0;
    double total = 0;
    for (bool is_over = false; count < MOST_SWEEPS && !is_over;) {
        double start = MPI_Wtime();
        for (size_t mib = 0; mib < word_count / WORDS_PER_MIB; mib++) {
            uint64_t *first = words + mib % changed_mib * WORDS_PER_MIB;
            for (size_t i = 0; i < WORDS_PER_MIB; i++) {
                first[i]++;
            }
            poll_mpi();
        }
        char command[NAME_SIZE];
        is_over = has_come(number, command);
        times[count] = MPI_Wtime() - start;
        total += times[count++];
    }
    qsort(times, count, sizeof(*times), compare_times);
    return total - (double)count * times[count / 2];
}

static double obey(const char *command, int number)
{
    double start = MPI_Wtime();
    if (strcmp(command, "sweep") == 0) {
        return sweep_until_command(number + 1, word_count / WORDS_PER_MIB);
    }
    if (strcmp(command, "nibble") == 0) {
        return sweep_until_command(number + 1, word_count / WORDS_PER_MIB / 100 + 1);
    }
    if (strcmp(command, "write") == 0) {
        transfer(".", O_WRONLY | O_CREAT | O_EXCL);
    } else if (strncmp(command, "write:", strlen("write:")) == 0) {
        transfer(command + strlen("write:"), O_WRONLY | O_CREAT | O_EXCL);
    } else if (strcmp(command, "direct") == 0) {
        transfer(".", O_WRONLY | O_CREAT | O_EXCL | O_DIRECT);
    } else if (strcmp(command, "change") == 0) {
        fill(word_count / 100 * (size_t)(number % 100), word_count / 100);
    }
    return MPI_Wtime() - start;
}

static void await_command(int number, char command[NAME_SIZE])
{
    while (!has_come(number, command)) {
        poll_mpi();
        usleep(200);
    }
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    CHECK(argc >= 2);
    word_count = (size_t)test_number(argv[1]) * WORDS_PER_MIB;
    words = aligned_alloc(PAGE_SIZE, word_count * sizeof(*words));
    CHECK(words != NULL);
    if (argc > 2 && strcmp(argv[2], "read") == 0) {
        transfer(".", O_RDONLY);
    } else {
        fill(0, word_count);
    }
    has_region = argc > 2 && strcmp(argv[2], "protect") == 0;
    if (has_region) {
        CHECK(ckpt_protect("words", words, word_count * sizeof(*words)) == 0);
        CHECK(ckpt_restore() == 0);
    }

    char command[NAME_SIZE] = "";
    for (int number = 1; strcmp(command, "quit") != 0; number++) {
        await_command(number, command);
        double seconds = obey(command, number);
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        if (world_rank == 0) {
            printf("done %d %f\n", number, seconds);
            fflush(stdout);
        }
    }
    return MPI_Finalize();
}
