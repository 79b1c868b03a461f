#include "tests/programs/restart/orders.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/map.h"
#include "tests/programs/support/check.h"

enum {
    STOP = -1
};

static long read_order(void)
{
    const char *path = getenv("TEST_ORDERS");
    char text[32] = "";
    return path && readlink(path, text, sizeof text - 1) > 0 ? test_number(text) : STOP;
}

bool orders_follow(void (*check)(void))
{
    static long followed;
    long order = world_rank == 0 ? read_order() : 0;
    MPI_Bcast(&order, 1, MPI_LONG, 0, MPI_COMM_WORLD);
    if (order != followed) {
        followed = order;
        check();
        MPI_Barrier(MPI_COMM_WORLD);
        if (world_rank == 0) {
            printf("checked %ld\n", order);
            fflush(stdout);
        }
    }
    return order != STOP;
}

uint64_t scramble(uint64_t value)
{
    return hash_u64(value + 1);
}

uint64_t monotonic_ns(void)
{
    return clock_now_ns();
}
