#include "libclient/rank/gate/abandon.h"

#include "libclient/rank/gate/gate_state.h"

void abandon_take_offers(void)
{
    LIST_FOR_EACH (link, &gate.threads) {
        struct gate_thread *thread = THREAD_AT(link);
        struct abandonable_call *call = thread->offered;
        if (call) {
            call->counter->is_abandoned = true;
            thread->abandoned = call;
        }
    }
}

void abandon_release_threads(void)
{
    LIST_FOR_EACH (link, &gate.threads) {
        struct abandonable_call *call = atomic_exchange(&THREAD_AT(link)->abandoned, NULL);
        if (call) {
            call->counter->is_abandoned = false;
        }
    }
}

void abandon_note_restored(void)
{
    LIST_FOR_EACH (link, &gate.threads) {
        struct gate_thread *thread = THREAD_AT(link);
        struct abandonable_call *call = thread->abandoned;
        if (call) {
            counter_subtract(&call->counter->entered, 1);
            call->must_repeat = true;
            thread->in_collective = false;
            thread->offered = NULL;
        }
    }
    abandon_release_threads();
}

bool abandon_has_thread_inside(void)
{
    LIST_FOR_EACH (link, &gate.threads) {
        if (THREAD_AT(link)->abandoned && !THREAD_AT(link)->parked) {
            return true;
        }
    }
    return false;
}

void abandon_wait_if_taken(struct abandonable_call *call)
{
    pthread_mutex_lock(&gate.mutex);
    bool is_taken = gate_thread.abandoned || call->must_repeat;
    pthread_mutex_unlock(&gate.mutex);
    if (is_taken) {
        gate_park();
    }
}

struct abandonable_call *abandon_call_under_way(void)
{
    return gate_thread.parked ? NULL : gate_thread.abandoned;
}

void abandon_return_to_entry(void *call)
{
    /* libc allows cancellation at any instruction while a thread is in a call such as poll(). */
    pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, NULL);
    __builtin_longjmp(((struct abandonable_call *)call)->entry, 1);
}
