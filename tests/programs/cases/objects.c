/* Datatypes, info objects, handles and the other things that a program holds through a round. */
#include "tests/programs/cases/case.h"

#include <string.h>

enum {
    TYPE_COUNT = 12,
    TYPE_ROOM = 512
};

/* All are built on a type that is freed at once. */
static void make_every_type(MPI_Datatype *types)
{
    const int lengths[] = {2, 1};
    const int offsets[] = {5, 1};
    const MPI_Aint addresses[] = {64, 8};
    MPI_Datatype base;
    MPI_Type_vector(2, 1, 2, MPI_INT, &base);
    MPI_Type_contiguous(3, base, &types[0]);
    MPI_Type_vector(3, 2, 4, base, &types[1]);
    MPI_Type_create_hvector(3, 1, 40, base, &types[2]);
    MPI_Type_indexed(2, lengths, offsets, base, &types[3]);
    MPI_Type_create_hindexed(2, lengths, addresses, base, &types[4]);
    MPI_Type_create_indexed_block(2, 2, offsets, base, &types[5]);
    MPI_Type_create_hindexed_block(2, 2, addresses, base, &types[6]);
    MPI_Type_create_struct(2, lengths, addresses, (const MPI_Datatype[]){base, MPI_INT}, &types[7]);
    MPI_Type_create_subarray(2, (const int[]){4, 5}, (const int[]){2, 3}, (const int[]){1, 2},
                             MPI_ORDER_FORTRAN, base, &types[8]);
    MPI_Type_create_darray(2, 1, 1, (const int[]){10}, (const int[]){MPI_DISTRIBUTE_CYCLIC},
                           (const int[]){2}, (const int[]){2}, MPI_ORDER_C, base, &types[9]);
    MPI_Type_create_resized(base, 0, 20, &types[10]);
    MPI_Type_dup(base, &types[11]);
    MPI_Type_free(&base);
}

static void record_type(MPI_Datatype type)
{
    int size = 0;
    MPI_Aint bounds[4];
    MPI_Type_size(type, &size);
    MPI_Type_get_extent(type, &bounds[0], &bounds[1]);
    MPI_Type_get_true_extent(type, &bounds[2], &bounds[3]);
    record("size %d, extent %ld+%ld, truly %ld+%ld", size, (long)bounds[0], (long)bounds[1],
           (long)bounds[2], (long)bounds[3]);
}

/* Decoding hands back new handles for derived types, and the constants for predefined ones. */
static void record_contents(MPI_Datatype type)
{
    enum {
        MOST = 16
    };
    int integer_count = 0;
    int address_count = 0;
    int type_count = 0;
    int combiner = 0;
    int integers[MOST];
    MPI_Aint addresses[MOST];
    MPI_Datatype parts[MOST];
    MPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
    MPI_Type_get_contents(type, integer_count, address_count, type_count, integers, addresses,
                          parts);
    record("combiner %d of %d, %d, %d", combiner, integer_count, address_count, type_count);
    for (int i = 0; i < type_count; i++) {
        record("part %d is MPI_INT: %d", i, parts[i] == MPI_INT);
        record_type(parts[i]);
        if (parts[i] != MPI_INT) {
            MPI_Type_free(&parts[i]);
        }
    }
}

