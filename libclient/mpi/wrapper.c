#include "libclient/mpi/wrapper.h"

#include <pthread.h>

#include "libclient/profile/calls.h"

/* A function that the library lacks stays NULL. The program, linked to that library, has no use for
 * it. */
static void bind(void)
{
    dispatch_bind();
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
    return calls_are_profiled();
}

void call_count(uint64_t bytes)
{
    calls_count(gate_current_function(), bytes);
}

void call_enter_query_slowly(const char *outer, bool is_counted)
{
    if (gate_needs_attention() != GATE_PROFILING) {
        gate_enter_unlocked(outer != NULL);
    }
    if (is_counted && calls_are_profiled()) {
        call_count(0);
    }
}
