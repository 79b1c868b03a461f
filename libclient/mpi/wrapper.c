#include "libclient/mpi/wrapper.h"

#include <pthread.h>

/* A function that the library lacks stays NULL. The program, linked to that library, has no use for
 * it. */
static void bind(void)
{
    dispatch_bind();
}

void call_enrol_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind);
    gate_enrol();
}