static void record_layout(MPI_Datatype type, int seed)
{
    int *values = case_buffer(TYPE_ROOM);
    MPI_Recv(values, 2, type, world_rank, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int packed[TYPE_ROOM];
    int bytes = 0;
    MPI_Pack(values, 2, type, packed, sizeof(packed), &bytes, MPI_COMM_WORLD);
    CHECK_PAYLOAD(packed, seed, bytes / (int)sizeof(int));
    uint64_t hash = 0;
    for (int i = 0; i < TYPE_ROOM; i++) {
        hash = scramble(hash + (uint64_t)values[i]);
    }
    record("layout %llx", (unsigned long long)hash);
}

static void every_datatype(void)
{
    MPI_Datatype types[TYPE_COUNT];
    make_every_type(types);
    MPI_Type_set_name(types[3], "indexed");
    for (int i = 0; i < TYPE_COUNT; i++) {
        int size = 0;
        MPI_Type_size(types[i], &size);
        post(MPI_COMM_WORLD, world_rank, TAG, i, 2 * size / (int)sizeof(int));
        if (i % 2 == 0) {
            MPI_Type_commit(&types[i]);
        }
    }
    pause_polling();
    for (int i = 0; i < TYPE_COUNT; i++) {
        if (i % 2 == 1) {
            MPI_Type_commit(&types[i]);
        }
        char name[MPI_MAX_OBJECT_NAME];
        int length = 0;
        MPI_Type_get_name(types[i], name, &length);
        record("type %d is called \"%s\"", i, name);
        record_type(types[i]);
        record_contents(types[i]);
        record_layout(types[i], i);
        MPI_Type_free(&types[i]);
        CHECK(types[i] == MPI_DATATYPE_NULL);
    }
}

/* A decoded part and a duplicate of a committed type are usable after the original has gone. */
static void types_outlive_their_origin(void)
{
    MPI_Datatype pair;
    MPI_Datatype wrapper;
    MPI_Datatype copy;
    MPI_Datatype decoded;
    int count = 0;
    MPI_Aint no_addresses[1];
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Type_dup(pair, &copy);
    MPI_Type_contiguous(3, pair, &wrapper);
    MPI_Type_free(&pair);
    MPI_Type_get_contents(wrapper, 1, 0, 1, &count, no_addresses, &decoded);
    MPI_Type_free(&wrapper);
    pause_polling();
    MPI_Type_commit(&decoded);
    int *values = case_buffer(SMALL);
    MPI_Sendrecv(case_payload(1, SMALL), SMALL / 2, copy, world_rank, TAG, values, SMALL / 2,
                 decoded, world_rank, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(values, 1, SMALL);
    MPI_Type_free(&decoded);
    MPI_Type_free(&copy);
}

static void types_that_mpi_picks(void)
{
    MPI_Datatype matched;
    MPI_Datatype real;
    MPI_Datatype again;
    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &matched);
    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &real);
    pause_polling();
    record("MPI_DOUBLE %d, MPI_REAL8 %d", matched == MPI_DOUBLE, matched == MPI_REAL8);
    MPI_Type_create_f90_real(12, MPI_UNDEFINED, &again);
    CHECK(again == real);
    double value = world_rank == 0 ? 2.5 : 0;
    MPI_Bcast(&value, 1, real, 0, MPI_COMM_WORLD);
    CHECK(value == 2.5);
    record_type(matched);
}

static void predefined_types_and_operations(void)
{
    const MPI_Datatype types[] = {
        MPI_CHAR,   MPI_WCHAR,     MPI_LONG_LONG, MPI_LONG_DOUBLE, MPI_UINT16_T,
        MPI_C_BOOL, MPI_AINT,      MPI_OFFSET,    MPI_COUNT,       MPI_C_DOUBLE_COMPLEX,
        MPI_2INT,   MPI_SHORT_INT, MPI_INTEGER,   MPI_LOGICAL,     MPI_DOUBLE_PRECISION,
        MPI_2REAL,  MPI_COMPLEX16, MPI_CXX_BOOL,  MPI_PACKED,      MPI_LONG_DOUBLE_INT,
    };
    const MPI_Op operations[] = {MPI_MAX,  MPI_MIN, MPI_SUM, MPI_PROD, MPI_LAND,
                                 MPI_BAND, MPI_LOR, MPI_BOR, MPI_LXOR, MPI_BXOR};
    pause_polling();
    for (size_t i = 0; i < sizeof(types) / sizeof(MPI_Datatype); i++) {
        char name[MPI_MAX_OBJECT_NAME];
        int length = 0;
        MPI_Type_get_name(types[i], name, &length);
        record("%s", name);
        record_type(types[i]);
        CHECK(MPI_Type_f2c(MPI_Type_c2f(types[i])) == types[i]);
    }
    for (size_t i = 0; i < sizeof(operations) / sizeof(MPI_Op); i++) {
        int value = 3 * world_rank + 5;
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, operations[i], MPI_COMM_WORLD);
        record("operation %zu gives %d", i, value);
    }
    int best[2] = {world_rank % 3, world_rank};
    MPI_Allreduce(MPI_IN_PLACE, best, 1, MPI_2INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK(best[0] == 2 && best[1] == 2);
}

