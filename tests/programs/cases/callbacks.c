/*
 * Operations, attributes and generalized requests. Callbacks must get the program's own handles,
 * may call MPI themselves, and run when the program causes them to and at no other time.
 */
#include "tests/programs/cases/case.h"

static MPI_Datatype pair_type;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void keep_first_and_last(void *left, void *right, int *count, MPI_Datatype *type)
{
    int size = 0;
    CHECK(*type == pair_type);
    MPI_Type_size(*type, &size);
    CHECK_EQUAL(size, 2 * sizeof(int));
    for (size_t i = 0; i < (size_t)*count; i++) {
        ((int *)right)[2 * i] = ((int *)left)[2 * i];
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void add_pairs(void *left, void *right, int *count, MPI_Datatype *type)
{
    CHECK(*type == pair_type);
    for (int i = 0; i < 2 * *count; i++) {
        ((int *)right)[i] += ((int *)left)[i];
    }
}

static void user_operations(void)
{
    enum {
        OPERATIONS = 300
    };
    MPI_Op ops[OPERATIONS];
    MPI_Type_contiguous(2, MPI_INT, &pair_type);
    MPI_Type_commit(&pair_type);
    for (int i = 0; i < OPERATIONS; i++) {
        MPI_Op_create(i % 2 ? add_pairs : keep_first_and_last, i % 2, &ops[i]);
    }
    const int own[2] = {world_rank + 1, world_rank + 1};
    int results[2][2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) {
        MPI_Iallreduce(own, results[i], 1, pair_type, ops[i], MPI_COMM_WORLD, &requests[i]);
        MPI_Op_free(&ops[i]);
        CHECK(ops[i] == MPI_OP_NULL);
    }
    pause_polling();
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    CHECK(results[0][0] == 1 && results[0][1] == CASE_RANKS);
    CHECK(results[1][0] == 10 && results[1][1] == 10);
    for (int i = 2; i < OPERATIONS; i++) {
        int commutes = -1;
        int pair[2] = {100, 100};
        MPI_Op_commutative(ops[i], &commutes);
        CHECK_EQUAL(commutes, i % 2);
        MPI_Reduce_local(own, pair, 1, pair_type, ops[i]);
        CHECK_EQUAL(pair[0], commutes ? 100 + own[0] : own[0]);
        MPI_Op_free(&ops[i]);
    }
    MPI_Type_free(&pair_type);
}

/* The state behind one key. Attribute values point into `values`, and a copy gets the next. */
struct key_state {
    int key;
    int copies;
    int deletions;
    MPI_Comm comm;
    MPI_Datatype type;
    int values[4];
};

static int copy_from_comm(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *keep)
{
    struct key_state *state = extra;
    CHECK(comm == state->comm && key == state->key);
    state->copies++;
    *(int **)copy = (int *)value + 1;
    *keep = 1;
    return MPI_SUCCESS;
}

static int delete_from_comm(MPI_Comm comm, int key, void *value, void *extra)
{
    struct key_state *state = extra;
    int size = 0;
    CHECK(comm == state->comm && key == state->key);
    MPI_Comm_size(comm, &size);
    CHECK_EQUAL(size, CASE_RANKS);
    state->deletions++;
    record("deleted value %d", (int)((int *)value - state->values));
    return MPI_SUCCESS;
}

static void *comm_attribute(MPI_Comm comm, int key)
{
    void *value = NULL;
    int found = 0;
    MPI_Comm_get_attr(comm, key, (void *)&value, &found);
    return found ? value : NULL;
}

static void communicator_attributes(void)
{
    struct key_state state = {.comm = reversed_world()};
    int shared_key = 0;
    int private_key = 0;
    MPI_Comm_create_keyval(copy_from_comm, delete_from_comm, &state.key, &state);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &shared_key, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &private_key, NULL);
    MPI_Comm_set_attr(state.comm, state.key, &state.values[0]);
    MPI_Comm_set_attr(state.comm, shared_key, &shared_key);
    MPI_Comm_set_attr(state.comm, private_key, &private_key);
    MPI_Comm copies[2];
    MPI_Request request;
    MPI_Comm_idup(state.comm, &copies[0], &request);
    MPI_Barrier(state.comm);
    pause_polling();

    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_dup(state.comm, &copies[1]);
    CHECK(state.copies == 2 && state.deletions == 0);
    CHECK(comm_attribute(state.comm, private_key) == &private_key);
    MPI_Comm_set_attr(state.comm, state.key, &state.values[2]);
    MPI_Comm_delete_attr(state.comm, state.key);
    CHECK(comm_attribute(state.comm, state.key) == NULL);
    MPI_Comm_free(&state.comm);
    for (int i = 0; i < 2; i++) {
        CHECK(comm_attribute(copies[i], state.key) == &state.values[1]);
        CHECK(comm_attribute(copies[i], shared_key) == &shared_key);
        CHECK(comm_attribute(copies[i], private_key) == NULL);
    }
    int key = state.key;
    MPI_Comm_free_keyval(&key);
    CHECK_EQUAL(key, MPI_KEYVAL_INVALID);
    pause_polling();

    for (int i = 0; i < 2; i++) {
        state.comm = copies[i];
        MPI_Comm_free(&copies[i]);
    }
    CHECK(state.copies == 2 && state.deletions == 4);
    MPI_Comm_free_keyval(&shared_key);
    MPI_Comm_free_keyval(&private_key);
}

static int copy_from_type(MPI_Datatype type, int key, void *extra, void *value, void *copy,
                          int *keep)
{
    struct key_state *state = extra;
    CHECK(type == state->type && key == state->key);
    state->copies++;
    *(int **)copy = (int *)value + 1;
    *keep = 1;
    return MPI_SUCCESS;
}

static int delete_from_type(MPI_Datatype type, int key, void *value, void *extra)
{
    struct key_state *state = extra;
    CHECK(type == state->type && key == state->key);
    state->deletions++;
    record("deleted value %d", (int)((int *)value - state->values));
    return MPI_SUCCESS;
}

static void datatype_attributes(void)
{
    struct key_state state = {0};
    MPI_Type_contiguous(2, MPI_INT, &state.type);
    MPI_Type_create_keyval(copy_from_type, delete_from_type, &state.key, &state);
    MPI_Type_set_attr(state.type, state.key, &state.values[0]);
    MPI_Type_set_attr(MPI_DOUBLE, state.key, &state.values[3]);
    pause_polling();
    MPI_Datatype copy;
    MPI_Type_dup(state.type, &copy);
    MPI_Datatype original = state.type;
    void *value = NULL;
    int found = 0;
    MPI_Type_get_attr(copy, state.key, (void *)&value, &found);
    CHECK(found && value == &state.values[1]);
    state.type = copy;
    MPI_Type_free(&copy);
    state.type = original;
    MPI_Type_free(&original);
    state.type = MPI_DOUBLE;
    MPI_Type_delete_attr(MPI_DOUBLE, state.key);
    CHECK(state.copies == 1 && state.deletions == 3);
    MPI_Type_free_keyval(&state.key);
}

static void predefined_attributes(void)
{
    const int keys[] = {MPI_TAG_UB, MPI_HOST, MPI_IO, MPI_WTIME_IS_GLOBAL, MPI_APPNUM};
    MPI_Comm twin;
    MPI_Comm_dup(MPI_COMM_WORLD, &twin);
    const int *kept = comm_attribute(MPI_COMM_WORLD, MPI_TAG_UB);
    pause_polling();
    CHECK(kept != NULL && *kept >= 32767);
    for (size_t i = 0; i < sizeof(keys) / sizeof(keys[0]); i++) {
        const int *value = comm_attribute(MPI_COMM_WORLD, keys[i]);
        record("attribute %zu is %d", i, value != NULL ? *value : -99);
    }
    record("a duplicate has MPI_TAG_UB: %d", comm_attribute(twin, MPI_TAG_UB) != NULL);
    MPI_Comm_free(&twin);
}

static int free_inner_communicator(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm;
    (void)key;
    (void)extra;
    int sum = 0;
    MPI_Allreduce(&world_rank, &sum, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)value);
    MPI_Barrier(*(MPI_Comm *)value);
    record("communicated from a callback: %d", sum);
    return MPI_Comm_free(value);
}

