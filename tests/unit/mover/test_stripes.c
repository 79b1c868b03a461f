/* The groups and their stripes: whichever members are lost, the rest give every segment back. */
#include <stdlib.h>

#include "libclient/mover/stripes.h"
#include "tests/unit/unit.h"

#define SHARD_BYTES 100

UNIT_TEST(every_node_has_one_place_in_a_group_that_is_large_enough)
{
    for (uint32_t redundancy = 0; redundancy <= MOST_REDUNDANCY; redundancy++) {
        for (uint32_t nodes = redundancy + 1; nodes < 200; nodes++) {
            for (uint32_t node = 0; node < nodes; node++) {
                struct group group = group_of(node, nodes, redundancy);
                assert_in_range(group.size, redundancy + 1, MOST_MEMBERS);
                assert_in_range(group_place(&group, node), 0, group.size - 1);
                assert_int_equal(group_node(&group, group_place(&group, node)), node);
                assert_true(group_node(&group, group.size - 1) < nodes);
                assert_true(group_node(&group, group.size) >= nodes);
            }
        }
    }
}

static void code(const struct group *group, uint8_t shards[][SHARD_BYTES], const uint32_t *numbers,
                 uint32_t wanted, uint8_t *result)
{
    uint8_t *sources[MOST_MEMBERS];
    for (uint32_t i = 0; i < group_segments(group); i++) {
        sources[i] = shards[numbers[i]];
    }
    struct coder coder;
    coder_init(&coder, group, numbers, wanted);
    coder_run(&coder, sources, result, SHARD_BYTES);
}

static void check_losses(const struct group *group, uint32_t lost_members)
{
    uint32_t segments = group_segments(group);
    uint8_t shards[MOST_MEMBERS][SHARD_BYTES];
    uint32_t numbers[MOST_MEMBERS] = {0};
    for (uint32_t shard = 0; shard < segments; shard++) {
        numbers[shard] = shard;
        for (size_t i = 0; i < SHARD_BYTES; i++) {
            shards[shard][i] = (uint8_t)random();
        }
    }
    for (uint32_t shard = segments; shard < group->size; shard++) {
        code(group, shards, numbers, shard, shards[shard]);
    }
    for (uint32_t stripe = 0; stripe < group->size; stripe++) {
        uint32_t count = 0;
        for (uint32_t shard = 0; shard < group->size; shard++) {
            uint32_t member = stripe_member(group, stripe, shard);
            assert_int_equal(stripe_with(group, member, shard), stripe);
            if (!(lost_members >> member & 1)) {
                numbers[count++] = shard;
            }
        }
        assert_int_equal(count, segments);
        for (uint32_t shard = 0; shard < segments; shard++) {
            uint8_t decoded[SHARD_BYTES];
            code(group, shards, numbers, shard, decoded);
            assert_memory_equal(decoded, shards[shard], SHARD_BYTES);
        }
    }
}

UNIT_TEST(any_members_up_to_the_redundancy_may_be_lost)
{
    for (uint32_t nodes = 2; nodes <= 8; nodes++) {
        for (uint32_t lost = 1; lost < (1U << nodes) - 1; lost++) {
            struct group group = group_of(0, nodes, (uint32_t)__builtin_popcount(lost));
            check_losses(&group, lost);
        }
    }
    struct group largest = group_of(0, MOST_MEMBERS, MOST_REDUNDANCY);
    check_losses(&largest, 0x80c0a013);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_node_has_one_place_in_a_group_that_is_large_enough),
        cmocka_unit_test(any_members_up_to_the_redundancy_may_be_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
