#include "libclient/mpi/objects/errhandler.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "libclient/mpi/core/cxx_bindings.h"
#include "libclient/mpi/objects/comm.h"

struct errhandler {
    struct object object;
    enum object_kind owner_kind;
    enum language language;
    any_function *function; /* NULL if it is predefined */
    struct closure closure;
};

/* All that it takes to raise an error, once the gate has been left. */
struct verdict {
    struct errhandler handler;
    enum object_kind kind;
    handle_t subject;
    int code;
};

/* Their first reference is never released. */
static struct errhandler fatal = {.object.references = 1};
static struct errhandler returning = {.object.references = 1};
static struct errhandler aborting = {.object.references = 1};
static struct errhandler throwing = {.object.references = 1, .language = LANGUAGE_CXX};
static struct object null_file;

static THREAD_LOCAL struct {
    struct object *subject;
    int code;
} blamed;

static struct errhandler *errhandler_of(MPI_Errhandler handle)
{
    struct errhandler *predefined = NULL;
    if (handle == MPI_ERRORS_ARE_FATAL) {
        predefined = &fatal;
    } else if (handle == MPI_ERRORS_RETURN) {
        predefined = &returning;
    } else if (cxx_is_throwing_handler(handle)) {
        predefined = &throwing;
    }
#ifdef MPI_ERRORS_ABORT
    if (handle == MPI_ERRORS_ABORT) {
        predefined = &aborting;
    }
#endif
    if (!predefined) {
        return object_of(HANDLE(handle), OBJECT_ERRHANDLER);
    }
    predefined->object.handle = HANDLE(handle);
    return predefined;
}

static struct object *owner_of(enum object_kind kind, handle_t handle)
{
    if (kind == OBJECT_COMM) {
        return (struct object *)comm_of((MPI_Comm)handle);
    }
    if (kind == OBJECT_FILE && handle == HANDLE(MPI_FILE_NULL)) {
        null_file.kind = kind;
        null_file.handle = handle;
        return &null_file;
    }
    return object_of(handle, kind);
}

static int invalid_owner(enum object_kind kind)
{
    if (kind == OBJECT_COMM) {
        return MPI_ERR_COMM;
    }
    if (kind == OBJECT_FILE) {
        return MPI_ERR_FILE;
    }
    return kind == OBJECT_WIN ? MPI_ERR_WIN : MPI_ERR_ARG;
}

