/*
 * What the layer cannot see into. It must work as on the bare MPI, refuse rounds by name while its
 * objects live, and stop refusing once the last of them is freed.
 */
#include "tests/programs/cases/case.h"

#if ON_OPEN_MPI
/* Debian's MPICH, over UCX, has no dynamic processes. */
static void connected_through_a_port(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, world_rank, &half);
    if (world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
    }
    MPI_Bcast(port, sizeof(port), MPI_CHAR, 0, MPI_COMM_WORLD);
    if (world_rank % 2 == 0) {
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &inter);
    } else {
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &inter);
    }
    if (world_rank == 0) {
        MPI_Close_port(port);
    }
    post(inter, world_rank / 2, TAG, world_rank, SMALL);
    expect_refusal("MPI_Comm_");
    pause_polling();
    receive(inter, world_rank / 2, TAG, world_rank ^ 1, SMALL);
    case_end();
    MPI_Comm_disconnect(&inter);
    MPI_Comm_free(&half);
    pause_polling();
}
#endif

const struct test_case refusal_cases[] = {
#if ON_OPEN_MPI
    CASE(connected_through_a_port),
#endif
    END_OF_CASES,
};
