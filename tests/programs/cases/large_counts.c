/* The calls that count in MPI_Count. */
#include "tests/programs/cases/case.h"

static void type_larger_than_an_int(void)
{
    MPI_Datatype block;
    MPI_Datatype huge;
    MPI_Type_contiguous(1 << 20, MPI_INT, &block);
    MPI_Type_contiguous(1 << 12, block, &huge);
    MPI_Type_commit(&huge);
    if (world_rank == SENDER) {
        post(MPI_COMM_WORLD, RECEIVER, TAG, 1, SMALL);
        expect_drained(1);
    }
    pause_polling();
    MPI_Count size = 0;
    MPI_Type_size_x(huge, &size);
    CHECK_EQUAL(size, 1LL << 34);
    if (world_rank == RECEIVER) {
        /* The room that this claims overflows an int, but only the message's length is touched. */
        int *values = case_buffer(SMALL);
        MPI_Status status;
        MPI_Recv(values, 1, huge, SENDER, TAG, MPI_COMM_WORLD, &status);
        MPI_Get_elements_x(&status, huge, &size);
        CHECK_EQUAL(size, SMALL);
        CHECK_PAYLOAD(values, 1, SMALL);
    }
    MPI_Type_free(&huge);
    MPI_Type_free(&block);
}

#if HAVE_LARGE_COUNTS
enum {
    LARGE_FORMS = 6
};

static void send_in_large_forms(MPI_Request *requests)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    MPI_Send_c(case_payload(0, SMALL), SMALL, MPI_INT, RECEIVER, TAG, world);
    MPI_Isend_c(case_payload(1, SMALL), SMALL, MPI_INT, RECEIVER, TAG, world, &requests[0]);
    MPI_Issend_c(case_payload(2, SMALL), SMALL, MPI_INT, RECEIVER, TAG, world, &requests[1]);
    MPI_Send_init_c(case_payload(3, SMALL), SMALL, MPI_INT, RECEIVER, TAG, world, &requests[2]);
    MPI_Start(&requests[2]);
    MPI_Sendrecv_c(case_payload(4, SMALL), SMALL, MPI_INT, RECEIVER, TAG, NULL, 0, MPI_INT,
                   MPI_PROC_NULL, TAG, world, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace_c(case_payload(5, SMALL), SMALL, MPI_INT, RECEIVER, TAG, MPI_PROC_NULL,
                           TAG, world, MPI_STATUS_IGNORE);
}

static void receive_in_large_forms(int (*values)[SMALL], MPI_Status *statuses)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[3];
    MPI_Message message;
    MPI_Irecv_c(values[0], SMALL, MPI_INT, SENDER, TAG, world, &requests[0]);
    MPI_Recv_init_c(values[1], SMALL, MPI_INT, SENDER, TAG, world, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Mprobe(SENDER, TAG, world, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv_c(values[2], SMALL, MPI_INT, &message, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    MPI_Request_free(&requests[1]);
    MPI_Recv_c(values[3], SMALL, MPI_INT, SENDER, TAG, world, &statuses[3]);
    MPI_Mprobe(SENDER, TAG, world, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv_c(values[4], SMALL, MPI_INT, &message, &statuses[4]);
    MPI_Sendrecv_c(NULL, 0, MPI_INT, MPI_PROC_NULL, TAG, values[5], SMALL, MPI_INT, SENDER, TAG,
                   world, &statuses[5]);
}

static void large_point_to_point(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[LARGE_FORMS];
    if (world_rank == SENDER) {
        send_in_large_forms(requests);
        expect_drained(LARGE_FORMS);
    }
    pause_polling();
    CHECK(world_rank != SENDER || !completes_soon(&requests[1]));
    meet();
    if (world_rank == SENDER) {
        MPI_Waitall(3, requests, statuses);
        MPI_Request_free(&requests[2]);
    } else if (world_rank == RECEIVER) {
        int values[LARGE_FORMS][SMALL];
        receive_in_large_forms(values, statuses);
        for (int i = 0; i < LARGE_FORMS; i++) {
            MPI_Count count = 0;
            MPI_Get_count_c(&statuses[i], MPI_INT, &count);
            CHECK_EQUAL(count, SMALL);
            CHECK_PAYLOAD(values[i], i, SMALL);
        }
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void add_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (MPI_Count i = 0; i < *count; i++) {
        ((int *)right)[i] += ((int *)left)[i];
    }
}

static void large_collectives_and_types(void)
{
    const MPI_Count counts[] = {1, 1, 1, 1};
    const MPI_Aint offsets[] = {3, 2, 1, 0};
    MPI_Datatype single;
    MPI_Type_create_struct_c(1, counts, (const MPI_Count[]){0}, (const MPI_Datatype[]){MPI_INT},
                             &single);
    MPI_Type_commit(&single);
    MPI_Op add;
    MPI_Op_create_c(add_large, 1, &add);
    int gathered[CASE_RANKS];
    int sum = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Allgatherv_init_c(&world_rank, 1, single, gathered, counts, offsets, single, MPI_COMM_WORLD,
                          MPI_INFO_NULL, &requests[0]);
    MPI_Iallreduce_c(&world_rank, &sum, 1, MPI_INT, add, MPI_COMM_WORLD, &requests[1]);
    pause_polling();
    MPI_Start(&requests[0]);
    MPI_Waitall(2, requests, statuses);
    CHECK(sum == 6 && gathered[0] == 3 && gathered[3] == 0);
    MPI_Allreduce_c(MPI_IN_PLACE, &sum, 1, MPI_INT, add, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, 24);
    MPI_Request_free(&requests[0]);
    MPI_Op_free(&add);
    MPI_Type_free(&single);
}
#endif

const struct test_case large_count_cases[] = {
    CASE(type_larger_than_an_int),
#if HAVE_LARGE_COUNTS
    CASE(large_point_to_point),
    CASE(large_collectives_and_types),
#endif
    END_OF_CASES,
};
