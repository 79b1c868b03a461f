/*
 * sessions alone|before|after: four ranks that communicate through MPI's sessions. They never call
 * MPI_Init, or call it only after their first session, or finalize the world before their last.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/features.h"
#include "tests/programs/support/pause.h"

#include <mpi.h>
#include <stdio.h>
#include <string.h>

#if HAVE_MPI_4

static void check_world(bool is_initialized, bool is_finalized)
{
    int flag = -1;
    MPI_Initialized(&flag);
    CHECK_EQUAL(flag, is_initialized);
    MPI_Finalized(&flag);
    CHECK_EQUAL(flag, is_finalized);
}

static MPI_Comm make_comm(MPI_Group group, const char *name)
{
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, name, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

/* With a message in flight, and with groups from before the pause that are used after it. */
static void work(MPI_Session session)
{
    MPI_Group all;
    MPI_Group half;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &world_rank);
    MPI_Group_size(all, &world_size);
    MPI_Group_incl(all, 2, (int[]){world_rank % 2, world_rank % 2 + 2}, &half);
    MPI_Comm everyone = make_comm(all, "everyone");
    MPI_Request request;
    MPI_Isend(&world_rank, 1, MPI_INT, world_rank ^ 1, 0, everyone, &request);
    expect_drained(1);
    pause_outside();

    int value = -1;
    MPI_Recv(&value, 1, MPI_INT, world_rank ^ 1, 0, everyone, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Group self;
    MPI_Group joined;
    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    MPI_Group_union(half, self, &joined);
    MPI_Comm pair = make_comm(joined, world_rank % 2 ? "odd" : "even");
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, pair);
    CHECK_EQUAL(value, world_rank % 2 ? 2 : 4);
    MPI_Barrier(everyone);

    MPI_Comm_free(&pair);
    MPI_Comm_free(&everyone);
    MPI_Group *groups[] = {&joined, &self, &half, &all};
    for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
        MPI_Group_free(groups[i]);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    bool begins_with_world = strcmp(argv[1], "after") == 0;
    bool has_world = strcmp(argv[1], "alone") != 0;
    test_set_subject(argv[1]);
    if (begins_with_world) {
        MPI_Init(&argc, &argv);
    }
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    work(session);
    check_world(begins_with_world, false);

    if (has_world && !begins_with_world) {
        MPI_Init(&argc, &argv);
    }
    if (has_world) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Finalize();
    }
    work(session);
    check_world(has_world, has_world);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
    fputs("finished\n", stdout);
    return 0;
}

#else

int main(void)
{
    CHECK_FAIL("this MPI has no sessions");
}

#endif
