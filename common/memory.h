/*
 * Allocation for bookkeeping, whose size the program itself bounds. These never return NULL: a
 * process that cannot get a few bytes cannot go on. Memory whose size a peer, a file or the user's
 * data decides comes from malloc(), and its failure is handled.
 */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Frees the variable when it leaves its scope. */
#define AUTO_FREE __attribute__((cleanup(free_indirect)))

void *must_alloc(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *must_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
void *must_copy(const void *source, size_t count, size_t size) __attribute__((returns_nonnull));
char *must_copy_text(const char *text) __attribute__((returns_nonnull));
char *must_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

void free_indirect(void *pointer_to_pointer);
