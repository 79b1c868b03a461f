#include "libclient/mpi/core/dispatch.h"

#include <string.h>

#include "common/map.h"
#include "common/memory.h"

struct dispatch dispatch;
MPI_Request dispatch_finished_send;
struct moved_constant dispatch_moved[MOVED_SLOTS];

static struct {
    void **first; /* as the first MPI had them, in the order of dispatch_constants */
    struct map to_live;
    struct map from_live;
} constants;

static void *find_constant(const struct dispatch_constant *constant)
{
    void **address = half_mpi_symbol(constant->symbol);
    return address && constant->by_value ? *address : address;
}

static void remember_constants(void)
{
    size_t count = 0;
    while (dispatch_constants[count].symbol) {
        count++;
    }
    constants.first = must_alloc(count, sizeof *constants.first);
    for (size_t i = 0; i < count; i++) {
        constants.first[i] = find_constant(&dispatch_constants[i]);
    }
}

static const char *pair_constants(void)
{
    map_clear(&constants.to_live);
    map_clear(&constants.from_live);
    for (size_t i = 0; dispatch_constants[i].symbol; i++) {
        if (!constants.first[i]) {
            continue;
        }
        void *live = find_constant(&dispatch_constants[i]);
        if (!live) {
            return dispatch_constants[i].symbol;
        }
        handle_t first = HANDLE(constants.first[i]);
        dispatch_moved[MOVED_SLOT(first)] = (struct moved_constant){first, HANDLE(live)};
        map_put(&constants.to_live, first, live);
        map_put(&constants.from_live, HANDLE(live), constants.first[i]);
    }
    return NULL;
}

const char *dispatch_bind(void)
{
    const char *missing = NULL;
    for (const struct dispatch_function *entry = dispatch_functions; entry->symbol; entry++) {
        void *function = half_mpi_symbol(entry->symbol);
        memcpy((char *)&dispatch + entry->offset, &function, sizeof function);
        if (!function) {
            missing = entry->symbol;
        }
    }
    dispatch_finished_send = FAMILY_FINISHED_SEND(half_mpi_symbol);
    if (!constants.first) {
        remember_constants();
        return missing;
    }
    return missing ? missing : pair_constants();
}

handle_t dispatch_moved_constant(handle_t constant)
{
    void *live = map_get(&constants.to_live, constant);
    return live ? HANDLE(live) : constant;
}

handle_t predefined_virtual(handle_t real)
{
    void *first = FAMILY_HANDLES_MOVE ? map_get(&constants.from_live, real) : NULL;
    return first ? HANDLE(first) : real;
}
