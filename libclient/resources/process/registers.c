/* The processor's register state: see platform/register_state.h. */
#include "libclient/platform/register_state.h"
#include "libclient/resources/core/module.h"

static uint64_t needs;

static void prepare(void)
{
    needs = register_state_prepare();
}

static void note(struct scan *scan)
{
    scan->image.register_needs = needs;
    register_state_note();
}

const struct resource_module registers_module = {
    .prepare = prepare,
    .note = note,
    .wake = register_state_wake,
};
