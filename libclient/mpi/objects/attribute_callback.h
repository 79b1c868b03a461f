/* Where attribute.c meets code that is not the layer's: a key's callbacks, and the MPI's own keys.
 */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

struct keyval {
    struct object object;
    enum object_kind owner_kind;
    enum language language;
    any_function *copy; /* either may be NULL */
    any_function *delete;
    void *extra_state;
    bool is_freed;
};

/* NULL if the number is not a key of the program's. */
struct keyval *keyval_of(int number);

/* Replaces `value` with the duplicate's. */
int keyval_call_copy(const struct keyval *keyval, handle_t owner, intptr_t *value, bool *is_wanted);
int keyval_call_delete(const struct keyval *keyval, handle_t owner, intptr_t value);

int attribute_get_predefined(enum object_kind kind, enum language language, handle_t owner,
                             int keyval, void *value, int *found);