static void info_objects(void)
{
    MPI_Info info;
    MPI_Info copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "1");
    MPI_Info_set(info, "second", "2");
    MPI_Info_set(info, "third", "3");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(copy, "second");
    MPI_Info_set(copy, "first", "one, with \"quotes\"");
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
    pause_polling();
    int count = 0;
    MPI_Info_get_nkeys(copy, &count);
    CHECK_EQUAL(count, 2);
    for (int i = 0; i < count; i++) {
        char key[MPI_MAX_INFO_KEY + 1];
        char value[64];
        int found = 0;
        MPI_Info_get_nthkey(copy, i, key);
        MPI_Info_get(copy, key, sizeof(value) - 1, value, &found);
        CHECK(found);
        record("%s = %s", key, value);
    }
    MPI_Info_free(&copy);
    CHECK_EQUAL(MPI_Info_get_nkeys(MPI_INFO_ENV, &count), MPI_SUCCESS);
}

/* Fortran code has the predefined values compiled in, so they must be the MPI's own. */
static void fortran_handles(void)
{
    MPI_Comm comm = reversed_world();
    MPI_Datatype type;
    MPI_Group group;
    MPI_Info info;
    MPI_Type_dup(MPI_INT, &type);
    MPI_Comm_group(comm, &group);
    MPI_Info_create(&info);
    const MPI_Fint handles[] = {MPI_Comm_c2f(comm), MPI_Type_c2f(type), MPI_Group_c2f(group),
                                MPI_Info_c2f(info)};
    pause_polling();
    CHECK(MPI_Comm_f2c(handles[0]) == comm);
    CHECK(MPI_Type_f2c(handles[1]) == type);
    CHECK(MPI_Group_f2c(handles[2]) == group);
    CHECK(MPI_Info_f2c(handles[3]) == info);
    record("communicators %d %d %d", MPI_Comm_c2f(MPI_COMM_WORLD), MPI_Comm_c2f(MPI_COMM_SELF),
           MPI_Comm_c2f(MPI_COMM_NULL));
    record("types %d %d", MPI_Type_c2f(MPI_INTEGER), MPI_Type_c2f(MPI_DATATYPE_NULL));
    record("groups %d %d", MPI_Group_c2f(MPI_GROUP_EMPTY), MPI_Group_c2f(MPI_GROUP_NULL));
    record("others %d %d %d %d %d", MPI_Op_c2f(MPI_SUM), MPI_Request_c2f(MPI_REQUEST_NULL),
           MPI_Info_c2f(MPI_INFO_NULL), MPI_Errhandler_c2f(MPI_ERRORS_RETURN),
           MPI_File_c2f(MPI_FILE_NULL));
    MPI_Info_free(&info);
    MPI_Group_free(&group);
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
}

static void memory_and_time(void)
{
    int *memory = NULL;
    MPI_Alloc_mem(LARGE * sizeof(int), MPI_INFO_NULL, (void *)&memory);
    memcpy(memory, case_payload(1, LARGE), LARGE * sizeof(int));
    double before = MPI_Wtime();
    pause_polling();
    CHECK(MPI_Wtime() >= before);
    CHECK(MPI_Wtick() > 0);
    CHECK_PAYLOAD(memory, 1, LARGE);
    CHECK_EQUAL(MPI_Free_mem(memory), MPI_SUCCESS);

    int level = 0;
    int is_main = 0;
    int initialized = 0;
    int finalized = 1;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&is_main);
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    CHECK(is_main && initialized && !finalized);
    record("thread level %d", level);
}

/* A profiler inside the program passes its handles and messages on under the PMPI names. */
static void profiling_names(void)
{
    MPI_Comm mirror = reversed_world();
    MPI_Request request;
    int *values = case_buffer(SMALL);
    PMPI_Isend(case_payload(1, SMALL), SMALL, MPI_INT, world_rank, TAG, mirror, &request);
    post(mirror, world_rank, TAG, 2, SMALL);
    expect_drained(2);
    pause_polling();
    receive(mirror, world_rank, TAG, 1, SMALL);
    PMPI_Recv(values, SMALL, MPI_INT, world_rank, TAG, mirror, MPI_STATUS_IGNORE);
    CHECK_PAYLOAD(values, 2, SMALL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    PMPI_Comm_free(&mirror);
}

const struct test_case object_cases[] = {
    CASE(every_datatype),
    CASE(types_outlive_their_origin),
    CASE(types_that_mpi_picks),
    CASE(predefined_types_and_operations),
    CASE(info_objects),
    CASE(fortran_handles),
    CASE(memory_and_time),
    CASE(profiling_names),
    END_OF_CASES,
};
