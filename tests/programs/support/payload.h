/* The contents of test messages: integers that follow from a seed, so a receiver can check each. */
#pragma once

#include <stdint.h>

/* In buffers where nothing should be written. No payload has this value. */
enum {
    UNTOUCHED = -1
};

uint64_t scramble(uint64_t value);

/* Below 2^20, so that sums do not overflow. The payload of seed + 1 is that of seed, less its
 * first. */
int payload_value(int seed, int index);

/* Both for free(). */
int *payload_new(int seed, int count);
int *untouched_new(int count);

void payload_check_at(const char *file, int line, const int *values, int seed, int count);
void untouched_check_at(const char *file, int line, const int *values, int count);

#define CHECK_PAYLOAD(values, seed, count) payload_check_at(__FILE__, __LINE__, values, seed, count)
#define CHECK_UNTOUCHED(values, count) untouched_check_at(__FILE__, __LINE__, values, count)
