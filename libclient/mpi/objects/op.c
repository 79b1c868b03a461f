/*
 * The MPI passes no context to an operation's function, so it is given one of a pool of
 * trampolines, each of which knows its own number. Operations with the same function share one.
 */
#include "libclient/mpi/objects/op.h"

#include <stdlib.h>

#include "libclient/mpi/core/cxx_bindings.h"
#include "libclient/mpi/objects/datatype.h"

enum {
    TRAMPOLINE_COUNT = 512
};

/* The length is an int or an MPI_Count, and is only passed on. */
typedef void combine_function(void *input, void *in_out, void *length, void *datatype);

typedef void combine_closure(void *input, void *in_out, MPI_Count length, MPI_Datatype datatype,
                             void *state);

struct target {
    struct closure closure;
    enum language language;
    unsigned users;
};

struct op {
    struct object object;
    size_t trampoline;
    int commutes;
    bool takes_large_counts;
};

struct combination {
    const struct target *target;
    void *input;
    void *in_out;
    void *length;
    MPI_Datatype real_datatype;
};

static struct target targets[TRAMPOLINE_COUNT];

static void combine_as_program(void *argument)
{
    const struct combination *call = argument;
    combine_function *function = (combine_function *)call->target->closure.function;
    MPI_Datatype datatype = datatype_virtual(call->real_datatype);
    gate_thread.upcalls++;
    if (call->target->language == LANGUAGE_C) {
        function(call->input, call->in_out, call->length, &datatype);
    } else if (call->target->language == LANGUAGE_CLOSURE) {
        ((combine_closure *)call->target->closure.function)(call->input, call->in_out,
                                                            *(MPI_Count *)call->length, datatype,
                                                            call->target->closure.state);
    } else if (call->target->language == LANGUAGE_CXX) {
        cxx_combine(call->target->closure.function, call->input, call->in_out, call->length,
                    datatype);
    } else {
        MPI_Fint number = PMPI_Type_c2f(datatype);
        function(call->input, call->in_out, call->length, &number);
    }
    gate_thread.upcalls--;
}

static __attribute__((noinline)) void combine(void *input, void *in_out, void *length,
                                              void *datatype, size_t trampoline)
{
    struct combination call = {
        .target = &targets[trampoline],
        .input = input,
        .in_out = in_out,
        .length = length,
        .real_datatype = *(MPI_Datatype *)datatype,
    };
    half_call_up(combine_as_program, &call);
}

