#include "libclient/mover/exchange.h"

#include <endian.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/must.h"
#include "libclient/mover/link.h"
#include "libclient/platform/io.h"
#include "libclient/store/spool.h"
#include "libclient/tier/folders.h"

/* A member may try several addresses of several others before it comes to this one. */
#define ARRIVAL_S (6 * LINK_HANDSHAKE_S)
/* Strangers count too, until their handshake fails. */
#define MOST_VISITORS (4 * MOST_MEMBERS)
/* In place of a segment's number: the sender's parity is durable. */
#define REQUEST_DONE UINT32_MAX

static struct {
    const Mover__Task *task;
    const struct group *group;
    const struct blob *blob;
    uint64_t segment_bytes;
    int listener;

    pthread_mutex_t mutex;
    pthread_cond_t has_changed;
    uint32_t visitors;
    uint32_t arrived;
    uint32_t done;
    uint32_t lost;
} server = {.mutex = PTHREAD_MUTEX_INITIALIZER, .has_changed = PTHREAD_COND_INITIALIZER};

static size_t block_at(uint64_t offset)
{
    uint64_t left = server.segment_bytes - offset;
    return left < BLOCK_BYTES ? (size_t)left : BLOCK_BYTES;
}

static void count(uint32_t *counter, int change)
{
    pthread_mutex_lock(&server.mutex);
    *counter += (uint32_t)change;
    pthread_cond_broadcast(&server.has_changed);
    pthread_mutex_unlock(&server.mutex);
}

static bool send_segment(struct link *link, uint32_t segment)
{
    AUTO_FREE uint8_t *block = must_alloc(BLOCK_BYTES, 1);
    bool is_sent = true;
    for (uint64_t offset = 0; offset < server.segment_bytes && is_sent; offset += BLOCK_BYTES) {
        struct error ignored;
        is_sent = blob_read(server.blob, block, block_at(offset),
                            segment * server.segment_bytes + offset, &ignored) == 0 &&
                  link_send(link, block, block_at(offset));
    }
    return is_sent;
}

/* Returns whether the member has finished. */
static bool serve_member(struct link *link)
{
    for (uint32_t request = 0; link_receive(link, &request, sizeof request);) {
        if (le32toh(request) == REQUEST_DONE) {
            return true;
        }
        if (!send_segment(link, le32toh(request))) {
            break;
        }
    }
    return false;
}

static void *serve_visitor(void *fd)
{
    struct link link;
    if (link_accept(&link, server.task, (int)(intptr_t)fd)) {
        count(&server.arrived, 1);
        count(serve_member(&link) ? &server.done : &server.lost, 1);
    }
    link_close(&link);
    count(&server.visitors, -1);
    return NULL;
}

static bool start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    return pthread_create(&thread, NULL, run, argument) == 0 && pthread_detach(thread) == 0;
}

static void *take_visitors(void *unused)
{
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&server.mutex);
        while (server.visitors >= MOST_VISITORS) {
            pthread_cond_wait(&server.has_changed, &server.mutex);
        }
        pthread_mutex_unlock(&server.mutex);
        int fd = accept(server.listener, NULL, NULL);
        if (fd < 0 && errno != EINTR && errno != ECONNABORTED) {
            return NULL;
        }
        count(&server.visitors, 1);
        if (fd < 0 || !start_thread(serve_visitor, (void *)(intptr_t)fd)) {
            close_indirect(&fd);
            count(&server.visitors, -1);
        }
    }
}

static int fail_for_link(struct error *error)
{
    return error_from_errno(error, "the link to another node of its group has failed");
}

static bool request(struct link *link, uint32_t number)
{
    uint32_t encoded = htole32(number);
    return link_send(link, &encoded, sizeof encoded);
}

