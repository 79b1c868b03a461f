/*
 * Error handlers. They live in the layer alone: every real object returns its errors, and the layer
 * raises them as the call ends. So the calls that it makes for itself never reach a handler, and an
 * error found during a round waits for the call that would have reported it.
 */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

/* `kind` is that of the objects which may have it. */
int errhandler_create(enum object_kind kind, enum language language, any_function *function,
                      MPI_Errhandler *handle);
int errhandler_create_with_state(enum object_kind kind, struct closure closure,
                                 MPI_Errhandler *handle);
void errhandler_set_language(MPI_Errhandler handle, enum language language);
int errhandler_free(MPI_Errhandler *handle);
int errhandler_set(enum object_kind kind, handle_t owner, MPI_Errhandler handle);
int errhandler_get(enum object_kind kind, handle_t owner, MPI_Errhandler *handle);
int errhandler_call(enum object_kind kind, handle_t owner, int code);

/* A new file takes its handler from MPI_FILE_NULL, and a communicator from its parent. */
void errhandler_inherit(struct object *child, enum object_kind kind, handle_t parent);

/* Has the current call raise `code` on this object, whatever it returns. The first to say wins. */
void errhandler_blame(struct object *subject, int code);

/* Leaves the gate, as gate_leave() does, and raises the error on `subject`. Returns `code`. */
int errhandler_leave_and_raise(const char *outer, int code, enum object_kind kind,
                               handle_t subject);