/* These append an octal digit at each level, to count from 0000 to 0777. */
#define REPEAT_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define REPEAT_64(X, n) \
    REPEAT_8(X, n##0)   \
    REPEAT_8(X, n##1)   \
    REPEAT_8(X, n##2)   \
    REPEAT_8(X, n##3)   \
    REPEAT_8(X, n##4)   \
    REPEAT_8(X, n##5)   \
    REPEAT_8(X, n##6)   \
    REPEAT_8(X, n##7)
#define REPEAT_512(X) \
    REPEAT_64(X, 00)  \
    REPEAT_64(X, 01)  \
    REPEAT_64(X, 02)  \
    REPEAT_64(X, 03)  \
    REPEAT_64(X, 04)  \
    REPEAT_64(X, 05)  \
    REPEAT_64(X, 06)  \
    REPEAT_64(X, 07)

#define DEFINE_TRAMPOLINE(number)                                                            \
    static void trampoline_##number(void *input, void *in_out, void *length, void *datatype) \
    {                                                                                        \
        combine(input, in_out, length, datatype, number);                                    \
    }
#define NAME_TRAMPOLINE(number) (any_function *)trampoline_##number,

REPEAT_512(DEFINE_TRAMPOLINE)

static any_function *const trampolines[TRAMPOLINE_COUNT] = {REPEAT_512(NAME_TRAMPOLINE)};

/* Returns TRAMPOLINE_COUNT if all are taken. */
static size_t choose_trampoline(enum language language, struct closure closure)
{
    size_t vacant = TRAMPOLINE_COUNT;
    for (size_t i = 0; i < TRAMPOLINE_COUNT; i++) {
        if (language != LANGUAGE_CLOSURE && targets[i].closure.function == closure.function &&
            targets[i].language == language) {
            return i;
        }
        if (targets[i].users == 0 && vacant == TRAMPOLINE_COUNT) {
            vacant = i;
        }
    }
    return vacant;
}

static int take_trampoline(enum language language, struct closure closure, size_t *trampoline)
{
    if (!closure.function) {
        return MPI_ERR_ARG;
    }
    *trampoline = choose_trampoline(language, closure);
    if (*trampoline == TRAMPOLINE_COUNT) {
        return MPI_ERR_NO_MEM;
    }
    if (targets[*trampoline].users == 0) {
        targets[*trampoline] = (struct target){closure, language, 0};
    }
    targets[*trampoline].users++;
    return MPI_SUCCESS;
}

static int recreate(struct object *object)
{
    const struct op *op = (struct op *)object;
    any_function *trampoline = trampolines[op->trampoline];
#if MPI_VERSION >= 4
    if (op->takes_large_counts) {
        return REAL(Op_create_c, (MPI_User_function_c *)trampoline, op->commutes, &object->real.op);
    }
#endif
    return REAL(Op_create, (MPI_User_function *)trampoline, op->commutes, &object->real.op);
}

static void destroy(struct object *object)
{
    struct op *op = (struct op *)object;
    if (object->real.op != PREDEFINED(MPI_OP_NULL)) {
        REAL(Op_free, &object->real.op);
    }
    struct target *target = &targets[op->trampoline];
    target->users--;
    if (target->closure.release) {
        target->closure.release(target->closure.state);
    }
    free(op);
}

static const struct object_class op_class = {OBJECT_OP, destroy, recreate};

static int create(enum language language, struct closure closure, int commutes,
                  bool takes_large_counts, MPI_Op *handle)
{
    size_t trampoline = 0;
    int result = take_trampoline(language, closure, &trampoline);
    if (result != MPI_SUCCESS) {
        return result;
    }
    struct op *op = object_new(&op_class, sizeof *op);
    if (!op) {
        targets[trampoline].users--;
        return MPI_ERR_NO_MEM;
    }
    op->object.real.op = PREDEFINED(MPI_OP_NULL);
    op->trampoline = trampoline;
    op->commutes = commutes;
    op->takes_large_counts = takes_large_counts;
    result = recreate(&op->object);
    if (result == MPI_SUCCESS) {
        *handle = (MPI_Op)op->object.handle;
    } else {
        object_release(&op->object);
    }
    return result;
}

int op_create(enum language language, any_function *function, int commutes, MPI_Op *handle)
{
    return create(language, (struct closure){.function = function}, commutes, false, handle);
}

#if MPI_VERSION >= 4
int op_create_large(MPI_User_function_c *function, int commutes, MPI_Op *handle)
{
    return create(LANGUAGE_C, (struct closure){.function = (any_function *)function}, commutes,
                  true, handle);
}

int op_create_with_state(struct closure closure, int commutes, MPI_Op *handle)
{
    return create(LANGUAGE_CLOSURE, closure, commutes, true, handle);
}
#endif

bool ops_exist(void)
{
    for (size_t i = 0; i < TRAMPOLINE_COUNT; i++) {
        if (targets[i].users > 0) {
            return true;
        }
    }
    return false;
}

any_function *op_function(MPI_Op handle)
{
    const struct op *op = object_of(HANDLE(handle), OBJECT_OP);
    return op ? targets[op->trampoline].closure.function : NULL;
}

int op_redirect(MPI_Op handle, enum language language, any_function *function)
{
    struct op *op = object_of(HANDLE(handle), OBJECT_OP);
    size_t trampoline = 0;
    int result = op ? take_trampoline(language, (struct closure){.function = function}, &trampoline)
                    : MPI_ERR_OP;
    if (result != MPI_SUCCESS) {
        return result;
    }
    REAL(Op_free, &op->object.real.op);
    targets[op->trampoline].users--;
    op->trampoline = trampoline;
    return recreate(&op->object);
}

int op_free(MPI_Op *handle)
{
    struct object *object = object_of(HANDLE(*handle), OBJECT_OP);
    if (!object) {
        return MPI_ERR_OP;
    }
    object_release(object);
    *handle = MPI_OP_NULL;
    return MPI_SUCCESS;
}
