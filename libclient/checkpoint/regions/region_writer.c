#include "libclient/checkpoint/regions/region_writer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/memory.h"
#include "libclient/checkpoint/core/directory.h"
#include "libclient/checkpoint/core/staging.h"
#include "libclient/checkpoint/regions/registry.h"
#include "libclient/platform/thread.h"
#include "libclient/rank/agent/session.h"
#include "libclient/store/catalog.h"
#include "libclient/store/part_writer.h"

#define LONGEST_WRITE (16 * CHUNK_BYTES)

enum {
    RESULT_PENDING = 0,
    RESULT_DURABLE = 1
};

/* Some bytes to be written. The pieces of the messages' payloads make up one blob. */
struct piece {
    const uint8_t *bytes;
    size_t size;
};

/* The agent and the thread each hold it. A thread that is stuck in I/O must not hold up the agent.
 */
struct capture {
    atomic_int holders;
    struct arena *arena; /* holds what the fields point at, except for `copy` */
    struct spool_place place;
    const char *previous_path;
    Store__Part previous_part;
    uint64_t snapshot;
    bool compresses;

    Store__Regions contents;
    struct piece *pieces; /* one for each region, and then one for each message */
    size_t piece_count;
    uint64_t total_bytes;
    struct staging copy;

    int done_fd;
    _Atomic uint64_t written_bytes;
    atomic_bool is_abandoned;
    atomic_int result;
    uint64_t cpu_ns;
    struct error error;
    Store__Part part;
};

static struct capture *current;

/* The last file that this process made durable. */
static struct {
    uint64_t snapshot;
    Store__Part part;
} saved;

static void release(struct capture *capture)
{
    if (atomic_fetch_sub(&capture->holders, 1) > 1) {
        return;
    }
    if (capture->is_abandoned) {
        spool_remove(capture->place);
    }
    if (capture->done_fd >= 0) {
        close(capture->done_fd);
    }
    staging_free(&capture->copy);
    arena_destroy(capture->arena);
    free(capture->pieces);
    free(capture);
}

/* Stores the next bytes of a piece, which begin at `position` of the blob, and gives their count.
 */
static int write_some(struct capture *capture, struct part_writer *file, struct piece rest,
                      uint64_t position, uint64_t blob_size, size_t *count)
{
    struct error *error = &capture->error;
    size_t offset = position % CHUNK_BYTES;
    if (offset == 0 && capture->copy.bytes) {
        size_t most = rest.size < LONGEST_WRITE ? rest.size : LONGEST_WRITE;
        int result = part_writer_add_steady(file, position, rest.bytes, most, count, error);
        if (result < 0 || *count > 0) {
            return result;
        }
    }
    *count = rest.size < CHUNK_BYTES - offset ? rest.size : CHUNK_BYTES - offset;
    if (*count == CHUNK_BYTES && part_writer_reuse_chunk(file, position, rest.bytes)) {
        return 0;
    }
    memcpy(part_writer_buffer(file) + offset, rest.bytes, *count);
    bool is_whole = offset + *count == CHUNK_BYTES || position + *count == blob_size;
    return is_whole ? part_writer_add_chunk(file, position - offset, NULL, false, error) : 0;
}

static int write_blob(struct capture *capture, struct part_writer *file, const struct piece *pieces,
                      size_t count, uint32_t *number)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += pieces[i].size;
    }
    int result = part_writer_add_blob(file, size, number, &capture->error);
    uint64_t position = 0;
    for (size_t i = 0; i < count; i++) {
        for (struct piece rest = pieces[i]; rest.size > 0 && result == 0;) {
            if (capture->is_abandoned) {
                return FAIL(&capture->error, ECANCELED, "the round was abandoned");
            }
            size_t written = 0;
            result = part_writer_pace(file, &capture->error);
            if (result == 0) {
                result = write_some(capture, file, rest, position, size, &written);
            }
            rest = (struct piece){rest.bytes + written, rest.size - written};
            position += written;
            capture->written_bytes += written;
        }
    }
    return result;
}

static int write_contents(struct capture *capture, struct part_writer *file)
{
    Store__Regions *contents = &capture->contents;
    file->index.snapshot = capture->snapshot;
    file->index.rank = directory.rank;
    file->index.regions = contents;
    if (capture->previous_path) {
        file->reuse = reuse_create(capture->arena, capture->previous_path, &capture->previous_part,
                                   capture->place.path);
    }
    int result = capture->compresses ? part_writer_compress(file, &capture->error) : 0;
    for (size_t i = 0; i < contents->n_regions && result == 0; i++) {
        result = write_blob(capture, file, &capture->pieces[i], 1, &contents->regions[i]->blob);
    }
    if (result == 0) {
        result = write_blob(capture, file, &capture->pieces[contents->n_regions],
                            contents->n_messages, &contents->payloads);
    }
    return result < 0 ? result : part_writer_finish(file, &capture->part, &capture->error);
}

static void *write_file(void *argument)
{
    struct capture *capture = argument;
    uint64_t began_ns = thread_cpu_ns();
    struct part_writer file;
    int result = part_writer_open(&file, capture->arena, capture->place, &capture->error);
    if (result == 0) {
        result = write_contents(capture, &file);
        part_writer_close(&file);
    }
    capture->cpu_ns = thread_cpu_ns() - began_ns;
    capture->result = result < 0 ? result : RESULT_DURABLE;
    eventfd_write(capture->done_fd, 1);
    release(capture);
    return NULL;
}

