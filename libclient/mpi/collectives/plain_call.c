#include "libclient/mpi/collectives/plain_call.h"

#include "libclient/mpi/objects/errhandler.h"

int plain_call_end_slowly(struct abandonable_call *call, int result)
{
    abandon_withdraw(call);
    if (UNLIKELY(call->must_repeat)) {
        align_finish();
        gate_leave(NULL);
        return PLAIN_CALL_AGAIN;
    }
    struct comm *context = CONTAINER_OF(call->counter, struct comm, counter);
    collective_end(context, result);
    if (UNLIKELY(result != MPI_SUCCESS)) {
        return errhandler_leave_and_raise(NULL, result, OBJECT_COMM, context->object.handle);
    }
    gate_leave(NULL);
    return result;
}

void plain_call_leave_slowly(void)
{
    align_finish();
    gate_leave_slowly();
}
