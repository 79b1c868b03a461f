/*
 * The least that an exchange of bookmarks through PMIx can cost: every rank publishes a few bytes
 * and enters a fence, and rank 0 reads them all. Rank 0 prints each round's nanoseconds. It uses no
 * MPI. Rounds start 20 ms apart, as a job's do in the benchmark: the launcher is then not already
 * awake. That takes one clock, which fake nodes have.
 */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROUNDS = 100,
    PERIOD_NS = 20000000
};

static void check(pmix_status_t status, const char *what)
{
    if (status != PMIX_SUCCESS) {
        fprintf(stderr, "%s: %s\n", what, PMIx_Error_string(status));
        exit(EXIT_FAILURE);
    }
}

static void run_round(const pmix_proc_t *self, uint32_t ranks, uint32_t round)
{
    const char *key = round % 2 ? "bench.odd" : "bench.even";
    pmix_value_t value = {.type = PMIX_UINT32, .data.uint32 = round};
    check(PMIx_Put(PMIX_GLOBAL, key, &value), "put");
    check(PMIx_Commit(), "commit");
    pmix_proc_t peer = *self;
    peer.rank = PMIX_RANK_WILDCARD;
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                           .value = {.type = PMIX_BOOL, .data.flag = true}};
    check(PMIx_Fence(&peer, 1, &collect, 1), "fence");

    pmix_info_t fresh[] = {
        {.key = PMIX_DATA_SCOPE, .value = {.type = PMIX_SCOPE, .data.scope = PMIX_REMOTE}},
        {.key = PMIX_GET_REFRESH_CACHE, .value = {.type = PMIX_BOOL, .data.flag = true}},
    };
    for (peer.rank = 1; self->rank == 0 && peer.rank < ranks; peer.rank++) {
        pmix_value_t *found = NULL;
        check(PMIx_Get(&peer, key, fresh, 2, &found), "get");
        check(found->data.uint32 == round ? PMIX_SUCCESS : PMIX_ERROR, "a stale value");
        free(found);
    }
}

static void sleep_until_next_period(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct timespec rest = {.tv_nsec = PERIOD_NS - now.tv_nsec % PERIOD_NS};
    nanosleep(&rest, NULL);
}

int main(void)
{
    pmix_proc_t self;
    check(PMIx_Init(&self, NULL, 0), "init");
    pmix_proc_t job = self;
    job.rank = PMIX_RANK_WILDCARD;
    pmix_value_t *size = NULL;
    check(PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &size), "the job's size");
    for (uint32_t round = 0; round < ROUNDS; round++) {
        struct timespec start;
        struct timespec end;
        sleep_until_next_period();
        clock_gettime(CLOCK_MONOTONIC, &start);
        run_round(&self, size->data.uint32, round);
        clock_gettime(CLOCK_MONOTONIC, &end);
        if (self.rank == 0) {
            printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
        }
    }
    check(PMIx_Fence(&job, 1, NULL, 0), "the last fence");
    free(size);
    return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
