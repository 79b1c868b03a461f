#include "libclient/rank/agent/fence.h"

#include <inttypes.h>
#include <pmix.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/settings/settings.h"
#include "libclient/rank/split/half.h"
#include "proto/frame.h"

/* The one that the MPI has loaded. Linking to it would make ours win, and break the MPI's. */
#define PMIX_SONAME "libpmix.so.2"

enum {
    READ_TIMEOUT_S = 10,
    CLOSE_TIMEOUT_S = 30,
    /* Small, because launchers leak what each fence collects. */
    SMALLEST_VALUE_SIZE = 64
};

struct value_header {
    uint64_t round; /* so that a reader can tell a stale value */
    uint64_t blob_size;
};

static struct {
    __typeof__(PMIx_Init) *init;
    __typeof__(PMIx_Finalize) *finalize;
    __typeof__(PMIx_Put) *put;
    __typeof__(PMIx_Commit) *commit;
    __typeof__(PMIx_Fence_nb) *fence_nb;
    __typeof__(PMIx_Get) *get;
    __typeof__(PMIx_Error_string) *error_string;
    __typeof__(free) *free;
} pmix;

static struct fence_state {
    bool initialised;
    bool usable;
    pmix_proc_t everyone;
    int done_fd;
    uint64_t count;
    _Atomic bool pending;
    _Atomic pmix_status_t status;
} fence = {.done_fd = -1};

static bool bind_library(void)
{
    pmix.init = half_library_symbol(PMIX_SONAME, "PMIx_Init");
    pmix.finalize = half_library_symbol(PMIX_SONAME, "PMIx_Finalize");
    pmix.put = half_library_symbol(PMIX_SONAME, "PMIx_Put");
    pmix.commit = half_library_symbol(PMIX_SONAME, "PMIx_Commit");
    pmix.fence_nb = half_library_symbol(PMIX_SONAME, "PMIx_Fence_nb");
    pmix.get = half_library_symbol(PMIX_SONAME, "PMIx_Get");
    pmix.error_string = half_library_symbol(PMIX_SONAME, "PMIx_Error_string");
    pmix.free = half_restarted ? half_library_symbol("libc.so.6", "free") : (void *)free;
    return pmix.init && pmix.finalize && pmix.put && pmix.commit && pmix.fence_nb && pmix.get &&
           pmix.error_string && pmix.free;
}

static void free_from_pmix(void *block)
{
    HALF_CALL((pmix.free(block), 0));
}

static void free_value(pmix_value_t *value)
{
    if (value->type == PMIX_BYTE_OBJECT) {
        free_from_pmix(value->data.bo.bytes);
    }
    free_from_pmix(value);
}

static int fail(const char *function, pmix_status_t status, struct error *error)
{
    fence.usable = false;
    const char *cause = HALF_CALL(pmix.error_string(status));
    return FAIL(error, EIO, "%s failed: %s; later rounds will do without PMIx", function, cause);
}

static bool spans_job(int ranks)
{
    pmix_value_t *size = NULL;
    if (HALF_CALL(pmix.get(&fence.everyone, PMIX_JOB_SIZE, NULL, 0, &size)) != PMIX_SUCCESS) {
        return false;
    }
    bool spans = size->type == PMIX_UINT32 && size->data.uint32 == (uint32_t)ranks;
    free_value(size);
    return spans;
}

void fence_open(int rank, int ranks)
{
    /* Under other launchers PMIx_Init leaves a job of one process, whose fences all "succeed". */
    if (!launcher_getenv("PMIX_NAMESPACE") || !bind_library()) {
        return;
    }
    pmix_proc_t self;
    if (HALF_CALL(pmix.init(&self, NULL, 0)) != PMIX_SUCCESS) {
        return;
    }
    fence.initialised = true;
    fence.everyone = self;
    fence.everyone.rank = PMIX_RANK_WILDCARD;
    fence.done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fence.done_fd >= 0) {
        half_own_fd(fence.done_fd);
        fence.usable = self.rank == (pmix_rank_t)rank && spans_job(ranks);
    }
}

