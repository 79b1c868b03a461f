#include "libclient/platform/arena.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_BLOCK_BYTES ((size_t)4 << 20)
#define MAX_BLOCKS 40 /* each is at least twice the last */
#define ALIGNMENT ((size_t)16)
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

struct block {
    char *start;
    size_t size;
};

struct arena {
    struct block blocks[MAX_BLOCKS];
    size_t count;
    size_t used;         /* of the last block */
    size_t parent_count; /* after arena_detach(), the blocks that the parent has */
};

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
}

/*
 * Not mmap(), which an MPI may have patched to take locks of its own. ThreadSanitizer must see the
 * call, though, or it takes an address that is used again for memory that is shared.
 */
static char *map_block(size_t size)
{
    const int protection = PROT_READ | PROT_WRITE;
    const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
#ifdef __SANITIZE_THREAD__
    long start = (long)mmap(NULL, size, protection, flags, -1, 0);
#else
    long start = syscall(SYS_mmap, NULL, size, (long)protection, (long)flags, -1L, 0L);
#endif
    return start == -1 ? NULL : (char *)start;
}

struct arena *arena_create(void)
{
    char *start = map_block(FIRST_BLOCK_BYTES);
    struct arena *arena = (struct arena *)start;
    if (arena) {
        arena->blocks[0] = (struct block){start, FIRST_BLOCK_BYTES};
        arena->count = 1;
        arena->used = aligned(sizeof *arena);
    }
    return arena;
}

void arena_destroy(struct arena *arena)
{
    if (!arena) {
        return;
    }
    /* The first block holds the arena itself, so it goes last. */
    for (size_t i = arena->parent_count ? arena->parent_count : arena->count; i-- > 0;) {
        syscall(SYS_munmap, arena->blocks[i].start, arena->blocks[i].size);
    }
}

static bool add_block(struct arena *arena, size_t needed)
{
    size_t size = 2 * arena->blocks[arena->count - 1].size;
    while (size < needed) {
        size *= 2;
    }
    char *start = arena->count < MAX_BLOCKS ? map_block(size) : NULL;
    if (!start) {
        return false;
    }
    arena->blocks[arena->count++] = (struct block){start, size};
    arena->used = 0;
    return true;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4) {
        return NULL;
    }
    bytes = aligned(bytes);
    if (bytes > arena->blocks[arena->count - 1].size - arena->used && !add_block(arena, bytes)) {
        return NULL;
    }
    char *start = arena->blocks[arena->count - 1].start + arena->used;
    arena->used += bytes;
    return start;
}

void *arena_alloc_for_transfers(struct arena *arena, size_t size)
{
    size = (size + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    /* With some of the block left on both sides, so that it merges with nothing. */
    char *room = arena_alloc(arena, size + HUGE_PAGE_BYTES + 1, 1);
    if (!room) {
        return NULL;
    }
    char *start = room + HUGE_PAGE_BYTES - (uintptr_t)room % HUGE_PAGE_BYTES;
    const long protection = PROT_READ | PROT_WRITE;
    const long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    if (syscall(SYS_mmap, start, size, protection, flags, -1L, 0L) == -1) {
        return NULL;
    }
    syscall(SYS_madvise, start, size, (long)MADV_HUGEPAGE);
    return start;
}

char *arena_copy_text(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_alloc(arena, size, 1);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* The capacity is the next power of two, so it need not be stored. */
void *arena_grow_pointers(struct arena *arena, void *pointers, size_t count)
{
    if ((count & (count - 1)) != 0) {
        return pointers;
    }
    void *grown = arena_alloc(arena, count ? 2 * count : 1, sizeof(void *));
    if (grown && count > 0) {
        memcpy(grown, pointers, count * sizeof(void *));
    }
    return grown;
}

bool arena_holds(const struct arena *arena, uintptr_t address)
{
    for (size_t i = 0; i < arena->count; i++) {
        if (address - (uintptr_t)arena->blocks[i].start < arena->blocks[i].size) {
            return true;
        }
    }
    return false;
}

void arena_detach(struct arena *arena)
{
    arena->parent_count = arena->count;
}
