/* The snapshot directory: commits, pruning, manifests and the record of a finished run. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/settings/option.h"
#include "libclient/launch/exits.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/commit.h"
#include "libclient/store/manifest.h"
#include "libclient/tier/retention.h"
#include "tests/unit/store/scratch.h"

static struct error error;

static void touch(const char *path)
{
    AUTO_CLOSE int fd = creat(path, 0600);
    assert_true(fd >= 0);
}

static uint64_t begin(void)
{
    uint64_t id = 0;
    assert_int_equal(store_begin(".", 1, &id, &error), 0);
    struct path path = store_part_path(".", id, SNAPSHOT_PARTIAL, 0);
    touch(path.text);
    return id;
}

static int commit(uint64_t id)
{
    Store__Part part = STORE__PART__INIT;
    Store__Part *parts[] = {&part};
    Store__Manifest manifest = STORE__MANIFEST__INIT;
    manifest.id = id;
    manifest.n_parts = 1;
    manifest.parts = parts;
    return store_commit(".", &manifest, &error);
}

/* `expected` has one digit for each id. */
static void assert_listed(const char *expected)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    assert_int_equal(store_list(".", &ids, &count, &error), 0);
    char digits[16] = "";
    for (size_t i = 0; i < count; i++) {
        digits[i] = (char)('0' + ids[i]);
    }
    assert_string_equal(digits, expected);
}

static int read_manifest(uint64_t id)
{
    Store__Manifest *manifest = NULL;
    int result = store_read_manifest(".", id, &manifest, &error);
    manifest_free(manifest);
    return result;
}

UNIT_TEST(a_snapshot_exists_from_its_commit)
{
    uint64_t id = begin();
    assert_listed("");
    assert_int_equal(commit(id), 0);
    assert_listed("1");
    assert_int_equal(read_manifest(1), 0);
}

UNIT_TEST(a_half_written_snapshot_is_cleared_away)
{
    begin();
    touch("000001.partial/rank-000001");
    touch("000001.partial/rank-000001.000007");
    assert_int_equal(commit(begin()), 0);
    assert_int_equal(access("000001/rank-000001", F_OK), -1);
    assert_listed("1");
}

UNIT_TEST(a_snapshot_that_lacks_a_file_is_not_committed)
{
    uint64_t id = begin();
    unlink("000001.partial/rank-000000");
    assert_int_equal(commit(id), -ENOENT);
    assert_listed("");
}

UNIT_TEST(thousands_of_ranks_get_folders_and_none_may_be_missing)
{
    enum {
        RANKS = 2500
    };
    static Store__Part *parts[RANKS];
    Store__Part part = STORE__PART__INIT;
    Store__Manifest manifest = STORE__MANIFEST__INIT;
    manifest.n_parts = RANKS;
    manifest.parts = parts;
    manifest.has_rank_folders = true;
    assert_int_equal(store_begin(".", RANKS, &manifest.id, &error), 0);
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        parts[rank] = &part;
        touch(store_part_path(".", manifest.id, SNAPSHOT_PARTIAL, rank).text);
    }
    assert_int_equal(unlink("000001.partial/ranks-001000/rank-001999"), 0);
    assert_int_equal(store_commit(".", &manifest, &error), -ENOENT);
    touch("000001.partial/ranks-001000/rank-001999");
    assert_int_equal(unlink("000001.partial/manifest"), 0);
    assert_int_equal(store_commit(".", &manifest, &error), 0);

    assert_string_equal(store_find_part(".", &manifest, 999).text, "./000001/rank-000999");
    assert_int_equal(access(store_find_part(".", &manifest, RANKS - 1).text, F_OK), 0);
    manifest.has_rank_folders = false;
    assert_string_equal(store_find_part(".", &manifest, 2499).text, "./000001/rank-002499");

    assert_int_equal(store_retire(".", 1, &error), 0);
    store_remove_retired(".", 1);
    assert_int_equal(access("000001.retired", F_OK), -1);
}

