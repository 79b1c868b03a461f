#include "libclient/checkpoint/core/staging.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "libclient/checkpoint/core/directory.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/headroom.h"
#include "libclient/store/chunk.h"

static struct staging kept;
static bool is_prepared; /* its pages are there, and the kernel will not take them */

static size_t whole_pages(size_t size)
{
    return (size + STAGING_PAGE_BYTES - 1) / STAGING_PAGE_BYTES * STAGING_PAGE_BYTES;
}

static bool advise(const struct staging *staging, long advice)
{
    return syscall(SYS_madvise, staging->bytes, staging->size, advice) == 0;
}

void staging_free(struct staging *staging)
{
    if (staging->bytes) {
        syscall(SYS_munmap, staging->bytes, staging->size);
    }
    *staging = (struct staging){0};
}

void staging_drop(void)
{
    staging_free(&kept);
    is_prepared = false;
}

bool staging_has_room(void)
{
    if (directory.writes_in_place) {
        return false;
    }
    if (headroom_allows_fork((int)directory.ranks)) {
        return true;
    }
    staging_drop();
    return headroom_allows_fork((int)directory.ranks);
}

/* The kernel may have taken some of what is kept, which makes this too little. */
uint64_t staging_program_bytes(void)
{
    uint64_t bytes = headroom_private_bytes();
    return bytes > kept.size ? bytes - kept.size : bytes;
}

bool staging_holds(uintptr_t address)
{
    return address - (uintptr_t)kept.bytes < kept.size;
}

bool staging_addresses_are_limited(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) < 0 || limit.rlim_cur != RLIM_INFINITY;
}

static void resize(size_t size)
{
    const long protection = PROT_READ | PROT_WRITE;
    const long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    long start = kept.bytes ? syscall(SYS_mremap, kept.bytes, kept.size, size, (long)MREMAP_MAYMOVE)
                            : syscall(SYS_mmap, NULL, size, protection, flags, -1L, 0L);
    if (start == -1) {
        staging_drop();
        return;
    }
    kept = (struct staging){(uint8_t *)start, size};
    advise(&kept, MADV_HUGEPAGE);
    /* The mark keeps it apart from the program's mappings. */
    advise(&kept, LOWER_HALF_ADVICE);
}

void staging_prepare(size_t size, uint64_t deadline_ns)
{
    is_prepared = false;
    if (size == 0 || !staging_has_room()) {
        return;
    }
    resize(whole_pages(size));
    for (size_t offset = 0; offset < kept.size; offset += PAGE_BYTES) {
        if (offset % CHUNK_BYTES == 0 && clock_now_ns() >= deadline_ns) {
            return;
        }
        kept.bytes[offset] = 0;
    }
    is_prepared = kept.bytes != NULL;
}

/* The room that is left may have changed since, which matters unless the pages are there. */
struct staging staging_take(size_t size)
{
    bool is_there = is_prepared && size <= kept.size + kept.size / 16 + STAGING_PAGE_BYTES;
    if (size == 0 || !(is_there || staging_has_room())) {
        staging_drop();
    } else if (size > kept.size) {
        resize(whole_pages(size));
    }
    struct staging taken = kept;
    kept = (struct staging){0};
    is_prepared = false;
    return taken;
}

void staging_keep(struct staging *staging)
{
    if (staging->bytes && !kept.bytes && !staging_addresses_are_limited() &&
        advise(staging, MADV_FREE)) {
        kept = *staging;
        *staging = (struct staging){0};
    }
    staging_free(staging);
}
