/* What one rank reads of a manifest, and what that says about the others. */
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/must.h"
#include "libclient/platform/io.h"
#include "libclient/store/hash.h"
#include "libclient/store/holders.h"
#include "libclient/store/manifest.h"
#include "tests/unit/store/scratch.h"

#define PATH "manifest"

enum {
    COMMON_FILE = 7,
    FIRST_OWN_FILE = 1000,
    COMMON_MEMORY = 11,
    FIRST_OWN_MEMORY = 2000,
    LONGEST_WRITER = 2,
    FIRST_SHARER = 1,
};

static struct error error;

/* Every rank has a file and memory of its own, and one file in common. Odd ones share memory. */
static Store__Part *make_part(uint32_t rank)
{
    Store__Claim claims[] = {STORE__CLAIM__INIT, STORE__CLAIM__INIT};
    claims[0].key = FIRST_OWN_FILE + rank;
    claims[1].key = COMMON_FILE;
    claims[1].length = rank == LONGEST_WRITER ? 20 : 10;
    Store__Share shares[] = {STORE__SHARE__INIT, STORE__SHARE__INIT};
    shares[0].key = FIRST_OWN_MEMORY + rank;
    shares[1].key = COMMON_MEMORY;

    Store__Part part = STORE__PART__INIT;
    part.bytes = rank + 1;
    part.claims = (Store__Claim *[]){&claims[0], &claims[1]};
    part.n_claims = 2;
    part.shares = (Store__Share *[]){&shares[0], &shares[1]};
    part.n_shares = 1 + rank % 2;
    uint8_t bytes[256];
    return store__part__unpack(NULL, store__part__pack(&part, bytes), bytes);
}

static Store__Manifest *make_manifest(uint32_t ranks)
{
    Store__Manifest *manifest = must_alloc(1, sizeof *manifest);
    store__manifest__init(manifest);
    manifest->id = 5;
    manifest->n_parts = ranks;
    manifest->parts = must_alloc(ranks, sizeof *manifest->parts);
    for (uint32_t rank = 0; rank < ranks; rank++) {
        manifest->parts[rank] = make_part(rank);
    }
    return manifest;
}

static void write_manifest(uint32_t ranks)
{
    Store__Manifest *manifest = make_manifest(ranks);
    assert_true(holders_note(manifest));
    assert_int_equal(manifest_write(PATH, manifest, &error), 0);
    manifest_free(manifest);
}

/* As the library in an image of format 1 does. */
static void write_plain_manifest(uint32_t ranks)
{
    Store__Manifest *manifest = make_manifest(ranks);
    uint8_t bytes[4096] = "ckptsnap";
    const uint32_t numbers[] = {htole32(1), htole32(store__manifest__pack(manifest, bytes + 16))};
    memcpy(bytes + 8, numbers, sizeof numbers);
    size_t size = 16 + le32toh(numbers[1]);
    uint64_t hash = htole64(hash_bytes(bytes, size));
    memcpy(bytes + size, &hash, sizeof hash);
    AUTO_CLOSE int fd = creat(PATH, 0600);
    assert_int_equal(io_write_at(fd, bytes, size + sizeof hash, 0), 0);
    manifest_free(manifest);
}

static uint32_t find_owner(const Store__Manifest *manifest, uint64_t key)
{
    uint32_t registrar = holders_registrar(manifest, key);
    assert_int_equal(manifest_read_part(PATH, manifest, registrar, &error), 0);
    return holders_find_owner(manifest, key);
}

static void check_as_rank(uint32_t rank, uint32_t ranks)
{
    Store__Manifest *manifest = NULL;
    assert_int_equal(manifest_read_head(PATH, &manifest, &error), 0);
    assert_int_equal(manifest->id, 5);
    assert_int_equal(manifest->n_parts, ranks);
    assert_int_equal(manifest_read_part(PATH, manifest, rank, &error), 0);
    const Store__Part *part = manifest->parts[rank];
    assert_int_equal(part->bytes, rank + 1);
    assert_int_equal(part->shares[0]->first_holder, rank);
    assert_false(part->shares[0]->has_other_holder);
    if (rank % 2) {
        assert_int_equal(part->shares[1]->first_holder, FIRST_SHARER);
        assert_true(part->shares[1]->has_other_holder);
    }
    assert_int_equal(find_owner(manifest, FIRST_OWN_FILE + rank), rank);
    assert_int_equal(find_owner(manifest, COMMON_FILE), LONGEST_WRITER);
    assert_int_equal(find_owner(manifest, COMMON_FILE + 1), NO_OWNER_RANK);
    manifest_free(manifest);
}

static uint64_t bytes_read_so_far(void)
{
    char text[256] = "";
    AUTO_CLOSE int fd = open("/proc/self/io", O_RDONLY);
    assert_true(read(fd, text, sizeof text - 1) > 0);
    return strtoull(text + strlen("rchar:"), NULL, 10);
}

UNIT_TEST(a_rank_of_a_hundred_thousand_reads_under_two_kib)
{
    enum {
        RANKS = 100000
    };
    write_manifest(RANKS);
    const uint32_t ranks[] = {0, 1, RANKS / 2, RANKS - 1};
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        uint64_t before = bytes_read_so_far();
        check_as_rank(ranks[i], RANKS);
        assert_in_range(bytes_read_so_far() - before, 200, 2048);
    }
}

UNIT_TEST(a_plain_manifest_says_the_same)
{
    write_plain_manifest(5);
    for (uint32_t rank = 0; rank < 5; rank++) {
        check_as_rank(rank, 5);
    }
}

UNIT_TEST(it_can_still_be_read_whole)
{
    write_manifest(5);
    Store__Manifest *manifest = NULL;
    assert_int_equal(manifest_read(PATH, &manifest, &error), 0);
    assert_int_equal(manifest->n_parts, 5);
    for (uint32_t rank = 0; rank < 5; rank++) {
        assert_int_equal(manifest->parts[rank]->bytes, rank + 1);
    }
    manifest_free(manifest);
}

static bool some_rank_finds_damage(void)
{
    Store__Manifest *manifest = NULL;
    int result = manifest_read_head(PATH, &manifest, &error);
    for (uint32_t rank = 0; result == 0 && rank < manifest->n_parts; rank++) {
        result = manifest_read_part(PATH, manifest, rank, &error);
    }
    manifest_free(manifest);
    assert_true(result == 0 || error.class == ERROR_DAMAGED);
    return result < 0;
}

UNIT_TEST(damage_is_found_or_changes_nothing)
{
    write_manifest(5);
    unsigned unnoticed = 0;
    for (uint64_t offset = 0; offset < file_size(PATH); offset++) {
        flip_byte(PATH, offset);
        if (!some_rank_finds_damage()) {
            unnoticed++;
            for (uint32_t rank = 0; rank < 5; rank++) {
                check_as_rank(rank, 5);
            }
        }
        flip_byte(PATH, offset);
    }
    /* The whole file's checksum, and the tag and length of the table of places. */
    assert_int_equal(unnoticed, 8 + 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_rank_of_a_hundred_thousand_reads_under_two_kib),
        SCRATCH_TEST(a_plain_manifest_says_the_same),
        SCRATCH_TEST(it_can_still_be_read_whole),
        SCRATCH_TEST(damage_is_found_or_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