UNIT_TEST(pruning_keeps_the_newest_and_whatever_is_the_users)
{
    assert_int_equal(mkdir("000001", 0700), 0);
    touch("000001/results");
    for (int i = 0; i < 4; i++) {
        assert_int_equal(commit(begin()), 0);
    }
    assert_listed("2345");
    assert_int_equal(retention_apply(".", &(Store__Manifest)STORE__MANIFEST__INIT, 2, &error), 0);
    assert_listed("45");
    assert_int_equal(access("000001/results", F_OK), 0);
}

UNIT_TEST(retired_snapshots_stay_until_the_next_commit_and_keep_their_ids)
{
    for (int i = 0; i < 3; i++) {
        assert_int_equal(commit(begin()), 0);
    }
    assert_int_equal(store_retire_after(".", 1, &error), 0);
    assert_listed("1");
    assert_int_equal(commit(begin()), 0);
    assert_listed("14");
    assert_int_equal(access("000003.retired", F_OK), 0);
    assert_int_equal(retention_apply(".", &(Store__Manifest)STORE__MANIFEST__INIT, 2, &error), 0);
    assert_int_equal(access("000003.retired", F_OK), -1);
}

UNIT_TEST(any_damage_to_a_manifest_is_noticed)
{
    assert_int_equal(commit(begin()), 0);
    for (uint64_t offset = 0; offset < file_size("000001/manifest"); offset++) {
        flip_byte("000001/manifest", offset);
        assert_int_equal(read_manifest(1), -EBADMSG);
        flip_byte("000001/manifest", offset);
    }
    assert_int_equal(rename("000001", "000002"), 0);
    assert_int_equal(read_manifest(2), -EBADMSG);
}

UNIT_TEST(a_directory_that_others_can_write_is_refused)
{
    assert_int_equal(commit(begin()), 0);
    assert_int_equal(store_check_private(".", 1, 0, &error), 0);
    assert_int_equal(chmod("000001/rank-000000", 0660), 0);
    assert_int_equal(store_check_private(".", 1, 0, &error), -EPERM);
    assert_contains(error.text, "rank-000000");
}

static bool is_finished(const char *directory, const struct launch *launch, uint32_t rank)
{
    struct finish finish = exits_read(directory);
    return finish.is_complete && exits_include(directory, launch, rank, finish.ranks);
}

UNIT_TEST(a_run_is_finished_when_all_its_ranks_are)
{
    struct launch launch = launch_describe((char *[]){"solve", "a b", NULL});
    struct launch other = launch_describe((char *[]){"solve", "a", "b", NULL});
    assert_int_equal(exits_record(".", &launch, 1, 2, &error), 0);
    assert_false(is_finished(".", &launch, 1));
    assert_int_equal(exits_record(".", &launch, 0, 2, &error), 0);
    assert_true(is_finished(".", &launch, 1));
    assert_false(is_finished(".", &other, 1));
    assert_int_equal(exits_reset(".", &error), 0);
    assert_false(is_finished(".", &launch, 1));
}

UNIT_TEST(numbers_are_whole_and_positive)
{
    assert_int_equal(count_or_zero("000012"), 12);
    assert_int_equal(count_or_zero(" 7\r\n"), 7);
    const char *others[] = {NULL, "", "-1", "1.5", "2x", "99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_int_equal(count_or_zero(others[i]), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_snapshot_exists_from_its_commit),
        SCRATCH_TEST(a_half_written_snapshot_is_cleared_away),
        SCRATCH_TEST(a_snapshot_that_lacks_a_file_is_not_committed),
        SCRATCH_TEST(thousands_of_ranks_get_folders_and_none_may_be_missing),
        SCRATCH_TEST(pruning_keeps_the_newest_and_whatever_is_the_users),
        SCRATCH_TEST(retired_snapshots_stay_until_the_next_commit_and_keep_their_ids),
        SCRATCH_TEST(any_damage_to_a_manifest_is_noticed),
        SCRATCH_TEST(a_directory_that_others_can_write_is_refused),
        SCRATCH_TEST(a_run_is_finished_when_all_its_ranks_are),
        cmocka_unit_test(numbers_are_whole_and_positive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