static struct errhandler *handler_of(const struct object *owner)
{
    if (owner->errhandler) {
        return (struct errhandler *)owner->errhandler;
    }
    return errhandler_of(owner->kind == OBJECT_FILE ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
}

static void destroy(struct object *object)
{
    const struct closure *closure = &((struct errhandler *)object)->closure;
    if (closure->release) {
        closure->release(closure->state);
    }
    free(object);
}

static const struct object_class errhandler_class = {OBJECT_ERRHANDLER, destroy, NULL};

int errhandler_create(enum object_kind kind, enum language language, any_function *function,
                      MPI_Errhandler *handle)
{
    if (!function) {
        return MPI_ERR_ARG;
    }
    struct errhandler *handler = object_new(&errhandler_class, sizeof *handler);
    if (!handler) {
        return MPI_ERR_NO_MEM;
    }
    handler->owner_kind = kind;
    handler->language = language;
    handler->function = function;
    *handle = (MPI_Errhandler)handler->object.handle;
    return MPI_SUCCESS;
}

int errhandler_create_with_state(enum object_kind kind, struct closure closure,
                                 MPI_Errhandler *handle)
{
    int result = errhandler_create(kind, LANGUAGE_CLOSURE, closure.function, handle);
    if (result == MPI_SUCCESS) {
        errhandler_of(*handle)->closure = closure;
    }
    return result;
}

void errhandler_set_language(MPI_Errhandler handle, enum language language)
{
    struct errhandler *handler = object_of(HANDLE(handle), OBJECT_ERRHANDLER);
    if (handler) {
        handler->language = language;
    }
}

int errhandler_free(MPI_Errhandler *handle)
{
    struct errhandler *handler = errhandler_of(*handle);
    if (!handler) {
        return MPI_ERR_ARG;
    }
    if (handler->function) {
        object_release(&handler->object);
    }
    *handle = MPI_ERRHANDLER_NULL;
    return MPI_SUCCESS;
}

int errhandler_set(enum object_kind kind, handle_t owner, MPI_Errhandler handle)
{
    struct object *object = owner_of(kind, owner);
    struct errhandler *handler = errhandler_of(handle);
    if (!object) {
        return invalid_owner(kind);
    }
    if (!handler || (handler->function && handler->owner_kind != kind)) {
        return MPI_ERR_ARG;
    }
    struct object *old = object->errhandler;
    object->errhandler = object_retain(&handler->object);
    object_release(old);
    return MPI_SUCCESS;
}

int errhandler_get(enum object_kind kind, handle_t owner, MPI_Errhandler *handle)
{
    const struct object *object = owner_of(kind, owner);
    if (!object) {
        return invalid_owner(kind);
    }
    struct errhandler *handler = handler_of(object);
    if (handler->function) {
        object_retain(&handler->object);
    }
    *handle = (MPI_Errhandler)handler->object.handle;
    return MPI_SUCCESS;
}

void errhandler_inherit(struct object *child, enum object_kind kind, handle_t parent)
{
    struct object *object = owner_of(kind, parent);
    child->errhandler = object ? object_retain(object->errhandler) : NULL;
}

void errhandler_blame(struct object *subject, int code)
{
    if (!blamed.subject) {
        blamed.subject = object_retain(subject);
        blamed.code = code;
    }
}

/* The MPI's own message would name the wrong function. */
static void die(const struct errhandler *handler, int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    REAL(Error_string, code, text, &length);
    dprintf(STDERR_FILENO, "*** An error occurred in %s: %s\n", gate_current_function(), text);

    MPI_Comm world = PREDEFINED(MPI_COMM_WORLD);
    if (job.is_open && handler != &aborting) {
        REAL(Comm_set_errhandler, world, PREDEFINED(MPI_ERRORS_ARE_FATAL));
        REAL(Comm_call_errhandler, world, code);
    }
    REAL(Abort, world, code);
}

/* Inside the gate. Does not return if the error is fatal. */
static struct verdict judge(const struct object *subject, int code)
{
    bool defers = FAMILY_FOLLOWS_MPICH_ERRORS && subject && subject->kind == OBJECT_COMM &&
                  !subject->errhandler && job.is_open;
    if (!subject || defers) {
        subject = owner_of(OBJECT_COMM, HANDLE(MPI_COMM_WORLD));
    }
    if (!subject && !job.has_used_sessions) {
        dprintf(STDERR_FILENO, "*** %s was called before MPI_Init or after MPI_Finalize\n",
                gate_current_function());
        fflush(NULL);
        _exit(EXIT_FAILURE);
    }
    if (!subject) {
        return (struct verdict){.code = code};
    }
    const struct errhandler *handler = handler_of(subject);
    if (handler == &fatal || handler == &aborting) {
        die(handler, code);
    }
    return (struct verdict){*handler, subject->kind, subject->handle, code};
}

static MPI_Fint fortran_subject(const struct verdict *verdict)
{
    switch (verdict->kind) {
    case OBJECT_FILE:
        return PMPI_File_c2f((MPI_File)verdict->subject);
    case OBJECT_WIN:
        return PMPI_Win_c2f((MPI_Win)verdict->subject);
    default:
        /* A session's handle is never predefined, so it converts as any of ours does. */
        return PMPI_Comm_c2f((MPI_Comm)verdict->subject);
    }
}

/* Outside the gate. */
static void carry_out(struct verdict verdict)
{
    typedef void handler_function(void *subject, int *code, ...);
    handler_function *function = (handler_function *)verdict.handler.function;
    bool is_cxx = verdict.handler.language == LANGUAGE_CXX;
    if (!function) {
        if (is_cxx) {
            cxx_throw(&verdict.code);
        }
    } else if (is_cxx) {
        cxx_handle_error(verdict.handler.function, verdict.kind, verdict.subject, &verdict.code);
    } else if (verdict.handler.language == LANGUAGE_CLOSURE) {
        /* Every kind of handle is passed in one register. */
        typedef void closure_function(handle_t subject, int code, void *state);
        ((closure_function *)verdict.handler.function)(verdict.subject, verdict.code,
                                                       verdict.handler.closure.state);
    } else if (verdict.handler.language != LANGUAGE_C) {
        MPI_Fint number = fortran_subject(&verdict);
        function(&number, &verdict.code);
    } else if (verdict.kind == OBJECT_FILE) {
        MPI_File file = (MPI_File)verdict.subject;
        function(&file, &verdict.code, NULL);
    } else {
        MPI_Comm handle = (MPI_Comm)verdict.subject;
        function(&handle, &verdict.code, NULL);
    }
}

int errhandler_call(enum object_kind kind, handle_t owner, int code)
{
    const struct object *object = owner_of(kind, owner);
    if (!object) {
        return invalid_owner(kind);
    }
    struct verdict verdict = judge(object, code);
    const char *call = callback_begin();
    carry_out(verdict);
    callback_end(call);
    return MPI_SUCCESS;
}

int errhandler_leave_and_raise(const char *outer, int code, enum object_kind kind, handle_t subject)
{
    struct verdict verdict;
    gate_lock();
    if (blamed.subject) {
        verdict = judge(blamed.subject, blamed.code);
        object_release(blamed.subject);
        blamed.subject = NULL;
    } else if (kind == OBJECT_FILE && !owner_of(kind, subject)) {
        verdict = judge(owner_of(kind, HANDLE(MPI_FILE_NULL)), code);
    } else {
        verdict = judge(owner_of(kind, subject), code);
    }
    gate_leave(outer);
    carry_out(verdict);
    /* As MPICH does, or its bindings would see the error and call the handler again. */
    enum language language = verdict.handler.language;
    bool is_bindings = language == LANGUAGE_CXX || language == LANGUAGE_CLOSURE;
    return is_bindings && verdict.handler.function && FAMILY_FOLLOWS_MPICH_ERRORS ? MPI_SUCCESS
                                                                                  : code;
}