static int code_stripe(struct link *links, uint32_t parity, struct spool *spool,
                       struct error *error)
{
    const struct group *group = server.group;
    uint32_t segments = group_segments(group);
    uint32_t stripe = stripe_with(group, group_place(group, server.task->node), segments + parity);
    AUTO_FREE uint8_t *blocks = must_alloc(segments, BLOCK_BYTES);
    uint8_t *sources[MOST_MEMBERS];
    uint32_t shards[MOST_MEMBERS];
    for (uint32_t shard = 0; shard < segments; shard++) {
        sources[shard] = blocks + shard * BLOCK_BYTES;
        shards[shard] = shard;
        if (!request(&links[stripe_member(group, stripe, shard)], shard)) {
            return fail_for_link(error);
        }
    }
    struct coder coder;
    coder_init(&coder, group, shards, segments + parity);
    for (uint64_t offset = 0; offset < server.segment_bytes; offset += BLOCK_BYTES) {
        size_t size = block_at(offset);
        for (uint32_t shard = 0; shard < segments; shard++) {
            if (!link_receive(&links[stripe_member(group, stripe, shard)], sources[shard], size)) {
                return fail_for_link(error);
            }
        }
        coder_run(&coder, sources, spool->tail, size);
        int result = spool_pace(spool, error);
        if (result < 0 || (result = spool_advance(spool, size, error)) < 0) {
            return result;
        }
    }
    return 0;
}

/* One that is cut short is not used, since its length is known. */
static int write_parity(struct link *links, struct error *error)
{
    struct arena *arena = arena_create();
    if (!arena) {
        return NO_MEMORY(error, "for parity");
    }
    struct path path = folders_parity_path(server.task->folder, server.task->node);
    struct spool spool;
    int result = spool_open(&spool, arena, (struct spool_place){.path = path.text}, error);
    for (uint32_t parity = 0; parity < server.group->redundancy && result == 0; parity++) {
        result = code_stripe(links, parity, &spool, error);
    }
    if (result == 0) {
        result = spool_finish(&spool, error);
    }
    spool_close(&spool);
    arena_destroy(arena);
    if (result < 0) {
        unlink(path.text);
        return result;
    }
    return io_sync_directory(server.task->folder, error);
}

/* It dials every member whatever happens, since a link that closes tells them of its failure. */
static int do_own_share(Mover__Post *const *posts, struct error *error)
{
    const struct group *group = server.group;
    struct link links[MOST_MEMBERS];
    int result = 0;
    for (uint32_t member = 0; member < group->size; member++) {
        uint32_t node = group_node(group, member);
        struct error trouble;
        links[member] = (struct link){.fd = -1};
        if (node != server.task->node &&
            link_dial(&links[member], server.task, node, posts[member], &trouble) < 0) {
            *error = trouble;
            result = -EHOSTUNREACH;
        }
    }
    if (result == 0) {
        result = write_parity(links, error);
    }
    for (uint32_t member = 0; member < group->size; member++) {
        if (result == 0 && links[member].fd >= 0) {
            request(&links[member], REQUEST_DONE);
        }
        link_close(&links[member]);
    }
    return result;
}

static int await_others(struct error *error)
{
    uint32_t others = server.group->size - 1;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += ARRIVAL_S;
    int waited = 0;
    pthread_mutex_lock(&server.mutex);
    while (server.done < others && server.lost == 0 && waited == 0) {
        waited = server.arrived < others
                     ? pthread_cond_timedwait(&server.has_changed, &server.mutex, &deadline)
                     : pthread_cond_wait(&server.has_changed, &server.mutex);
    }
    bool are_done = server.done >= others;
    pthread_mutex_unlock(&server.mutex);
    return are_done ? 0 : FAIL(error, EIO, "another node of its group has not stored its parity");
}

int exchange_run(const Mover__Task *task, const struct group *group, const struct blob *blob,
                 Mover__Post *const *posts, int listener, struct error *error)
{
    uint64_t largest = 0;
    for (uint32_t member = 0; member < group->size; member++) {
        if (posts[member]->n_addresses == 0) {
            return FAIL(error, EIO, "another node of its group has no use of its local disk");
        }
        largest = posts[member]->bytes > largest ? posts[member]->bytes : largest;
    }
    server.task = task;
    server.group = group;
    server.blob = blob;
    server.segment_bytes = group_segment_bytes(group, largest);
    server.listener = listener;
    if (!start_thread(take_visitors, NULL)) {
        return FAIL(error, EAGAIN, "cannot start a thread");
    }
    int result = do_own_share(posts, error);
    return result < 0 ? result : await_others(error);
}
