#include "libclient/mpi/wrapper.h"

#include "common/text.h"

#include <pthread.h>

/* A function that the library lacks stays NULL. The program, linked to that library, has no use for
 * it. */
static void bind(void)
{
    struct error ignored;
    dispatch_bind(&ignored);
}

void layer_enrol_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind);
    gate_enrol();
}

bool call_enter_slowly(const char *outer)
{
    if (gate_needs_attention() != GATE_PROFILING) {
        gate_enter_slowly(outer != NULL);
    }
    return gate_is_profiling();
}

void call_count(uint64_t bytes)
{
    gate_hooks.count_call(gate_current_function(), bytes);
}

void call_enter_query_slowly(const char *outer, bool is_counted)
{
    if (gate_needs_attention() != GATE_PROFILING) {
        gate_enter_unlocked(outer != NULL);
    }
    if (is_counted && gate_is_profiling()) {
        call_count(0);
    }
}

int call_unavailable(const char *function)
{
    const char *outer = call_begin(function);
    tell_user("%s cannot be used under ckptd, which does not know how to pass it on", function);
    return call_end(outer, MPI_ERR_UNSUPPORTED_OPERATION, OBJECT_NONE, 0);
}
