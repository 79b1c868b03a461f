/*
 * What the layer cannot see into. It must work as on the bare MPI, refuse rounds by name while its
 * objects live, and stop refusing once the last of them is freed.
 */
#include "tests/programs/cases/case.h"

static void pause_refused(const char *function)
{
    expect_refusal(function);
    pause_polling();
}

static void put_to_opposite(MPI_Win window, const int *memory)
{
    MPI_Datatype block;
    MPI_Type_contiguous(SMALL, MPI_INT, &block);
    MPI_Type_commit(&block);
    MPI_Win_fence(0, window);
    MPI_Put(case_payload(world_rank, SMALL), 1, block, reversed(world_rank), 0, 1, block, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Type_free(&block);
    CHECK_PAYLOAD(memory, reversed(world_rank), SMALL);
}

static void window_on_own_memory(void)
{
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    int *memory = case_buffer(SMALL);
    MPI_Win window;
    MPI_Win_create(memory, SMALL * sizeof(int), sizeof(int), MPI_INFO_NULL, twin, &window);
    MPI_Comm_free(&twin);
    post(MPI_COMM_WORLD, reversed(world_rank), TAG, 1, SMALL);
    pause_refused("MPI_Win_create");
    put_to_opposite(window, memory);
    MPI_Win_free(&window);
    CHECK(window == MPI_WIN_NULL);
    expect_drained(1);
    pause_polling();
    receive(MPI_COMM_WORLD, reversed(world_rank), TAG, 1, SMALL);
}

static void access_with_requests_and_groups(MPI_Win window, const int *memory)
{
    int *values = case_buffer(SMALL);
    MPI_Request request;
    meet();
    MPI_Win_lock(MPI_LOCK_SHARED, reversed(world_rank), 0, window);
    MPI_Rget(values, SMALL, MPI_INT, reversed(world_rank), 0, SMALL, MPI_INT, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(values, world_rank, SMALL);
    MPI_Win_unlock(reversed(world_rank), window);
    meet();

    const int one = 1;
    int before = memory[0];
    MPI_Group everyone;
    MPI_Win_get_group(window, &everyone);
    MPI_Win_post(everyone, 0, window);
    MPI_Win_start(everyone, 0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&everyone);
    CHECK_EQUAL(memory[0], world_rank == 0 ? before + CASE_RANKS : before);
}

static void last_of_two_windows(void)
{
    int *shared_memory = NULL;
    int *memory = NULL;
    MPI_Win shared;
    MPI_Win window;
    MPI_Win_allocate_shared(SMALL * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                            (void *)&shared_memory, &shared);
    MPI_Win_allocate(SMALL * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                     (void *)&memory, &window);
    put_to_opposite(shared, shared_memory);
    MPI_Win_free(&shared);
    pause_refused("MPI_Win_allocate");
    put_to_opposite(window, memory);
    access_with_requests_and_groups(window, memory);
    void *base = NULL;
    int found = 0;
    MPI_Win_get_attr(window, MPI_WIN_BASE, (void *)&base, &found);
    CHECK(found && base == memory);
    CHECK(MPI_Win_f2c(MPI_Win_c2f(window)) == window);
    MPI_Win_free(&window);
    pause_polling();
}

static void window_on_one_rank(void)
{
    MPI_Win window = MPI_WIN_NULL;
    int *memory = NULL;
    if (world_rank == 2) {
        MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_SELF, (void *)&memory, &window);
        expect_refusal("MPI_Win_allocate");
    }
    pause_polling();
    if (world_rank == 2) {
        MPI_Win_free(&window);
    }
    pause_polling();
}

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
    pause_refused("MPI_Comm_");
    receive(inter, world_rank / 2, TAG, world_rank ^ 1, SMALL);
    case_end();
    MPI_Comm_disconnect(&inter);
    MPI_Comm_free(&half);
    pause_polling();
}
#endif

#if HAVE_MPI_4
/* All ranks take part, because Open MPI 5 duplicates the world for the first such transfer. */
static void partitioned_transfer(void)
{
    enum {
        PARTITIONS = 4
    };
    bool sends = world_rank % 2 == 0;
    int *values = sends ? case_payload(1, SMALL) : case_buffer(SMALL);
    MPI_Request request;
    if (sends) {
        MPI_Psend_init(values, PARTITIONS, SMALL / PARTITIONS, MPI_INT, world_rank + 1, TAG,
                       MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    } else {
        MPI_Precv_init(values, PARTITIONS, SMALL / PARTITIONS, MPI_INT, world_rank - 1, TAG,
                       MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    }
    pause_refused("MPI_P");
    MPI_Start(&request);
    if (sends) {
        MPI_Pready(0, request);
        MPI_Pready_range(1, PARTITIONS - 1, request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(values, 1, SMALL);
    MPI_Request_free(&request);
    pause_polling();
}

static void session_beside_the_world(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "ckptd test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    pause_refused("MPI_Session_init");
    post(comm, reversed(world_rank), TAG, world_rank, SMALL);
    receive(comm, reversed(world_rank), TAG, reversed(world_rank), SMALL);
    MPI_Barrier(comm);
    case_end();
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
    pause_polling();
}
#endif

const struct test_case refusal_cases[] = {
    CASE(window_on_own_memory),
    CASE(last_of_two_windows),
    CASE(window_on_one_rank),
#if ON_OPEN_MPI
    CASE(connected_through_a_port),
#endif
#if HAVE_MPI_4
    CASE(partitioned_transfer),
    CASE(session_beside_the_world),
#endif
    END_OF_CASES,
};
