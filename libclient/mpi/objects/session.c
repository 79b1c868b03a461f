#include "libclient/mpi/objects/session.h"

#include <stdlib.h>

#include "libclient/mpi/core/job.h"
#include "libclient/mpi/objects/errhandler.h"
#include "libclient/mpi/objects/info.h"

static size_t session_count;

bool sessions_exist(void)
{
    return session_count > 0;
}

#if FAMILY_HAS_MPI_4

struct session_object {
    struct object object;
    struct hints hints;
};

/* The real handle is freed by the call that the program makes, which may block. */
static void destroy(struct object *object)
{
    hints_clear(&((struct session_object *)object)->hints);
    free(object);
    session_count--;
}

static int recreate(struct object *object)
{
    MPI_Info hints;
    int result = hints_make_info(&((struct session_object *)object)->hints, &hints);
    if (result == MPI_SUCCESS) {
        result = REAL(Session_init, hints, PREDEFINED(MPI_ERRORS_RETURN), &object->real.session);
        REAL(Info_free, &hints);
    }
    return result;
}

int session_create(MPI_Info hints, MPI_Errhandler errhandler, MPI_Session *handle)
{
    static const struct object_class session_class = {OBJECT_SESSION, destroy, recreate};
    struct session_object *created = object_new(&session_class, sizeof *created);
    if (!created) {
        return MPI_ERR_NO_MEM;
    }
    session_count++;
    /* A session has a thread level of its own. */
    job.has_used_sessions = true;
    gate_set_locking(true);
    int result = REAL(Session_init, real_info(hints), PREDEFINED(MPI_ERRORS_RETURN),
                      &created->object.real.session);
    if (result != MPI_SUCCESS) {
        object_release(&created->object);
        return result;
    }
    hints_merge(&created->hints, real_info(hints));
    *handle = (MPI_Session)created->object.handle;
    errhandler_set(OBJECT_SESSION, created->object.handle, errhandler);
    return MPI_SUCCESS;
}

int session_finalize(MPI_Session *handle)
{
    struct object *object = object_of(HANDLE(*handle), OBJECT_SESSION);
    if (!object) {
        return MPI_ERR_SESSION;
    }
    unsigned depth = gate_unlock();
    int result = REAL(Session_finalize, &object->real.session);
    gate_relock(depth);
    if (result == MPI_SUCCESS) {
        object_release(object);
        *handle = MPI_SESSION_NULL;
    }
    return result;
}

#endif
