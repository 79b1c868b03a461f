/*
 * The border between the program and its MPI.
 *
 * In a first run they share one libc, and crossing the border only sets a flag. After a restart the
 * MPI lives in the lower half, the restorer, which has its own libc, heap and thread-local storage;
 * crossing then switches the thread pointer too. Between half_descend() and half_ascend() the
 * caller may compute and call the lower half, but must touch no thread-local data and no libc.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/hints.h"

#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

struct half_thread {
    bool inside_mpi; /* so whatever the thread now calls, opens or starts is the MPI's doing */
};

extern THREAD_LOCAL struct half_thread half_thread;
INTERNAL bool half_restarted;

/* The slow paths of the two functions below. */
uintptr_t half_switch_down(void);
void half_switch_up(uintptr_t upper);

ALWAYS_INLINE uintptr_t half_descend(void)
{
    half_thread.inside_mpi = true;
    atomic_signal_fence(memory_order_seq_cst);
    return UNLIKELY(half_restarted) ? half_switch_down() : 0;
}

ALWAYS_INLINE void half_ascend(uintptr_t upper)
{
    if (UNLIKELY(upper != 0)) {
        half_switch_up(upper);
    }
    atomic_signal_fence(memory_order_seq_cst);
    half_thread.inside_mpi = false;
}

/* Runs one call to the MPI or to PMIx, and gives its result. */
#define HALF_CALL(call)                    \
    __extension__({                        \
        uintptr_t upper_ = half_descend(); \
        __auto_type result_ = (call);      \
        half_ascend(upper_);               \
        result_;                           \
    })

/*
 * For a function of ours that the MPI calls: runs `function` as part of the program. The caller
 * must touch no thread-local data and no libc function itself.
 */
void half_call_up(void (*function)(void *), void *argument);

/* A function or variable of the live MPI library, or NULL. */
void *half_mpi_symbol(const char *name);

/* A symbol of a library that the live MPI has already loaded, or NULL. Never loads one. */
void *half_library_symbol(const char *soname, const char *name);

/* The same two in the program's half, even after a restart. The first is for MPI's own names. */
void *half_first_mpi_symbol(const char *name);
void *half_loaded_symbol(const char *soname, const char *name);

/* While set, the live MPI takes the calling thread for the one that initialised it. */
void half_act_as_main(bool acting);

/*
 * Declares a descriptor to be ckptd's own: it is not saved, and does not stand in the way of an
 * image. Disown it before closing it. A restored process starts with none.
 */
void half_own_fd(int fd);
void half_disown_fd(int fd);
bool half_owns_fd(int fd);

/* The rest is for the imager. */

struct lower_half;

/* NULL in a first run. */
struct lower_half *half_lower(void);

/* The calling thread has initialised the MPI. */
void half_note_main_thread(void);

/* In a process that has just been restored, on an upper thread pointer, before any other thread. */
void half_attach(struct lower_half *lower);

/*
 * The calling thread's upper thread pointer, whichever half it is in, or zero for a thread that the
 * lower half started. Safe in a signal handler.
 */
uintptr_t half_upper_thread_pointer(void);
