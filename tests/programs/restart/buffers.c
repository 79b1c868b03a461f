/*
 * Passes large messages round the ranks, from buffers whose pages are replaced between one message
 * and the next, in each way that there is. A network that still uses the old pages gives a wrong
 * message. Each way has a size of its own, and a check prints where rank 0's buffers were.
 */
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "common/memory.h"
#include "tests/programs/restart/orders.h"
#include "tests/programs/support/check.h"

#define LEAST_BYTES ((size_t)256 << 10)
#define SIZE_STEP_BYTES ((size_t)64 << 10)

static void *map(void *place, size_t size, int flags)
{
    void *start =
        mmap(place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Each gives a buffer of new pages, where the old one was if it can. The old one may be NULL. */

static void *by_free(void *old, size_t size)
{
    free(old);
    return test_allocate(size, 1);
}

static void *by_munmap(void *old, size_t size)
{
    CHECK(!old || munmap(old, size) == 0);
    return map(old, size, 0);
}

static void *by_madvise(void *old, size_t size)
{
    CHECK(!old || madvise(old, size, MADV_DONTNEED) == 0);
    return old ? old : map(NULL, size, 0);
}

static void *by_mmap(void *old, size_t size)
{
    return map(old, size, old ? MAP_FIXED : 0);
}

static void *by_mremap(void *old, size_t size)
{
    size_t kept = SIZE_STEP_BYTES;
    void *start = old ? mremap(old, size, kept, 0) : map(NULL, kept, 0);
    start = mremap(start, kept, size, MREMAP_MAYMOVE);
    CHECK(start != MAP_FAILED);
    return start;
}

static void *by_shmdt(void *old, size_t size)
{
    CHECK(!old || shmdt(old) == 0);
    int id = shmget(IPC_PRIVATE, size, 0600);
    void *start = shmat(id, NULL, 0);
    CHECK(start != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0);
    return start;
}

static void *by_shmat(void *old, size_t size)
{
    int id = shmget(IPC_PRIVATE, size, 0600);
    void *start = shmat(id, old, old ? SHM_REMAP : 0);
    CHECK(start != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0);
    return start;
}

/* As malloc() trims its heap. */
static void *by_brk(void *old, size_t size)
{
    CHECK(!old || (char *)old + size != sbrk(0) || brk(old) == 0);
    void *start = sbrk((intptr_t)size);
    CHECK((intptr_t)start != -1);
    return start;
}

static struct way {
    const char *name;
    void *(*renew)(void *old, size_t size);
    uint64_t *buffer;
} ways[] = {
    {"free", by_free, NULL},   {"munmap", by_munmap, NULL}, {"madvise", by_madvise, NULL},
    {"mmap", by_mmap, NULL},   {"mremap", by_mremap, NULL}, {"shmdt", by_shmdt, NULL},
    {"shmat", by_shmat, NULL}, {"brk", by_brk, NULL},
};

static size_t size_of(const struct way *way)
{
    return LEAST_BYTES + (size_t)(way - ways) * SIZE_STEP_BYTES;
}

static void pass_message(struct way *way)
{
    static uint64_t count;
    static uint64_t received[(LEAST_BYTES + COUNT_OF(ways) * SIZE_STEP_BYTES) / sizeof(uint64_t)];
    test_set_subject(way->name);
    int words = (int)(size_of(way) / sizeof(uint64_t));
    way->buffer = way->renew(way->buffer, size_of(way));
    count++;
    for (int i = 0; i < words; i++) {
        way->buffer[i] = (count << 32) + (uint64_t)i;
    }
    MPI_Sendrecv(way->buffer, words, MPI_UINT64_T, (world_rank + 1) % world_size, 0, received,
                 words, MPI_UINT64_T, (world_rank + world_size - 1) % world_size, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < words; i++) {
        CHECK_EQUAL(received[i], (count << 32) + (uint64_t)i);
    }
}

static void check(void)
{
    for (struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        pass_message(way);
        if (world_rank == 0) {
            printf("%s had %p %zu\n", way->name, (void *)way->buffer, size_of(way));
        }
        pass_message(way);
    }
}

int main(int argc, char **argv)
{
    /* Otherwise malloc() would soon keep what is freed. */
    mallopt(M_MMAP_THRESHOLD, LEAST_BYTES / 2);
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    for (size_t turn = 0; orders_follow(check); turn++) {
        pass_message(&ways[turn % COUNT_OF(ways)]);
    }
    return MPI_Finalize();
}
