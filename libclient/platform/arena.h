/*
 * Memory for work that may not call malloc(), because a frozen thread might hold its lock.
 *
 * An arena's blocks are shared mappings. They never merge with the program's, so an image can leave
 * them out, and a cloned writer reports back through what was allocated before the clone.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;

/* NULL if there is no memory, here and below. */
struct arena *arena_create(void);
/* Unmaps the blocks that this address space holds. Accepts NULL. */
void arena_destroy(struct arena *arena);

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/*
 * Private, and in huge pages if there are any: a disk takes those in fewer and larger requests. It
 * lies within a block, and arena_holds() knows it.
 */
void *arena_alloc_for_transfers(struct arena *arena, size_t size);
char *arena_copy_text(struct arena *arena, const char *text);

/*
 * Makes room for one more in an array of `count` pointers that only this function has grown.
 * Returns the array, which may have moved.
 */
void *arena_grow_pointers(struct arena *arena, void *pointers, size_t count);

/* Appends to a repeated message field of protobuf-c. Gives false if there is no memory. */
#define ARENA_APPEND(arena, pointers, count, item)                        \
    __extension__({                                                       \
        void *grown_ = arena_grow_pointers((arena), (pointers), (count)); \
        if (grown_) {                                                     \
            (pointers) = grown_;                                          \
            (pointers)[(count)++] = (item);                               \
        }                                                                 \
        grown_ != NULL;                                                   \
    })

bool arena_holds(const struct arena *arena, uintptr_t address);

/* For a clone with an address space of its own: blocks added from now on are not its parent's. */
void arena_detach(struct arena *arena);
