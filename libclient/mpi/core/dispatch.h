/* The one way to the live MPI, which after a restart is not the one that the program was given. */
#pragma once

#include "common/error.h"
#include "libclient/mpi/core/family.h"
#include "libclient/rank/gate/gate.h"

/* Generated: `struct dispatch`, with a member for each function, named without its MPI_. */
#include DISPATCH_HEADER

INTERNAL struct dispatch dispatch;

/* Calls the live MPI. The arguments may compute, but may not use libc or thread-local data. */
#define REAL(function, ...) HALF_CALL(dispatch.function(__VA_ARGS__))

/* Before the first call, which cannot fail, and again in a restored process, with no allocation. */
int dispatch_bind(struct error *error);

/* The request that the live MPI gives for a send that it has finished on the spot. */
INTERNAL MPI_Request dispatch_finished_send;

/* In front of dispatch_moved_constant(). Open MPI pads its predefined objects to 512 bytes. */
#define MOVED_SLOTS 512
#define MOVED_SLOT(constant) ((constant) / 512 % MOVED_SLOTS)

struct moved_constant {
    handle_t first;
    handle_t live;
};

INTERNAL struct moved_constant dispatch_moved[MOVED_SLOTS];

handle_t dispatch_moved_constant(handle_t constant);

/* From a constant that the program was linked with to the live MPI's. Others pass unchanged. */
ALWAYS_INLINE handle_t constant_real(handle_t constant)
{
    if (!UNLIKELY(half_restarted)) {
        return constant;
    }
    const struct moved_constant *moved = &dispatch_moved[MOVED_SLOT(constant)];
    return moved->first == constant ? moved->live : dispatch_moved_constant(constant);
}

ALWAYS_INLINE handle_t predefined_real(handle_t handle)
{
    return FAMILY_HANDLES_MOVE ? constant_real(handle) : handle;
}

/* The other way. */
handle_t predefined_virtual(handle_t real);

#define PREDEFINED(handle) ((__typeof__(handle))predefined_real(HANDLE(handle)))

/* For the generated tables. */

struct dispatch_function {
    const char *symbol;
    size_t offset;
    void (*wrapper)(void);
};

struct dispatch_constant {
    const char *symbol;
    bool by_value; /* the symbol is a variable that holds the constant; else its address is it */
};

/* Each ends with an entry that has no symbol. */
extern const struct dispatch_function dispatch_functions[];
extern const struct dispatch_constant dispatch_constants[];
