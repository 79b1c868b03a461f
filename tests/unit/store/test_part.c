/* A rank's file: what is written comes back, and damage never does. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/map.h"
#include "common/must.h"
#include "libclient/store/part_reader.h"
#include "libclient/store/part_writer.h"
#include "tests/unit/store/scratch.h"

#define BLOB_BYTES (8 * CHUNK_BYTES + 5000)

static uint8_t content[BLOB_BYTES];
static struct error error;

struct saved {
    char path[32];
    Store__Part part;
};

static void scramble(size_t start, size_t size, uint64_t seed)
{
    for (size_t i = start; i < start + size; i++) {
        content[i] = (uint8_t)hash_u64(i + (seed << 32));
    }
}

static struct saved save(uint64_t id, const struct saved *previous, bool compress)
{
    struct saved saved = {.part = STORE__PART__INIT};
    snprintf(saved.path, sizeof saved.path, "part%u", (unsigned)id);
    struct arena *arena = arena_create();
    struct part_writer writer;
    assert_int_equal(
        part_writer_open(&writer, arena, (struct spool_place){.path = saved.path}, &error), 0);
    writer.index.snapshot = id;
    if (previous) {
        writer.reuse = reuse_create(arena, previous->path, &previous->part, saved.path);
    }
    if (compress) {
        assert_int_equal(part_writer_compress(&writer, &error), 0);
    }
    uint32_t blob = 0;
    assert_int_equal(part_writer_add_blob(&writer, BLOB_BYTES, &blob, &error), 0);
    for (size_t position = 0; position < BLOB_BYTES; position += CHUNK_BYTES) {
        size_t span = chunk_span(BLOB_BYTES, position);
        /* Every other one, so that both ways of reusing a chunk are tried. */
        if (span == CHUNK_BYTES && position / CHUNK_BYTES % 2 == 1 &&
            part_writer_reuse_chunk(&writer, position, content + position)) {
            continue;
        }
        memcpy(part_writer_buffer(&writer), content + position, span);
        assert_int_equal(part_writer_add_chunk(&writer, position, NULL, false, &error), 0);
    }
    assert_int_equal(part_writer_finish(&writer, &saved.part, &error), 0);
    arena_destroy(arena);
    return saved;
}

/* Returns the reader's verdict. If that is good, the bytes must be too. */
static int load(const struct saved *saved)
{
    AUTO_FREE uint8_t *loaded = must_alloc(BLOB_BYTES, 1);
    struct part_reader reader;
    int result = part_reader_open(&reader, saved->path, &saved->part, &error);
    if (result == 0) {
        result = part_reader_read_blob(&reader, part_reader_blob(&reader, 1), loaded, &error);
        assert_int_equal(part_reader_verify(&reader, &error), result);
    }
    part_reader_close(&reader);
    assert_true(result < 0 || memcmp(loaded, content, BLOB_BYTES) == 0);
    return result;
}

UNIT_TEST(pages_of_zeros_take_no_room)
{
    memset(content, 0, BLOB_BYTES);
    content[0] = 1;
    content[3 * CHUNK_BYTES + 7 * PAGE_BYTES + 4095] = 2;
    content[BLOB_BYTES - 1] = 3;
    struct saved saved = save(1, NULL, false);
    assert_int_equal(saved.part.index_offset, 2 * PAGE_BYTES + BLOB_BYTES % PAGE_BYTES);
    assert_int_equal(load(&saved), 0);
}

UNIT_TEST(the_stored_end_is_that_of_the_last_page_held)
{
    memset(content, 0, BLOB_BYTES);
    content[3 * CHUNK_BYTES + 7 * PAGE_BYTES] = 1;
    struct saved saved = save(1, NULL, false);
    struct part_reader reader;
    assert_int_equal(part_reader_open(&reader, saved.path, &saved.part, &error), 0);
    assert_int_equal(blob_stored_end(part_reader_blob(&reader, 1)),
                     3 * CHUNK_BYTES + 8 * PAGE_BYTES);
    part_reader_close(&reader);
}

