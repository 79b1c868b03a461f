#include "libclient/runtime/fence.h"

#include <inttypes.h>
#include <pmix.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "libclient/runtime/half.h"

/* The one that the MPI has loaded. Linking to it would make ours win, and break the MPI's. */
#define PMIX_SONAME "libpmix.so.2"

enum {
    READ_TIMEOUT_S = 10,
    CLOSE_TIMEOUT_S = 30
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
    if (!half_getenv("PMIX_NAMESPACE") || !bind_library()) {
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

/* Two keys in turn: a new one for each round would make each fence slower than the last. */
static const char *key_of_fence(uint64_t number)
{
    static const pmix_key_t keys[] = {"ckptd.bookmarks.0", "ckptd.bookmarks.1"};
    return keys[number % 2];
}

/* The round's number goes in front, so that a reader can tell a stale value. */
static int publish(uint64_t round, ProtobufCBinaryData blob, struct error *error)
{
    size_t size = sizeof round + blob.len;
    AUTO_FREE char *bytes = must_alloc(size, 1);
    memcpy(bytes, &round, sizeof round);
    memcpy(bytes + sizeof round, blob.data, blob.len);

    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size}};
    const char *key = key_of_fence(fence.count + 1);
    pmix_status_t status = HALF_CALL(pmix.put(PMIX_GLOBAL, key, &value));
    if (status != PMIX_SUCCESS) {
        return fail("PMIx_Put", status, error);
    }
    status = HALF_CALL(pmix.commit());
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

static bool is_of_round(const pmix_value_t *value, uint64_t round)
{
    return value->type == PMIX_BYTE_OBJECT && value->data.bo.size >= sizeof round &&
           memcmp(value->data.bo.bytes, &round, sizeof round) == 0;
}

int fence_read(uint64_t round, uint32_t publisher, ProtobufCBinaryData *blob, struct error *error)
{
    /* It takes both of the first two to get past every launcher's cache. */
    pmix_info_t options[] = {
        {.key = PMIX_DATA_SCOPE, .value = {PMIX_SCOPE, .data.scope = PMIX_REMOTE}},
        {.key = PMIX_GET_REFRESH_CACHE, .value = {PMIX_BOOL, .data.flag = true}},
        {.key = PMIX_TIMEOUT, .value = {PMIX_INT, .data.integer = READ_TIMEOUT_S}},
    };
    pmix_proc_t source = fence.everyone;
    source.rank = publisher;
    const char *key = key_of_fence(fence.count);
    pmix_value_t *value = NULL;
    pmix_status_t status = HALF_CALL(pmix.get(&source, key, options, COUNT_OF(options), &value));
    if (status != PMIX_SUCCESS) {
        return fail("PMIx_Get", status, error);
    }
    int result = 0;
    if (is_of_round(value, round)) {
        blob->len = value->data.bo.size - sizeof round;
        blob->data = must_copy(value->data.bo.bytes + sizeof round, blob->len, 1);
    } else {
        fence.usable = false;
        result =
            FAIL(error, ESTALE,
                 "PMIx gave stale bookmarks of rank %" PRIu32 "; later rounds will do without it",
                 publisher);
    }
    free_value(value);
    return result;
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
