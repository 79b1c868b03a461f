/*
 * Attributes and their keys. They live in the layer alone, so a restart finds them as they were.
 * The functions that run callbacks leave the gate while they do.
 */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

/* `kind` is that of the objects which may carry it: communicators, datatypes or windows. */
int keyval_create(enum object_kind kind, enum language language, any_function *copy,
                  any_function *delete, int *keyval, void *extra_state);
int keyval_free(enum object_kind kind, int *keyval);

/* From Fortran, `value` is the integer itself, and so is what `*value` receives. */
int attribute_set(enum object_kind kind, enum language language, handle_t owner, int keyval,
                  void *value);
int attribute_get(enum object_kind kind, enum language language, handle_t owner, int keyval,
                  void *value, int *found);
int attribute_delete(enum object_kind kind, handle_t owner, int keyval);

int attributes_copy(handle_t original, handle_t duplicate);
/* Newest first. Stops at the first callback that fails. */
int attributes_delete_all(handle_t owner);
