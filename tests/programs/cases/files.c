/* MPI-IO: files that are open, and accesses that are under way, when a round comes. */
#include "tests/programs/cases/case.h"

#include <limits.h>

enum {
    BLOCK = 2000
};

static MPI_File open_file(MPI_Comm comm)
{
    char path[PATH_MAX];
    MPI_File file;
    test_path(path, sizeof(path), test_subject());
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQUAL(MPI_File_open(comm, path, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    return file;
}

/* Checks that block i holds payload i, as everyone sees it, and closes the file. */
static void check_and_close(MPI_File file, int blocks)
{
    MPI_File_sync(file);
    meet();
    MPI_File_sync(file);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    int *values = case_buffer(BLOCK);
    for (int i = 0; i < blocks; i++) {
        MPI_File_read_at_all(file, (MPI_Offset)i * BLOCK, values, BLOCK, MPI_INT,
                             MPI_STATUS_IGNORE);
        CHECK_PAYLOAD(values, i, BLOCK);
    }
    MPI_Offset size = 0;
    MPI_File_get_size(file, &size);
    CHECK_EQUAL(size, sizeof(int) * blocks * BLOCK);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL);
}

static void view_and_position(void)
{
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    MPI_File file = open_file(twin);
    MPI_Comm_free(&twin);
    MPI_Datatype block;
    MPI_Datatype tile;
    MPI_Type_contiguous(BLOCK, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, sizeof(int) * CASE_RANKS * BLOCK, &tile);
    MPI_Type_commit(&tile);
    MPI_Offset start = (MPI_Offset)sizeof(int) * BLOCK * world_rank;
    MPI_File_set_view(file, start, MPI_INT, tile, "native", MPI_INFO_NULL);
    MPI_Type_free(&tile);
    MPI_Type_free(&block);
    MPI_Status status;
    MPI_File_write_all(file, case_payload(world_rank, BLOCK), BLOCK, MPI_INT, &status);
    pause_polling();

    MPI_Offset offset = 0;
    MPI_Datatype element;
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_File_get_view(file, &offset, &element, &tile, representation);
    CHECK_EQUAL(offset, start);
    record("the element is MPI_INT: %d, in %s form", element == MPI_INT, representation);
    MPI_Type_free(&tile);
    MPI_File_get_position(file, &offset);
    CHECK_EQUAL(offset, BLOCK);
    MPI_File_write(file, case_payload(CASE_RANKS + world_rank, BLOCK), BLOCK, MPI_INT, &status);
    int count = 0;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, BLOCK);
    check_and_close(file, 2 * CASE_RANKS);
}

static void nonblocking_accesses(void)
{
    MPI_File file = open_file(MPI_COMM_WORLD);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int second = CASE_RANKS + world_rank;
    MPI_File_iwrite_at(file, (MPI_Offset)world_rank * BLOCK, case_payload(world_rank, BLOCK), BLOCK,
                       MPI_INT, &requests[0]);
    MPI_File_iwrite_at_all(file, (MPI_Offset)second * BLOCK, case_payload(second, BLOCK), BLOCK,
                           MPI_INT, &requests[1]);
    pause_polling();
    MPI_Waitall(2, requests, statuses);
    int *values = case_buffer(BLOCK);
    MPI_File_iread_at(file, (MPI_Offset)world_rank * BLOCK, values, BLOCK, MPI_INT, &requests[0]);
    pause_polling();
    MPI_Wait(&requests[0], &statuses[0]);
    int count = 0;
    MPI_Get_count(&statuses[0], MPI_INT, &count);
    CHECK_EQUAL(count, BLOCK);
    CHECK_PAYLOAD(values, world_rank, BLOCK);
    check_and_close(file, 2 * CASE_RANKS);
}

static void split_collective_access(void)
{
    MPI_File file = open_file(MPI_COMM_WORLD);
    int *values = case_payload(world_rank, BLOCK);
    MPI_File_write_at_all_begin(file, (MPI_Offset)world_rank * BLOCK, values, BLOCK, MPI_INT);
    pause_polling();
    MPI_File_write_at_all_end(file, values, MPI_STATUS_IGNORE);
    check_and_close(file, CASE_RANKS);
}

static void shared_position(void)
{
    MPI_File file = open_file(MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) {
        MPI_File_write_ordered(file, case_payload(i * CASE_RANKS + world_rank, BLOCK), BLOCK,
                               MPI_INT, MPI_STATUS_IGNORE);
        pause_polling();
    }
    check_and_close(file, 2 * CASE_RANKS);
}

static struct {
    int calls;
    MPI_File file;
    int code;
} handled;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void note_file_error(MPI_File *file, int *code, ...)
{
    handled.calls++;
    handled.file = *file;
    handled.code = *code;
}

static void file_errors(void)
{
    char path[PATH_MAX];
    MPI_File file;
    test_path(path, sizeof(path), "no-such-file");
    int code = MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    CHECK_EQUAL(record_error("MPI_File_open", code), MPI_ERR_NO_SUCH_FILE);

    file = open_file(MPI_COMM_WORLD);
    MPI_Errhandler handler;
    MPI_File_create_errhandler(note_file_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    pause_polling();
    code = MPI_File_write_at(file, 0, path, -1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(record_error("MPI_File_write_at", unforgotten(code, handled.code)) != MPI_SUCCESS);
    CHECK(handled.calls == 1 && handled.file == file);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file);
    MPI_File_close(&file);
}

static void open_collective_access(void)
{
    MPI_File file = open_file(MPI_COMM_WORLD);
    if (world_rank == BYSTANDER) {
        expect_timeout("MPI_File_set_view");
        pause_polling();
    } else {
        pause_inside("MPI_File_set_view");
    }
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    pause_polling();
    MPI_File_close(&file);
}

const struct test_case file_cases[] = {
    CASE(view_and_position),
    CASE(nonblocking_accesses),
    CASE(split_collective_access),
    CASE(shared_position),
    CASE(file_errors),
    CASE(open_collective_access),
    END_OF_CASES,
};
