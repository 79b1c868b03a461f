/* The few internals of glibc that images depend on. They are looked up, never assumed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

#define MAX_THREAD_DESCRIPTOR_BYTES 4096

struct code_range {
    uintptr_t start;
    uintptr_t end;
};

/* A pthread_t is the address of the thread's descriptor. */
struct glibc {
    intptr_t descriptor_offset; /* from the thread pointer */
    size_t descriptor_bytes;
    size_t tid_offset;
    size_t exit_word_offset;
    size_t cancel_state_offset;
    void **cached_break;
    void *(**grow_heap)(ptrdiff_t); /* malloc()'s way to sbrk(), before 2.34 */
    ptrdiff_t rseq_offset;
    unsigned rseq_bytes; /* zero if it registers no restartable sequences */
    struct code_range code;
    struct code_range thread_code; /* libpthread's */
    /* Code that takes locks as libc's does: the loader's, malloc's if that is another, and ours. */
    struct code_range locking_code[3];
};

/* Valid once glibc_probe() has succeeded. */
extern struct glibc glibc;

int glibc_probe(struct error *error);

/* The id by which the thread's locks name their owner. */
static inline pid_t *glibc_tid(uintptr_t thread)
{
    return (pid_t *)(thread + glibc.tid_offset);
}

/* The kernel zeroes it when the thread ends. Before 2.43 it is the id. */
static inline int *glibc_exit_word(uintptr_t thread)
{
    return (int *)(thread + glibc.exit_word_offset);
}

static inline bool glibc_has_code_at(uintptr_t address)
{
    return (address >= glibc.code.start && address < glibc.code.end) ||
           (address >= glibc.thread_code.start && address < glibc.thread_code.end);
}

/* Whether a thread there may hold a lock, other than libc's own, that the whole process needs. */
bool glibc_is_like_code_at(uintptr_t address);

/* sbrk() fails from now on, and malloc() goes on with mmap(). */
void glibc_give_up_break(void);
bool glibc_has_given_up_break(void);

/* Tells the kernel of the calling thread's area for restartable sequences, or has it forgotten. */
void glibc_register_rseq(void);
void glibc_unregister_rseq(void);
