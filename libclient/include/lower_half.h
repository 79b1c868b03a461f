/*
 * The hand-over: what the restorer offers to the process that it has restored.
 *
 * An image holds the library of the release that saved it, and meets the restorer of any later
 * one. So members are only ever added at the end, with a higher version, and none changes its
 * meaning. Unless it says otherwise, a function here needs a thread pointer of the lower half.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOWER_HALF_VERSION 2

struct lower_half {
    uint32_t version;
    int32_t lock_fd;   /* holds this rank's lock on the snapshot directory */
    uint64_t snapshot; /* that was restored */
    char **environment;

    bool switches_directly;         /* for machine_set_thread_pointer() */
    uintptr_t main_thread_pointer;  /* that the MPI was initialised with */
    uintptr_t spare_thread_pointer; /* for calling new_thread_pointer(), one thread at a time */
    /* From a lower thread pointer to a word that is the upper half's to use. It starts as zero. */
    intptr_t upper_slot_offset;
    /* Thread-local storage that no thread uses, or zero if there is no room for more. */
    uintptr_t (*new_thread_pointer)(void);

    void *(*mpi_symbol)(const char *name);
    void *(*library_symbol)(const char *soname, const char *name);

    /* A function of the running kernel's vDSO, or NULL. */
    void *(*vdso_symbol)(const char *name);

    /* What to leave out of later images. The first brings the marks on memory up to date. */
    void (*mark_memory)(void);
    bool (*owns_descriptor)(int fd);

    /* Set by the upper half. Called when the MPI ends the process with exit(). */
    void (*before_exit)(void);

    /*
     * Version 2. From a lower thread pointer to a word that holds LOWER_HALF_TLS_MARK. It is so
     * near that it can be read from any thread pointer.
     */
    intptr_t tls_mark_offset;
    /*
     * Unless this is NULL, it must be called before memory loses its pages, since the MPI may cache
     * registrations. It is safe on any thread pointer, and in a signal handler. The caller blocks
     * all signals.
     */
    void (*note_release)(uintptr_t start, size_t size);
};

#define LOWER_HALF_TLS_MARK UINT64_C(0x9f3c6b1ed24a7085)

/*
 * The lower half marks all its memory with this advice, which shows in /proc/self/smaps as this
 * flag. The flag dies with the mapping, so an address that the program has since been given is not
 * mistaken for the lower half's.
 */
#define LOWER_HALF_ADVICE MADV_RANDOM
#define LOWER_HALF_VM_FLAG "rr"

/*
 * An image's entry point. The restorer calls it on its main thread, with every signal blocked and
 * no restartable sequence registered, once memory and descriptors are in place. The lower half
 * has no more use for the program break. It never returns.
 */
typedef void lower_half_entry(struct lower_half *lower);
