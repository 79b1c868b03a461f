/*
 * Virtual handles. Each one that the program sees is an index into a table of objects, so it stays
 * valid when a restart replaces the real one. Predefined handles stand for themselves.
 *
 * Changing anything here takes being inside the gate. Looking up a live handle does not.
 */
#pragma once

#include "common/list.h"
#include "libclient/mpi/core/dispatch.h"
#include "libclient/rank/gate/blocker.h"

enum object_kind {
    OBJECT_NONE,
    OBJECT_COMM,
    OBJECT_DATATYPE,
    OBJECT_ERRHANDLER,
    OBJECT_FILE,
    OBJECT_GROUP,
    OBJECT_INFO,
    OBJECT_KEYVAL,
    OBJECT_MESSAGE,
    OBJECT_OP,
    OBJECT_REQUEST,
    OBJECT_SESSION,
    OBJECT_WIN,
};

union real_handle {
    MPI_Comm comm;
    MPI_Datatype datatype;
    MPI_File file;
    MPI_Group group;
    MPI_Info info;
    MPI_Op op;
    MPI_Request request;
    MPI_Win win;
#if FAMILY_HAS_MPI_4
    MPI_Session session;
#endif
};

struct object;

struct object_class {
    enum object_kind kind;
    /* The last reference is gone, and the handle with it. Frees the real handle and the memory. */
    void (*destroy)(struct object *object);
    /* Makes the real handle anew. NULL for a kind that takes other ranks, or has none. */
    int (*recreate)(struct object *object);
};

/* The first member of whatever a handle stands for. */
struct object {
    enum object_kind kind;
    unsigned references; /* the program's, and those of whatever else uses it */
    handle_t handle;
    union real_handle real;
    const struct object_class *class;
    struct object *errhandler; /* owned; NULL for the default */
    struct list link;          /* in order of creation, if it can be recreated */
    struct blocker blocker;
};

struct object_table {
    _Atomic size_t size;
    struct object **_Atomic slots;
};

INTERNAL struct object_table object_table;

/*
 * Returns `size` zeroed bytes that start with an object, which has a handle and one reference; or
 * NULL without memory. A function that adopts a real handle then gives the null one, which its
 * wrapper turns into MPI_ERR_NO_MEM.
 */
void *object_new(const struct object_class *class, size_t size);
void object_destroy(struct object *object);

/* Calls each object's recreate(), oldest first. Returns the first MPI error. */
int objects_recreate(void);

static inline bool handle_is_virtual(handle_t handle)
{
    return family_index(handle) < atomic_load_explicit(&object_table.size, memory_order_acquire);
}

/* Quicker where real handles are addresses, and so even. False also for some garbage. */
ALWAYS_INLINE bool handle_is_surely_real(handle_t handle)
{
    return FAMILY_HANDLES_MOVE ? handle % 2 == 0 : !handle_is_virtual(handle);
}

/* NULL for a handle that is predefined, stale or garbage. */
ALWAYS_INLINE struct object *object_at(handle_t handle)
{
    if (!handle_is_virtual(handle)) {
        return NULL;
    }
    return atomic_load_explicit(&object_table.slots, memory_order_acquire)[family_index(handle)];
}

ALWAYS_INLINE void *object_of(handle_t handle, enum object_kind kind)
{
    struct object *object = object_at(handle);
    return object && object->kind == kind ? object : NULL;
}

/* Both accept NULL. */
static inline struct object *object_retain(struct object *object)
{
    if (object) {
        object->references++;
    }
    return object;
}

static inline void object_release(struct object *object)
{
    if (object && --object->references == 0) {
        object_destroy(object);
    }
}

/* A stale handle becomes the null one, so that the MPI gives its own error for it. */
#define DEFINE_TRANSLATION(member, type, kind, null)                   \
    ALWAYS_INLINE type real_##member(type handle)                      \
    {                                                                  \
        if (LIKELY(!handle_is_virtual(HANDLE(handle)))) {              \
            return PREDEFINED(handle);                                 \
        }                                                              \
        const struct object *object = object_of(HANDLE(handle), kind); \
        return object ? object->real.member : PREDEFINED(null);        \
    }

DEFINE_TRANSLATION(comm, MPI_Comm, OBJECT_COMM, MPI_COMM_NULL)
DEFINE_TRANSLATION(datatype, MPI_Datatype, OBJECT_DATATYPE, MPI_DATATYPE_NULL)
DEFINE_TRANSLATION(file, MPI_File, OBJECT_FILE, MPI_FILE_NULL)
DEFINE_TRANSLATION(group, MPI_Group, OBJECT_GROUP, MPI_GROUP_NULL)
DEFINE_TRANSLATION(info, MPI_Info, OBJECT_INFO, MPI_INFO_NULL)
DEFINE_TRANSLATION(op, MPI_Op, OBJECT_OP, MPI_OP_NULL)
DEFINE_TRANSLATION(request, MPI_Request, OBJECT_REQUEST, MPI_REQUEST_NULL)
DEFINE_TRANSLATION(win, MPI_Win, OBJECT_WIN, MPI_WIN_NULL)
#if FAMILY_HAS_MPI_4
DEFINE_TRANSLATION(session, MPI_Session, OBJECT_SESSION, MPI_SESSION_NULL)
#endif

/* As integers, for Fortran and for attribute keys: above every number that an MPI gives out. */
#define FIRST_VIRTUAL_NUMBER (1 << 24)

static inline int handle_to_number(handle_t handle)
{
    return FIRST_VIRTUAL_NUMBER + (int)family_index(handle);
}

static inline bool number_is_virtual(int number)
{
    return number >= FIRST_VIRTUAL_NUMBER &&
           (size_t)(number - FIRST_VIRTUAL_NUMBER) < object_table.size;
}

static inline handle_t number_to_handle(int number)
{
    return family_handle((size_t)(number - FIRST_VIRTUAL_NUMBER));
}
