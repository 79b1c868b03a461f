/* Each test runs in an empty directory of its own, as its working directory. */
#pragma once

#include "tests/unit/unit.h"

int scratch_enter(void **state);
int scratch_leave(void **state);

#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_enter, scratch_leave)

void flip_byte(const char *path, uint64_t offset);
uint64_t file_size(const char *path);
