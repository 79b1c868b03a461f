/*
 * churn MIB [dontfork [shared]|still|sweep]: keeps rewriting that much memory, slice by slice, or
 * only one slice, or all at each step. A message is always on its way round the ranks, and each
 * step writes a line to log.RANK. A check looks at every word and every line.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/restart/orders.h"
#include "tests/programs/support/check.h"

#define SLICE_WORDS ((size_t)1 << 13)
#define SLICES_PER_MIB 16

static uint64_t *words;
static size_t slice_count;
static uint64_t *written_at; /* by slice */
static uint64_t step;
static char log_path[32];
static FILE *log_file;

static uint64_t word_for(size_t index, uint64_t at)
{
    return scramble(index + (at << 36) + ((uint64_t)world_rank << 32));
}

static void rewrite(size_t slice)
{
    written_at[slice] = step;
    for (size_t i = slice * SLICE_WORDS; i < (slice + 1) * SLICE_WORDS; i++) {
        words[i] = word_for(i, step);
    }
}

/* mremap() works only within one. */
static bool is_in_one_mapping(uintptr_t start, uintptr_t end)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    bool is_found = false;
    for (char line[8192]; !is_found && fgets(line, sizeof line, maps);) {
        char *rest = NULL;
        is_found = strtoull(line, &rest, 16) <= start && strtoull(rest + 1, NULL, 16) >= end;
    }
    fclose(maps);
    return is_found;
}

static void check(void)
{
    CHECK(is_in_one_mapping((uintptr_t)words, (uintptr_t)(words + slice_count * SLICE_WORDS / 2)));
    for (size_t i = 0; i < slice_count * SLICE_WORDS; i++) {
        CHECK(words[i] == word_for(i, written_at[i / SLICE_WORDS]));
    }
    CHECK(fflush(log_file) == 0);
    FILE *lines = fopen(log_path, "r");
    CHECK(lines);
    uint64_t count = 0;
    for (char line[32]; fgets(line, sizeof line, lines); count++) {
        CHECK_EQUAL(strtoull(line, NULL, 10), count);
    }
    CHECK_EQUAL(count, step);
    fclose(lines);
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    slice_count = (size_t)test_number(argv[1]) * SLICES_PER_MIB;
    size_t size = slice_count * SLICE_WORDS * sizeof *words;
    words = mmap(NULL, size, PROT_READ | PROT_WRITE,
                 (argc > 3 ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS, -1, 0);
    CHECK(words != MAP_FAILED);
    const char *mode = argc > 2 ? argv[2] : "";
    if (strcmp(mode, "dontfork") == 0) {
        CHECK(madvise(words, size / 2, MADV_DONTFORK) == 0);
    }
    written_at = test_allocate(slice_count, sizeof *written_at);
    for (size_t slice = 0; slice < slice_count; slice++) {
        rewrite(slice);
    }
    snprintf(log_path, sizeof log_path, "log.%d", world_rank);
    log_file = fopen(log_path, "w");
    CHECK(log_file);

    int next = (world_rank + 1) % world_size;
    int previous = (world_rank + world_size - 1) % world_size;
    for (bool goes_on = true; goes_on; step++) {
        uint64_t sent = step;
        uint64_t received = 0;
        MPI_Request request;
        MPI_Isend(&sent, 1, MPI_UINT64_T, next, 0, MPI_COMM_WORLD, &request);
        goes_on = orders_follow(check);
        rewrite(strcmp(mode, "still") == 0 ? 0 : step % slice_count);
        for (size_t slice = 0; strcmp(mode, "sweep") == 0 && slice < slice_count; slice++) {
            rewrite(slice);
        }
        fprintf(log_file, "%llu\n", (unsigned long long)step);
        CHECK(step % 4 != 0 || fflush(log_file) == 0);
        usleep(2000);
        MPI_Recv(&received, 1, MPI_UINT64_T, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(received, step);
    }
    MPI_Finalize();
    return 0;
}