UNIT_TEST(a_flipped_byte_is_noticed_anywhere)
{
    scramble(0, BLOB_BYTES, 1);
    struct saved saved = save(1, NULL, false);
    uint64_t step = CHUNK_BYTES - 1;
    for (uint64_t offset = 0; offset < saved.part.bytes; offset += step) {
        flip_byte(saved.path, offset);
        assert_int_equal(load(&saved), -EBADMSG);
        flip_byte(saved.path, offset);
        if (offset + step >= saved.part.index_offset) {
            offset = offset < saved.part.index_offset ? saved.part.index_offset - 7 : offset;
            step = 7;
        }
    }
    assert_int_equal(load(&saved), 0);
}

UNIT_TEST(a_short_or_missing_file_is_named)
{
    scramble(0, BLOB_BYTES, 1);
    struct saved saved = save(1, NULL, false);
    assert_int_equal(truncate(saved.path, (off_t)saved.part.bytes - 1), 0);
    assert_int_equal(load(&saved), -EBADMSG);
    assert_contains(error.text, "part1 is damaged: it has");
    unlink(saved.path);
    assert_int_equal(load(&saved), -ENOENT);
    assert_contains(error.text, "part1");
}

UNIT_TEST(compression_is_used_only_where_it_helps)
{
    memset(content, 'x', BLOB_BYTES);
    scramble(CHUNK_BYTES, CHUNK_BYTES, 1);
    struct saved saved = save(1, NULL, true);
    assert_in_range(saved.part.index_offset, CHUNK_BYTES, CHUNK_BYTES + 2000);
    assert_int_equal(load(&saved), 0);
    flip_byte(saved.path, 14);
    assert_int_equal(load(&saved), -EBADMSG);
}

UNIT_TEST(reused_chunks_outlive_their_snapshot)
{
    scramble(0, BLOB_BYTES, 1);
    struct saved previous = save(1, NULL, false);
    for (uint64_t id = 2; id < 2 + 2 * MAX_BASES; id++) {
        scramble(5 * CHUNK_BYTES, 100, id);
        struct saved next = save(id, &previous, false);
        assert_int_equal(next.part.index_offset, CHUNK_BYTES);
        unlink(previous.path);
        assert_int_equal(load(&next), 0);
        previous = next;
    }
}

UNIT_TEST(damage_to_a_shared_chunk_shows_in_both)
{
    scramble(0, BLOB_BYTES, 1);
    struct saved first = save(1, NULL, false);
    struct saved second = save(2, &first, false);
    flip_byte(first.path, 12345);
    assert_int_equal(load(&first), -EBADMSG);
    assert_int_equal(load(&second), -EBADMSG);
    assert_contains(error.text, "part2.000001");
}

UNIT_TEST(a_file_that_is_mostly_stale_is_let_go)
{
    scramble(0, BLOB_BYTES, 1);
    struct saved first = save(1, NULL, false);
    scramble(0, 6 * CHUNK_BYTES, 2);
    struct saved second = save(2, &first, false);
    struct saved third = save(3, &second, false);
    assert_int_equal(access("part2.000001", F_OK), 0);
    assert_int_equal(access("part3.000001", F_OK), -1);
    assert_int_equal(third.part.index_offset, BLOB_BYTES - 6 * CHUNK_BYTES);
    assert_int_equal(load(&third), 0);
}

UNIT_TEST(without_its_predecessor_a_file_is_written_in_full)
{
    scramble(0, BLOB_BYTES, 1);
    struct saved first = save(1, NULL, false);
    unlink(first.path);
    struct saved second = save(2, &first, false);
    assert_int_equal(second.part.index_offset, BLOB_BYTES);
    assert_int_equal(load(&second), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(pages_of_zeros_take_no_room),
        SCRATCH_TEST(the_stored_end_is_that_of_the_last_page_held),
        SCRATCH_TEST(a_flipped_byte_is_noticed_anywhere),
        SCRATCH_TEST(a_short_or_missing_file_is_named),
        SCRATCH_TEST(compression_is_used_only_where_it_helps),
        SCRATCH_TEST(reused_chunks_outlive_their_snapshot),
        SCRATCH_TEST(damage_to_a_shared_chunk_shows_in_both),
        SCRATCH_TEST(a_file_that_is_mostly_stale_is_let_go),
        SCRATCH_TEST(without_its_predecessor_a_file_is_written_in_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
