/* Errors have the bare MPI's classes, reach the right handler once, and upset no count. */
#include "tests/programs/cases/case.h"

#include <string.h>

static struct {
    int calls;
    MPI_Comm comm;
    int code;
} handled;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void note_error(MPI_Comm *comm, int *code, ...)
{
    handled.calls++;
    handled.comm = *comm;
    handled.code = *code;
}

static void watch_errors(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
}

/* MPICH reports some errors of requests on MPI_COMM_WORLD, so that is watched as well. */
static MPI_Comm begin_watching(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    watch_errors(comm);
    watch_errors(MPI_COMM_WORLD);
    watch_errors(MPI_COMM_SELF);
    handled.calls = 0;
    return comm;
}

static void end_watching(MPI_Comm comm)
{
    CHECK_EQUAL(handled.calls, 0);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&comm);
}

/* Checks that the call failed and that a handler heard of it once. Returns the class. */
static int failure(const char *what, int code)
{
    code = unforgotten(code, handled.code);
    if (code == MPI_SUCCESS || handled.calls != 1) {
        CHECK_FAIL("%s returned %d after %d calls of the handler", what, code, handled.calls);
    }
    handled.calls = 0;
    return record_error(what, code);
}

static void truncated_blocking_receives(void)
{
    static const struct {
        int sent;
        int room;
    } sizes[] = {{SMALL, 3}, {SMALL, 0}, {900, 500}, {LARGE, 1}};
    MPI_Comm comm = begin_watching();
    for (int i = 0; i < 4 && world_rank == SENDER; i++) {
        post(comm, RECEIVER, TAG, i, sizes[i].sent);
        expect_drained(i + 1);
    }
    pause_polling();
    for (int i = 0; i < 4 && world_rank == RECEIVER; i++) {
        int *values = case_buffer(sizes[i].sent);
        MPI_Status status;
        int code = MPI_Recv(values, sizes[i].room, MPI_INT, MPI_ANY_SOURCE, TAG, comm, &status);
        CHECK_EQUAL(failure("MPI_Recv", code), MPI_ERR_TRUNCATE);
        CHECK(handled.comm == comm);
        CHECK(status.MPI_SOURCE == SENDER && status.MPI_TAG == TAG);
        /* The bare Open MPI itself overruns the buffer with a large message. */
        if (!ON_OPEN_MPI || sizes[i].sent != LARGE) {
            CHECK_UNTOUCHED(values + sizes[i].room, sizes[i].sent - sizes[i].room);
        }
    }
    pause_polling();
    end_watching(comm);
}

