/* Makes and checks the contents of test messages. */
#include "tests/programs/support/payload.h"

#include "tests/programs/support/check.h"

uint64_t scramble(uint64_t value)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    value = (value + 1) * golden_ratio;
    value = (value ^ (value >> 31)) * golden_ratio;
    return value ^ (value >> 29);
}

int payload_value(int seed, int index)
{
    return (int)(scramble((uint64_t)seed + (uint64_t)index) >> 44);
}

int *payload_new(int seed, int count)
{
    int *values = test_allocate(count, sizeof(*values));
    for (int i = 0; i < count; i++) {
        values[i] = payload_value(seed, i);
    }
    return values;
}

int *untouched_new(int count)
{
    int *values = test_allocate(count, sizeof(*values));
    for (int i = 0; i < count; i++) {
        values[i] = UNTOUCHED;
    }
    return values;
}

void payload_check_at(const char *file, int line, const int *values, int seed, int count)
{
    for (int i = 0; i < count; i++) {
        if (values[i] != payload_value(seed, i)) {
            check_fail(file, line, "value %d of %d in payload %d is %d, not %d", i, count, seed,
                       values[i], payload_value(seed, i));
        }
    }
}

void untouched_check_at(const char *file, int line, const int *values, int count)
{
    for (int i = 0; i < count; i++) {
        if (values[i] != UNTOUCHED) {
            check_fail(file, line, "value %d of %d was overwritten with %d", i, count, values[i]);
        }
    }
}
