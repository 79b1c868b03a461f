/* Compiled for AVX2, with which xxHash is nearly twice as fast. The result is the same. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libclient/store/hash.h"

__attribute__((target("no-avx"))) bool hash_can_be_faster(void)
{
    return __builtin_cpu_supports("avx2");
}

struct wide_hash hash_wide_faster(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (struct wide_hash){hash.low64, hash.high64};
}