bool fence_is_usable(void)
{
    return fence.usable;
}

/*
 * A key's value never changes its size: when it does, PMIx 4 goes on serving the old one. So each
 * size has its own key, and a blob that does not fit the smallest is also published under a larger.
 * Two such keys take turns, since a new one for each round would make each fence slower than the
 * last.
 */
static void name_key(pmix_key_t key, uint64_t fence_number, size_t value_size)
{
    snprintf(key, sizeof(pmix_key_t), "ckptd.bookmarks.%d.%zu", (int)(fence_number % 2),
             value_size);
}

static size_t value_size_for(uint64_t blob_size)
{
    size_t size = SMALLEST_VALUE_SIZE;
    while (size < FRAME_LIMIT && size - sizeof(struct value_header) < blob_size) {
        size *= 2;
    }
    return size;
}

static int publish(uint64_t round, ProtobufCBinaryData blob, struct error *error)
{
    struct value_header header = {.round = round, .blob_size = blob.len};
    size_t size = value_size_for(blob.len);
    if (blob.len > size - sizeof header) {
        return fail("PMIx_Put", PMIX_ERR_OUT_OF_RESOURCE, error);
    }
    AUTO_FREE char *bytes = try_alloc(size, 1);
    if (!bytes) {
        return NO_MEMORY(error, "to publish the bookmarks");
    }
    memcpy(mempcpy(bytes, &header, sizeof header), blob.data, blob.len);

    const size_t sizes[] = {SMALLEST_VALUE_SIZE, size};
    for (size_t i = 0; i < (size > SMALLEST_VALUE_SIZE ? 2 : 1); i++) {
        pmix_key_t key;
        name_key(key, fence.count + 1, sizes[i]);
        pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, sizes[i]}};
        pmix_status_t status = HALF_CALL(pmix.put(PMIX_GLOBAL, key, &value));
        if (status != PMIX_SUCCESS) {
            return fail("PMIx_Put", status, error);
        }
    }
    pmix_status_t status = HALF_CALL(pmix.commit());
    return status == PMIX_SUCCESS ? 0 : fail("PMIx_Commit", status, error);
}

/* On a thread of PMIx's, which after a restart has no thread-local storage in this half. */
static void on_fence_complete(pmix_status_t status, void *unused)
{
    (void)unused;
    uint64_t one = 1;
    int fd = fence.done_fd;
    fence.status = status;
    fence.pending = false;
    syscall(SYS_write, fd, &one, sizeof one);
}

static int start_fence(struct error *error)
{
    static pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                  .value = {PMIX_BOOL, .data.flag = true}};
    fence.count++;
    fence.pending = true;
    pmix_status_t status =
        HALF_CALL(pmix.fence_nb(&fence.everyone, 1, &collect, 1, on_fence_complete, NULL));
    if (status == PMIX_SUCCESS) {
        return 0;
    }
    fence.status = PMIX_SUCCESS;
    fence.pending = false;
    return status == PMIX_OPERATION_SUCCEEDED ? 0 : fail("PMIx_Fence", status, error);
}

int fence_enter(uint64_t round, ProtobufCBinaryData blob, struct error *error)
{
    if (!fence.usable) {
        return FAIL(error, ENOTSUP, "was ordered into a PMIx fence, and has no usable PMIx");
    }
    int result = blob.len > 0 ? publish(round, blob, error) : 0;
    return result < 0 ? result : start_fence(error);
}

int fence_poll(struct error *error)
{
    eventfd_t rings;
    eventfd_read(fence.done_fd, &rings);
    if (fence.pending) {
        return 0;
    }
    return fence.status == PMIX_SUCCESS ? 1 : fail("PMIx_Fence", fence.status, error);
}

int fence_fd(void)
{
    return fence.done_fd;
}