static bool add_piece(struct capture *capture, const void *bytes, size_t size)
{
    bool is_full = (capture->piece_count & (capture->piece_count + 1)) == 0;
    if (is_full && !TRY_GROW(capture->pieces, 2 * capture->piece_count + 2)) {
        return false;
    }
    capture->pieces[capture->piece_count++] = (struct piece){bytes, size};
    capture->total_bytes += size;
    return true;
}

static int fail_for_memory(struct error *error)
{
    return UNAVAILABLE(error, ENOMEM, "has no memory to describe its regions");
}

static int list_regions(struct capture *capture, struct error *error)
{
    Store__Regions *contents = &capture->contents;
    LIST_FOR_EACH (link, &regions) {
        const struct region *region = CONTAINER_OF(link, struct region, link);
        Store__Region *entry = arena_alloc(capture->arena, 1, sizeof *entry);
        char *name = arena_copy_text(capture->arena, region->name);
        if (!entry || !name ||
            !ARENA_APPEND(capture->arena, contents->regions, contents->n_regions, entry)) {
            return fail_for_memory(error);
        }
        store__region__init(entry);
        entry->name = name;
        if (!add_piece(capture, region->address, region->size)) {
            return fail_for_memory(error);
        }
    }
    return 0;
}

static int list_message(const struct stashed_message *message, void *context, struct error *error)
{
    struct capture *capture = context;
    Store__Regions *contents = &capture->contents;
    Store__Message *entry = arena_alloc(capture->arena, 1, sizeof *entry);
    if (!entry || !ARENA_APPEND(capture->arena, contents->messages, contents->n_messages, entry)) {
        return fail_for_memory(error);
    }
    store__message__init(entry);
    entry->communicator = message->communicator;
    entry->peers = message->peers;
    entry->source = message->source;
    entry->tag = message->tag;
    entry->bytes = message->bytes;
    return add_piece(capture, message->payload, message->bytes) ? 0 : fail_for_memory(error);
}

/* Returns false if the pieces stay where they are. */
static bool copy_pieces(struct capture *capture)
{
    capture->copy = staging_take(capture->total_bytes);
    uint8_t *copy = capture->copy.bytes;
    if (!copy) {
        return false;
    }
    for (struct piece *piece = capture->pieces; piece < capture->pieces + capture->piece_count;
         piece++) {
        if (piece->size > 0) {
            piece->bytes = memcpy(copy, piece->bytes, piece->size);
            copy += piece->size;
        }
    }
    return true;
}

static struct capture *new_capture(struct arena *arena, uint64_t snapshot)
{
    struct capture *capture = try_alloc(1, sizeof *capture);
    if (!capture) {
        return NULL;
    }
    capture->holders = 1;
    capture->arena = arena;
    capture->place = directory_place_part(arena, snapshot);
    capture->snapshot = snapshot;
    capture->compresses = directory.compresses;
    capture->done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    store__regions__init(&capture->contents);
    capture->part = directory_new_part();
    if (directory.is_incremental && saved.snapshot > 0) {
        struct path previous =
            store_part_path(directory.path, saved.snapshot, SNAPSHOT_COMMITTED, directory.rank);
        capture->previous_path = arena_copy_text(arena, previous.text);
        capture->previous_part = saved.part;
    }
    return capture;
}

static void start_writing(struct capture *capture)
{
    pthread_t thread;
    capture->holders++;
    bool is_in_background = capture->done_fd >= 0 && copy_pieces(capture) &&
                            thread_start(&thread, "ckptd-writer", write_file, capture) == 0;
    if (is_in_background) {
        pthread_detach(thread);
    } else {
        write_file(capture);
    }
}

enum capture_result region_writer_capture(uint64_t snapshot, struct error *error)
{
    region_writer_abandon();
    struct arena *arena = arena_create();
    current = arena ? new_capture(arena, snapshot) : NULL;
    if (!current) {
        arena_destroy(arena);
        fail_for_memory(error);
        return CAPTURE_FAILED;
    }
    int result = list_regions(current, error);
    if (result == 0) {
        result = session.setup.transport->list_stash(list_message, current, error);
    }
    if (result < 0) {
        region_writer_abandon();
        return CAPTURE_FAILED;
    }
    start_writing(current);
    return CAPTURE_STARTED;
}

bool region_writer_is_busy(void)
{
    return current != NULL;
}

int region_writer_fd(void)
{
    return current ? current->done_fd : -1;
}

int region_writer_poll(struct save_status *status, struct error *error)
{
    int result = current->result;
    status->written_bytes = current->written_bytes;
    status->total_bytes = current->total_bytes;
    if (result < 0) {
        *error = current->error;
    } else if (result == RESULT_DURABLE &&
               directory_report_part(&current->part, &status->part, error) < 0) {
        result = -ENOMEM;
    }
    if (result < 0) {
        region_writer_abandon();
    } else if (result == RESULT_DURABLE) {
        directory.writer_cpu_ns = current->copy.bytes ? current->cpu_ns : 0;
        staging_keep(&current->copy);
        saved.snapshot = current->snapshot;
        saved.part = current->part;
        release(current);
        current = NULL;
    }
    return result;
}

void region_writer_abandon(void)
{
    if (current) {
        current->is_abandoned = true;
        release(current);
        current = NULL;
    }
}
