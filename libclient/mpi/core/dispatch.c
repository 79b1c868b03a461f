#include "libclient/mpi/core/dispatch.h"

#include <stdio.h>
#include <string.h>

#include "common/map.h"
#include "common/memory.h"
#include "common/text.h"
#include "libclient/mpi/core/records.h"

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
    constants.first = try_alloc(count, sizeof *constants.first);
    if (!constants.first || !map_reserve(&constants.to_live, count) ||
        !map_reserve(&constants.from_live, count)) {
        layer_note_lost_record();
        return;
    }
    for (size_t i = 0; i < count; i++) {
        constants.first[i] = find_constant(&dispatch_constants[i]);
    }
}

static int fail_for_symbol(const char *name, struct error *error)
{
    return FAIL(error, ENOSYS, "the MPI library no longer has %s", name);
}

static int pair_constants(struct error *error)
{
    map_remove_all(&constants.to_live);
    map_remove_all(&constants.from_live);
    for (size_t i = 0; dispatch_constants[i].symbol; i++) {
        if (!constants.first[i]) {
            continue;
        }
        void *live = find_constant(&dispatch_constants[i]);
        if (!live) {
            return fail_for_symbol(dispatch_constants[i].symbol, error);
        }
        handle_t first = HANDLE(constants.first[i]);
        dispatch_moved[MOVED_SLOT(first)] = (struct moved_constant){first, HANDLE(live)};
        map_put_reserved(&constants.to_live, first, live);
        map_put_reserved(&constants.from_live, HANDLE(live), constants.first[i]);
    }
    return 0;
}

/* An extension loses its X in the release in which it has become standard. */
static void *find_function(const char *symbol)
{
    void *function = half_mpi_symbol(symbol);
    if (function || !half_restarted || !text_starts_with(symbol, "PMPIX_")) {
        return function;
    }
    char standard[128];
    snprintf(standard, sizeof standard, "PMPI_%s", symbol + strlen("PMPIX_"));
    return half_mpi_symbol(standard);
}

int dispatch_bind(struct error *error)
{
    const char *missing = NULL;
    for (const struct dispatch_function *entry = dispatch_functions; entry->symbol; entry++) {
        /* A layer may serve an earlier release than its own, which has never had some. */
        void *before = NULL;
        memcpy(&before, (char *)&dispatch + entry->offset, sizeof before);
        void *function = find_function(entry->symbol);
        memcpy((char *)&dispatch + entry->offset, &function, sizeof function);
        if (!function && before) {
            missing = entry->symbol;
        }
    }
    dispatch_finished_send = FAMILY_FINISHED_SEND(half_mpi_symbol);
    if (!half_restarted) {
        remember_constants();
        return 0;
    }
    return missing ? fail_for_symbol(missing, error) : pair_constants(error);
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