/* Before PMIx 3.2 it is unknown, and then ignored. */
#ifndef PMIX_GET_REFRESH_CACHE
#define PMIX_GET_REFRESH_CACHE "pmix.get.refresh"
#endif

/* Gives the blob's size, and its bytes too if a value of this size holds them all. */
static int read_value(uint64_t round, uint32_t publisher, size_t size, ProtobufCBinaryData *blob,
                      struct error *error)
{
    /* It takes both of the first two to get past every launcher's cache. */
    pmix_info_t options[] = {
        {.key = PMIX_DATA_SCOPE, .value = {PMIX_SCOPE, .data.scope = PMIX_REMOTE}},
        {.key = PMIX_GET_REFRESH_CACHE, .value = {PMIX_BOOL, .data.flag = true}},
        {.key = PMIX_TIMEOUT, .value = {PMIX_INT, .data.integer = READ_TIMEOUT_S}},
    };
    pmix_proc_t source = fence.everyone;
    source.rank = publisher;
    pmix_key_t key;
    name_key(key, fence.count, size);
    pmix_value_t *value = NULL;
    pmix_status_t status = HALF_CALL(pmix.get(&source, key, options, COUNT_OF(options), &value));
    if (status != PMIX_SUCCESS) {
        return fail("PMIx_Get", status, error);
    }
    struct value_header header = {0};
    if (value->type == PMIX_BYTE_OBJECT && value->data.bo.size == size) {
        memcpy(&header, value->data.bo.bytes, sizeof header);
    }
    blob->len = header.blob_size;
    bool is_whole = header.round == round && blob->len <= size - sizeof header;
    if (is_whole) {
        blob->data = try_copy(value->data.bo.bytes + sizeof header, blob->len, 1);
    }
    free_value(value);
    if (is_whole && !blob->data) {
        return NO_MEMORY(error, "for the other nodes' bookmarks");
    }
    if (header.round != round) {
        fence.usable = false;
        return FAIL(error, ESTALE,
                    "PMIx gave stale bookmarks of rank %" PRIu32
                    "; later rounds will do without it",
                    publisher);
    }
    return 0;
}

int fence_read(uint64_t round, uint32_t publisher, ProtobufCBinaryData *blob, struct error *error)
{
    *blob = (ProtobufCBinaryData){0};
    int result = read_value(round, publisher, SMALLEST_VALUE_SIZE, blob, error);
    if (result == 0 && !blob->data) {
        result = read_value(round, publisher, value_size_for(blob->len), blob, error);
    }
    return result == 0 && !blob->data ? fail("PMIx_Get", PMIX_ERR_UNPACK_FAILURE, error) : result;
}

void fence_abandon(void)
{
    if (fence.pending) {
        fence.usable = false;
    }
}

uint64_t fence_count(void)
{
    return fence.count;
}

static bool await_fence(uint64_t deadline_ns)
{
    struct pollfd done = {.fd = fence.done_fd, .events = POLLIN};
    struct error ignored;
    while (fence.pending && clock_now_ns() < deadline_ns) {
        poll(&done, 1, deadline_poll_ms(deadline_ns));
        fence_poll(&ignored);
    }
    return !fence.pending;
}

void fence_close(uint64_t highest_count)
{
    if (!fence.initialised) {
        return;
    }
    uint64_t deadline_ns = deadline_after(clock_now_ns(), CLOSE_TIMEOUT_S * NS_PER_S);
    struct error ignored;
    while (await_fence(deadline_ns) && fence.count < highest_count) {
        start_fence(&ignored);
    }
    /* The descriptor stays open, since PMIx's thread may still be about to write to it. */
    HALF_CALL(pmix.finalize(NULL, 0));
    fence.initialised = false;
    fence.usable = false;
}

void fence_forget(void)
{
    if (fence.done_fd >= 0) {
        half_disown_fd(fence.done_fd);
    }
    fence = (struct fence_state){.done_fd = -1};
}
