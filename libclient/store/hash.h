/* The checksums of the snapshot format. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* XXH3, 64 bits, seed zero. */
uint64_t hash_bytes(const void *bytes, size_t size);
/* XXH3, 128 bits: wide enough to stand for the bytes when looking for them among many others. */
struct wide_hash {
    uint64_t low;
    uint64_t high;
};
struct wide_hash hash_wide(const void *bytes, size_t size);
/* What that calls, from the processor's folder. */
bool hash_can_be_faster(void);
struct wide_hash hash_wide_faster(const void *bytes, size_t size);

/* hash_bytes() of a range of a file. Returns 0, or -1 with errno set: ENODATA if the file is short.
 */
int hash_file_range(int fd, uint64_t offset, uint64_t size, uint64_t *hash);

/* hash_bytes() of each word with its NUL, back to back. The words end with NULL. */
uint64_t hash_words(char *const *words);
