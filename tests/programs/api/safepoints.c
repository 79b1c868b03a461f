/* Passes so many safepoints, for callgrind to count their instructions. */
#include <ckptclient.h>
#include <mpi.h>

#include "tests/programs/support/check.h"

/* Callgrind collects from here down. */
int pass_safepoints(long count);

__attribute__((noinline)) int pass_safepoints(long count)
{
    int results = 0;
    for (long i = 0; i < count; i++) {
        results |= ckpt_safepoint();
    }
    return results;
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    CHECK_EQUAL(argc, 2);
    long count = test_number(argv[1]);
    ckpt_protect("count", &count, sizeof count);
    /* Only a layer gives this error, so the calls that are counted are not empty ones. */
    CHECK_EQUAL(ckpt_safepoint(), CKPT_E_ORDER);
    CHECK_EQUAL(ckpt_restore(), 0);
    CHECK_EQUAL(pass_safepoints(count), 0);
    MPI_Finalize();
    return 0;
}
