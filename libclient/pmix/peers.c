#include "libclient/pmix/peers.h"

#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

static struct {
    bool is_launched;
    pmix_proc_t self;
    uint32_t ranks;
    unsigned exchanges; /* each has a key of its own */
} peers;

static pmix_proc_t peer(pmix_rank_t rank)
{
    pmix_proc_t process = peers.self;
    process.rank = rank;
    return process;
}

int peers_open(int *rank, int *ranks, struct error *error)
{
    peers.ranks = 1;
    /* Elsewhere PMIx_Init may leave a job of one process, whatever the launcher has started. */
    peers.is_launched = getenv("PMIX_NAMESPACE") != NULL;
    if (!peers.is_launched && getenv("PMI_RANK")) {
        return FAIL(error, ENOTSUP,
                    "this launcher has no PMIx; use Open MPI's, or srun --mpi=pmix");
    }
    if (peers.is_launched) {
        pmix_status_t status = PMIx_Init(&peers.self, NULL, 0);
        pmix_proc_t everyone = peer(PMIX_RANK_WILDCARD);
        pmix_value_t *size = NULL;
        if (status == PMIX_SUCCESS) {
            status = PMIx_Get(&everyone, PMIX_JOB_SIZE, NULL, 0, &size);
        }
        if (status != PMIX_SUCCESS) {
            return FAIL(error, EIO, "cannot reach the launcher: %s", PMIx_Error_string(status));
        }
        peers.ranks = size->data.uint32;
        free(size);
    }
    *rank = (int)peers.self.rank;
    *ranks = (int)peers.ranks;
    return 0;
}

void peers_close(void)
{
    if (peers.is_launched) {
        PMIx_Finalize(NULL, 0);
    }
}

static void require(pmix_status_t status, const char *function)
{
    if (status != PMIX_SUCCESS) {
        fprintf(stderr, "ckptd: rank %u cannot reach the others: %s: %s\n", peers.self.rank,
                function, PMIx_Error_string(status));
        exit(EXIT_FAILURE);
    }
}

/* Publishes the bytes, unless they are NULL, and returns once every rank has. */
static void exchange(pmix_key_t key, void *bytes, size_t size)
{
    snprintf(key, sizeof(pmix_key_t), "ckptd.join.%u", peers.exchanges++);
    if (bytes) {
        pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size}};
        require(PMIx_Put(PMIX_GLOBAL, key, &value), "PMIx_Put");
    }
    require(PMIx_Commit(), "PMIx_Commit");
    pmix_proc_t everyone = peer(PMIX_RANK_WILDCARD);
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, {.flag = true}}};
    require(PMIx_Fence(&everyone, 1, &collect, 1), "PMIx_Fence");
}

static void fetch(const pmix_key_t key, pmix_rank_t rank, void *bytes, size_t size)
{
    pmix_proc_t source = peer(rank);
    pmix_value_t *value = NULL;
    require(PMIx_Get(&source, key, NULL, 0, &value), "PMIx_Get");
    bool fits = value->type == PMIX_BYTE_OBJECT && value->data.bo.size == size;
    require(fits ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH, "PMIx_Get");
    memcpy(bytes, value->data.bo.bytes, size);
    free(value->data.bo.bytes);
    free(value);
}

void peers_broadcast(void *bytes, size_t size, int root)
{
    if (peers.ranks == 1) {
        return;
    }
    pmix_key_t key;
    bool is_root = peers.self.rank == (pmix_rank_t)root;
    exchange(key, is_root ? bytes : NULL, size);
    if (!is_root) {
        fetch(key, (pmix_rank_t)root, bytes, size);
    }
}

/* Rank 0 reads everyone's, which keeps the number of reads linear. */
void peers_maximum(uint64_t *values, size_t count)
{
    if (peers.ranks == 1) {
        return;
    }
    pmix_key_t key;
    AUTO_FREE uint64_t *theirs = must_alloc(count, sizeof *theirs);
    exchange(key, values, count * sizeof *values);
    for (pmix_rank_t rank = 1; rank < peers.ranks && peers.self.rank == 0; rank++) {
        fetch(key, rank, theirs, count * sizeof *theirs);
        for (size_t i = 0; i < count; i++) {
            values[i] = theirs[i] > values[i] ? theirs[i] : values[i];
        }
    }
    peers_broadcast(values, count * sizeof *values, 0);
}