/* As libraries do: they hang a communicator of their own on the caller's, and on MPI_COMM_SELF. */
static void callbacks_that_communicate(void)
{
    static MPI_Comm freed_by_finalize;
    MPI_Comm outer = reversed_world();
    MPI_Comm inner;
    int key = 0;
    MPI_Comm_dup(outer, &inner);
    MPI_Comm_dup(outer, &freed_by_finalize);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_inner_communicator, &key, NULL);
    MPI_Comm_set_attr(outer, key, &inner);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &freed_by_finalize);
    MPI_Comm_free_keyval(&key);
    pause_polling();
    MPI_Comm_free(&outer);
    CHECK(inner == MPI_COMM_NULL);
}

static int query_generalized(void *extra, MPI_Status *status)
{
    (void)extra;
    status->MPI_SOURCE = 2;
    status->MPI_TAG = TAG;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_INT, SMALL);
}

static int free_generalized(void *extra)
{
    ++*(int *)extra;
    return MPI_SUCCESS;
}

static int cancel_generalized(void *extra, int complete)
{
    (void)extra;
    (void)complete;
    CHECK_FAIL("nobody cancelled this request");
}

static void generalized_request(void)
{
    int frees = 0;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Grequest_start(query_generalized, free_generalized, cancel_generalized, &frees,
                       &requests[0]);
    MPI_Irecv(case_buffer(1), 1, MPI_INT, reversed(world_rank), TAG, MPI_COMM_WORLD, &requests[1]);
    post(MPI_COMM_WORLD, reversed(world_rank), TAG, 1, 1);
    CHECK(!completes_soon(&requests[0]));
    MPI_Grequest_complete(requests[0]);
    MPI_Waitall(2, requests, statuses);
    CHECK_STATUS(&statuses[0], 2, TAG, SMALL);
    CHECK_STATUS(&statuses[1], reversed(world_rank), TAG, 1);
    CHECK_EQUAL(frees, 1);
    pause_polling();
}

static int free_once_received(void *received)
{
    CHECK_EQUAL(*(int *)received, SENDER + 1);
    return MPI_SUCCESS;
}

static void generalized_request_ends_after_the_others(void)
{
    int value = world_rank == SENDER ? SENDER + 1 : 0;
    if (world_rank == RECEIVER) {
        MPI_Request requests[2];
        MPI_Grequest_start(query_generalized, free_once_received, cancel_generalized, &value,
                           &requests[0]);
        MPI_Grequest_complete(requests[0]);
        MPI_Irecv(&value, 1, MPI_INT, SENDER, TAG, MPI_COMM_WORLD, &requests[1]);
        pause_inside("MPI_Waitall");
        MPI_Status statuses[2];
        MPI_Waitall(2, requests, statuses);
        return;
    }
    pause_polling();
    if (world_rank == SENDER) {
        MPI_Send(&value, 1, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD);
    }
}

const struct test_case callback_cases[] = {
    CASE(user_operations),
    CASE(communicator_attributes),
    CASE(datatype_attributes),
    CASE(predefined_attributes),
    CASE(callbacks_that_communicate),
    CASE(generalized_request),
    CASE(generalized_request_ends_after_the_others),
    END_OF_CASES,
};
