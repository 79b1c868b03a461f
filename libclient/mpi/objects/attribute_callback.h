/* Where attribute.c meets code that is not the layer's: a key's callbacks, and the MPI's own keys.
 */
#pragma once

#include "libclient/mpi/core/callback.h"
#include "libclient/mpi/core/object.h"

/* MPICH's bindings for other languages call a key's callbacks through functions of their own. */
enum mpich_attribute_type {
    MPICH_ATTRIBUTE_POINTER = 0,
    MPICH_ATTRIBUTE_ADDRESS = 1,
    MPICH_ATTRIBUTE_INTEGER = 3,
};

typedef int mpich_copy_proxy(any_function *copy, int owner, int keyval, void *extra_state,
                             enum mpich_attribute_type type, intptr_t value, intptr_t *duplicate,
                             int *is_wanted);
typedef int mpich_delete_proxy(any_function *delete, int owner, int keyval,
                               enum mpich_attribute_type type, intptr_t value, void *extra_state);

struct keyval {
    struct object object;
    enum object_kind owner_kind;
    enum language language;
    any_function *copy; /* either may be NULL */
    any_function *delete;
    mpich_copy_proxy *copy_proxy; /* both or neither */
    mpich_delete_proxy *delete_proxy;
    void *extra_state;
    void *bindings_state; /* Open MPI's C++ bindings'; freed with the key */
    bool is_freed;
};

/* NULL if the number is not a key of the program's. */
struct keyval *keyval_of(int number);

/* `value` is as `language` sees it. A copy replaces it with the duplicate's. */
int keyval_call_copy(const struct keyval *keyval, handle_t owner, enum language language,
                     intptr_t *value, bool *is_wanted);
int keyval_call_delete(const struct keyval *keyval, handle_t owner, enum language language,
                       intptr_t value);

int attribute_get_predefined(enum object_kind kind, enum language language, handle_t owner,
                             int keyval, void *value, int *found);
