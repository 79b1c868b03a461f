#include "libclient/store/hash.h"

#include <string.h>

/* Compiled in, so that images do not depend on the installed library's build. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libclient/platform/io.h"

uint64_t hash_bytes(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

struct wide_hash hash_wide(const void *bytes, size_t size)
{
#ifdef HAS_FASTER_HASH
    if (hash_can_be_faster()) {
        return hash_wide_faster(bytes, size);
    }
#endif
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (struct wide_hash){hash.low64, hash.high64};
}

int hash_file_range(int fd, uint64_t offset, uint64_t size, uint64_t *hash)
{
    uint8_t buffer[64 << 10];
    XXH3_state_t state = {0};
    XXH3_64bits_reset(&state);
    for (uint64_t done = 0; done < size; done += sizeof buffer) {
        size_t wanted = size - done < sizeof buffer ? size - done : sizeof buffer;
        ssize_t count = io_read_at(fd, buffer, wanted, offset + done);
        if (count != (ssize_t)wanted) {
            errno = count < 0 ? errno : ENODATA;
            return -1;
        }
        XXH3_64bits_update(&state, buffer, wanted);
    }
    *hash = XXH3_64bits_digest(&state);
    return 0;
}

uint64_t hash_words(char *const *words)
{
    XXH3_state_t state = {0};
    XXH3_64bits_reset(&state);
    for (char *const *word = words; *word; word++) {
        XXH3_64bits_update(&state, *word, strlen(*word) + 1);
    }
    return XXH3_64bits_digest(&state);
}