/* Its send completes before the receive only if a round has stashed it. */
static void truncated_large_message_from_the_stash(void)
{
    MPI_Comm comm = begin_watching();
    MPI_Request send = MPI_REQUEST_NULL;
    if (world_rank == SENDER) {
        MPI_Isend(case_payload(1, LARGE), LARGE, MPI_INT, RECEIVER, TAG, comm, &send);
        expect_drained(1);
    }
    pause_polling();
    int is_stashed = completes_soon(&send);
    MPI_Bcast(&is_stashed, 1, MPI_INT, SENDER, MPI_COMM_WORLD);
    if (world_rank == RECEIVER) {
        int *values = case_buffer(LARGE);
        int code = MPI_Recv(values, LARGE / 2, MPI_INT, SENDER, TAG, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(failure("MPI_Recv", code), MPI_ERR_TRUNCATE);
        CHECK_UNTOUCHED(values + LARGE / 2, is_stashed ? LARGE / 2 : 0);
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    end_watching(comm);
}

static void truncated_strided_receive(void)
{
    MPI_Comm comm = begin_watching();
    if (world_rank == SENDER) {
        post(comm, RECEIVER, TAG, 1, SMALL);
        expect_drained(1);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        MPI_Datatype type;
        MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        int *values = case_buffer(4 * SMALL);
        int code = MPI_Recv(values, 1, type, SENDER, TAG, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(failure("MPI_Recv", code), MPI_ERR_TRUNCATE);
        CHECK_UNTOUCHED(values + 1, 1);
        CHECK_UNTOUCHED(values + 3, 4 * SMALL - 3);
        MPI_Type_free(&type);
    }
    end_watching(comm);
}

/* The error belongs to the program's wait: neither the drain nor the posting may raise it. */
static void truncated_nonblocking_receives(void)
{
    MPI_Comm comm = begin_watching();
    MPI_Request requests[2];
    int *values = case_buffer(SMALL);
    for (int i = 0; i < 2 && world_rank == SENDER; i++) {
        post(comm, RECEIVER, TAG, i, SMALL);
    }
    for (int i = 0; i < 2; i++) {
        if (world_rank == RECEIVER) {
            CHECK_EQUAL(MPI_Irecv(values + i, 1, MPI_INT, SENDER, TAG, comm, &requests[i]), 0);
        }
        pause_polling();
        CHECK_EQUAL(handled.calls, 0);
    }
    for (int i = 0; i < 2 && world_rank == RECEIVER; i++) {
        int code = MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQUAL(failure("MPI_Wait", code), MPI_ERR_TRUNCATE);
    }
    CHECK_UNTOUCHED(values + 2, SMALL - 2);
    end_watching(comm);
}

static void truncation_among_several(void)
{
    MPI_Comm comm = begin_watching();
    if (world_rank == SENDER) {
        post(comm, RECEIVER, TAG, 0, SMALL);
        post(comm, RECEIVER, TAG, 1, SMALL);
        post(comm, RECEIVER, OTHER_TAG, 2, SMALL);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        MPI_Request requests[2];
        MPI_Status statuses[2] = {{.MPI_ERROR = -1}, {.MPI_ERROR = -1}};
        receive(comm, SENDER, OTHER_TAG, 2, SMALL);
        MPI_Irecv(case_buffer(SMALL), SMALL, MPI_INT, SENDER, TAG, comm, &requests[0]);
        MPI_Irecv(case_buffer(SMALL), 1, MPI_INT, SENDER, TAG, comm, &requests[1]);
        CHECK_EQUAL(failure("MPI_Waitall", MPI_Waitall(2, requests, statuses)), MPI_ERR_IN_STATUS);
        CHECK_EQUAL(statuses[0].MPI_ERROR, MPI_SUCCESS);
        CHECK_EQUAL(record_error("its status", statuses[1].MPI_ERROR), MPI_ERR_TRUNCATE);
        record_error("its handler", handled.code);
    }
    pause_polling();
    end_watching(comm);
}

static void truncated_synchronous_send_completes(void)
{
    MPI_Comm comm = begin_watching();
    MPI_Request request = MPI_REQUEST_NULL;
    if (world_rank == SENDER) {
        MPI_Issend(case_payload(1, SMALL), SMALL, MPI_INT, RECEIVER, TAG, comm, &request);
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        int code = MPI_Recv(case_buffer(1), 1, MPI_INT, SENDER, TAG, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(failure("MPI_Recv", code), MPI_ERR_TRUNCATE);
    }
    CHECK_EQUAL(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    end_watching(comm);
}

#define FAILS(call) failure(#call, call)

/* A send that failed is not counted, and a receive that failed takes nothing from the stash. */
static void bad_point_to_point_arguments(void)
{
    MPI_Comm comm = begin_watching();
    int *values = case_buffer(SMALL);
    int peer = reversed(world_rank);
    int found = 0;
    MPI_Request request;
    MPI_Status status;
    MPI_Datatype uncommitted;
    MPI_Type_contiguous(SMALL, MPI_INT, &uncommitted);
    post(comm, peer, TAG, 1, SMALL);
    pause_polling();
    FAILS(MPI_Send(values, 1, MPI_INT, CASE_RANKS, TAG, comm));
    FAILS(MPI_Send(values, 1, MPI_INT, MPI_ANY_SOURCE, TAG, comm));
    FAILS(MPI_Send(values, -1, MPI_INT, peer, TAG, comm));
    FAILS(MPI_Send(values, 1, MPI_DATATYPE_NULL, peer, TAG, comm));
    FAILS(MPI_Ssend(values, 1, MPI_INT, peer, -5, comm));
    FAILS(MPI_Isend(values, 1, uncommitted, peer, TAG, comm, &request));
    FAILS(MPI_Isend(values, 1, MPI_INT, 1 << 30, TAG, comm, &request));
    FAILS(MPI_Send_init(values, 1, MPI_INT, CASE_RANKS, TAG, comm, &request));
    FAILS(MPI_Bsend(case_buffer(LARGE), LARGE, MPI_INT, peer, TAG, comm));
    FAILS(MPI_Recv(values, -1, MPI_INT, peer, TAG, comm, &status));
    FAILS(MPI_Recv(values, SMALL, MPI_DATATYPE_NULL, peer, TAG, comm, &status));
    FAILS(MPI_Recv(values, 1, uncommitted, peer, TAG, comm, &status));
    FAILS(MPI_Irecv(values, SMALL, MPI_INT, CASE_RANKS, TAG, comm, &request));
    FAILS(MPI_Iprobe(peer, -5, comm, &found, &status));
    FAILS(MPI_Sendrecv(values, 1, MPI_INT, CASE_RANKS, TAG, values + 1, 1, MPI_INT, peer, TAG, comm,
                       &status));
    FAILS(MPI_Sendrecv(values, 1, MPI_INT, peer, TAG, values + 1, 1, MPI_INT, CASE_RANKS, TAG, comm,
                       &status));
    CHECK(handled.comm == comm);
    FAILS(MPI_Send(values, 1, MPI_INT, peer, TAG, MPI_COMM_NULL));
    pause_polling();
    receive(comm, peer, TAG, 1, SMALL);
    CHECK(!arrives_soon(comm, MPI_ANY_SOURCE, MPI_ANY_TAG));
    MPI_Type_free(&uncommitted);
    end_watching(comm);
}

static void bad_handles(void)
{
    MPI_Comm comm = begin_watching();
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Datatype type = MPI_INT;
    MPI_Op op = MPI_SUM;
    MPI_Request request = MPI_REQUEST_NULL;
    int number = 0;
    FAILS(MPI_Comm_size(MPI_COMM_NULL, &number));
    FAILS(MPI_Barrier(MPI_COMM_NULL));
    FAILS(MPI_Comm_free(&world));
    FAILS(MPI_Type_free(&type));
    FAILS(MPI_Op_free(&op));
    FAILS(MPI_Request_free(&request));
    FAILS(MPI_Start(&request));
    FAILS(MPI_Type_size(MPI_DATATYPE_NULL, &number));
    FAILS(MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_Group_size(MPI_GROUP_NULL, &number));
    FAILS(MPI_Cartdim_get(comm, &number));
    FAILS(MPI_Bcast(&number, 1, MPI_INT, CASE_RANKS, comm));
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_OP_NULL, comm));
    FAILS(MPI_Ibcast(&number, -1, MPI_INT, 0, comm, &request));
    pause_polling();
    end_watching(comm);
}

static void handlers_are_kept_and_inherited(void)
{
    MPI_Comm comm = begin_watching();
    MPI_Comm returning = reversed_world();
    MPI_Comm_set_errhandler(returning, MPI_ERRORS_RETURN);
    MPI_Comm child;
    MPI_Comm_split(comm, 0, 0, &child);
    pause_polling();
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(returning, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Send(NULL, 0, MPI_INT, CASE_RANKS, TAG, returning) != MPI_SUCCESS);
    CHECK_EQUAL(handled.calls, 0);
    FAILS(MPI_Send(NULL, 0, MPI_INT, CASE_RANKS, TAG, child));
    CHECK(handled.comm == child);

    MPI_Comm_get_errhandler(child, &handler);
    MPI_Comm_free(&child);
    MPI_Comm_set_errhandler(returning, handler);
    MPI_Errhandler_free(&handler);
    CHECK_EQUAL(MPI_Comm_call_errhandler(returning, MPI_ERR_OTHER), MPI_SUCCESS);
    CHECK_EQUAL(failure("MPI_Comm_call_errhandler", handled.code), MPI_ERR_OTHER);
    CHECK(handled.comm == returning);
    MPI_Comm_free(&returning);
    end_watching(comm);
}

static void errors_that_the_program_adds(void)
{
    int added_class = 0;
    int added_code = 0;
    MPI_Add_error_class(&added_class);
    MPI_Add_error_code(added_class, &added_code);
    MPI_Add_error_string(added_code, "the mesh is tangled");
    pause_polling();
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(added_code, text, &length);
    CHECK(strcmp(text, "the mesh is tangled") == 0);
    CHECK_EQUAL(record_error("added", added_code), added_class);
}

/* They are turned away before they reach anyone, so they must not count as entered. */
static void collectives_that_one_rank_gets_wrong(void)
{
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_Comm_set_errhandler(twin, MPI_ERRORS_RETURN);
    if (world_rank == BYSTANDER) {
        int in = 0;
        int out = 0;
        MPI_Request request;
        record_error("root", MPI_Bcast(&in, 1, MPI_INT, CASE_RANKS, twin));
        record_error("operation", MPI_Reduce(&in, &out, 1, MPI_INT, MPI_OP_NULL, 0, twin));
        record_error("datatype", MPI_Ibcast(&in, 1, MPI_DATATYPE_NULL, 0, twin, &request));
#ifdef OPEN_MPI /* MPICH communicates before it looks at the graph */
        MPI_Comm graph;
        record_error("degree", MPI_Dist_graph_create(twin, 1, &in, (const int[]){-1}, &in, &in,
                                                     MPI_INFO_NULL, 0, &graph));
#endif
    }
    pause_polling();
    MPI_Comm_free(&twin);
}

const struct test_case error_cases[] = {
    CASE(truncated_blocking_receives),
    CASE(truncated_large_message_from_the_stash),
    CASE(truncated_strided_receive),
    CASE(truncated_nonblocking_receives),
    CASE(truncation_among_several),
    CASE(truncated_synchronous_send_completes),
    CASE(bad_point_to_point_arguments),
    CASE(bad_handles),
    CASE(handlers_are_kept_and_inherited),
    CASE(errors_that_the_program_adds),
    CASE(collectives_that_one_rank_gets_wrong),
    END_OF_CASES,
};
