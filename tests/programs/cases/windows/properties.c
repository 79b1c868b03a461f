/* A window's memory, and all else that it must keep: attributes, name, hints and error handler. */
#include "tests/programs/cases/case.h"

#include "tests/programs/support/window.h"

#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

static MPI_Comm own_node(void)
{
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    return node;
}

static void fill(int *cells, int seed, int count)
{
    for (int i = 0; i < count; i++) {
        cells[i] = payload_value(seed, i);
    }
}

static void publish(MPI_Win window, MPI_Comm members)
{
    MPI_Win_sync(window);
    MPI_Barrier(members);
    MPI_Win_sync(window);
}

/* Parts that end in the middle of a page, and one that is empty. */
static int uneven_cells(int rank)
{
    return rank == 2 ? 0 : 1500 + 777 * rank;
}

/* Each member stores into the next one's part, through a pointer from before the pause. */
static void share_parts(MPI_Info hints)
{
    MPI_Comm node = own_node();
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);
    int next = (rank + 1) % size;
    int *own = NULL;
    MPI_Win window;
    MPI_Win_allocate_shared(uneven_cells(rank) * (MPI_Aint)sizeof(int), sizeof(int), hints, node,
                            (void *)&own, &window);
    int *theirs = NULL;
    MPI_Aint bytes = 0;
    int unit = 0;
    MPI_Win_shared_query(window, next, &bytes, &unit, (void *)&theirs);
    CHECK(bytes >= uneven_cells(next) * (MPI_Aint)sizeof(int) && unit == sizeof(int));
    bool must_adjoin = hints == MPI_INFO_NULL && next > rank && next != 2 && rank != 2;
    CHECK(!must_adjoin || theirs == own + uneven_cells(rank));
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    fill(theirs, 10 + next, uneven_cells(next));
    publish(window, node);
    pause_outside();

    CHECK_PAYLOAD(own, 10 + rank, uneven_cells(rank));
    CHECK_PAYLOAD(theirs, 10 + next, uneven_cells(next));
    publish(window, node);
    fill(theirs, 20 + next, uneven_cells(next));
    publish(window, node);
    CHECK_PAYLOAD(own, 20 + rank, uneven_cells(rank));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
}

static void shared_parts_adjoin(void)
{
    share_parts(MPI_INFO_NULL);
}

static void shared_parts_lie_apart(void)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "alloc_shared_noncontig", "true");
    share_parts(hints);
    MPI_Info_free(&hints);
}

static void shared_and_sparse(void)
{
    enum {
        BYTES = 16 << 20,
        PAGE_BYTES = 4096,
        PAGES = BYTES / PAGE_BYTES - 1
    };
    MPI_Comm node = own_node();
    char *own = NULL;
    MPI_Win window;
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, node, (void *)&own, &window);
    own[BYTES / 2] = 1;
    pause_polling();
    unsigned char resident[PAGES];
    char *first_page = own + -(uintptr_t)own % PAGE_BYTES;
    CHECK_EQUAL(mincore(first_page, (size_t)PAGES * PAGE_BYTES, resident), 0);
    int count = 0;
    for (int page = 0; page < PAGES; page++) {
        count += resident[page] & 1;
    }
    CHECK(count < PAGES / 2 && own[BYTES / 2] == 1);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
}

struct scribbler {
    volatile int *cell; /* in another member's part */
    _Atomic bool must_stop;
};

static void *scribble(void *argument)
{
    struct scribbler *scribbler = argument;
    for (int count = 0; !scribbler->must_stop; count++) {
        CHECK_EQUAL(*scribbler->cell, count);
        *scribbler->cell = count + 1;
        sched_yield();
    }
    return NULL;
}

/* One rank saves the thread's count, and another the cell, so both must do it at one instant. */
static void shared_with_threads_outside_mpi(void)
{
    MPI_Comm node = own_node();
    struct test_window window = test_window_open(SHARED, node, 1);
    struct scribbler scribbler = {0};
    MPI_Aint bytes = 0;
    int unit = 0;
    MPI_Win_shared_query(window.handle, (window.rank + 1) % window.size, &bytes, &unit,
                         (void *)&scribbler.cell);
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, scribble, &scribbler), 0);
    pause_polling();
    scribbler.must_stop = true;
    CHECK_EQUAL(pthread_join(thread, NULL), 0);
    MPI_Barrier(node);
    int sent = *scribbler.cell;
    int received = 0;
    MPI_Sendrecv(&sent, 1, MPI_INT, (window.rank + 1) % window.size, TAG, &received, 1, MPI_INT,
                 MPI_ANY_SOURCE, TAG, node, MPI_STATUS_IGNORE);
    CHECK_EQUAL(window.cells[0], received);
    test_window_close(&window);
    MPI_Comm_free(&node);
}

/* As libraries do that have a fast way within a node, and another between nodes. */
static void one_window_in_the_memory_of_another(void)
{
    MPI_Comm node = own_node();
    struct test_window below = test_window_open(SHARED, node, SMALL);
    MPI_Win above;
    MPI_Win_create(below.cells, SMALL * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &above);
    pause_polling();
    MPI_Win_fence(0, above);
    MPI_Put(case_payload(world_rank, SMALL), SMALL, MPI_INT, reversed(world_rank), 0, SMALL,
            MPI_INT, above);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, above);
    CHECK_PAYLOAD(below.cells, reversed(world_rank), SMALL);
    MPI_Win_free(&above);
    test_window_close(&below);
    MPI_Comm_free(&node);
}

/* Each member has a size and a unit of its own, and rank 2 has no memory. */
static void uneven_sizes_and_units(void)
{
    int *own = NULL;
    MPI_Win window;
    MPI_Win_allocate(uneven_cells(world_rank) * (MPI_Aint)sizeof(int), 1 << world_rank,
                     MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&own, &window);
    MPI_Win_fence(0, window);
    fill(own, world_rank, uneven_cells(world_rank));
    MPI_Win_fence(0, window);
    pause_polling();
    int *got = case_buffer(CASE_RANKS);
    for (int target = 0; target < CASE_RANKS; target++) {
        if (uneven_cells(target) > 0) {
            MPI_Get(&got[target], 1, MPI_INT, target, 400, 1, MPI_INT, window);
        }
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int target = 0; target < CASE_RANKS; target++) {
        CHECK_EQUAL(got[target], target == 2 ? UNTOUCHED : payload_value(target, 100 << target));
    }
    MPI_Win_free(&window);
}

static void add_to_next(const struct test_window *window)
{
    const int one = 1;
    int next = (window->rank + 1) % window->size;
    MPI_Win_fence(0, window->handle);
    MPI_Accumulate(&one, 1, MPI_INT, next, test_window_at(window, next, 0), 1, MPI_INT, MPI_SUM,
                   window->handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->handle);
}

/* Windows of one rank, and of pairs that cross and are made at different times. */
static void on_parts_of_the_job(void)
{
    enum {
        WINDOWS = 6
    };
    struct test_window windows[WINDOWS];
    MPI_Comm pairs[WINDOWS];
    windows[0] = test_window_open(ALLOCATED, MPI_COMM_SELF, SMALL);
    windows[1] = test_window_open(SHARED, MPI_COMM_SELF, SMALL);
    for (int i = 2; i < WINDOWS; i++) {
        int color = i < 4 ? world_rank / 2 : world_rank % 2;
        MPI_Comm_split(MPI_COMM_WORLD, color, 0, &pairs[i]);
        for (int turn = 0; turn < 2; turn++) {
            if (turn == color) {
                windows[i] = test_window_open(i % 2 ? CREATED : ALLOCATED, pairs[i], SMALL);
            }
            meet();
        }
    }
    for (int i = 2; i < WINDOWS; i++) {
        MPI_Comm_free(&pairs[i]);
    }
    for (int lap = 1; lap <= 3; lap++) {
        for (int i = 0; i < WINDOWS; i++) {
            add_to_next(&windows[i]);
            CHECK_EQUAL(windows[i].cells[0], lap);
        }
        if (lap < 3) {
            pause_polling();
        }
    }
    for (int i = 0; i < WINDOWS; i++) {
        test_window_close(&windows[i]);
    }
}

static void shared_by_pairs_at_once(void)
{
    enum {
        LAPS = 20
    };
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, 0, &pair);
    for (int lap = 0; lap < LAPS; lap++) {
        meet();
        struct test_window window = test_window_open(SHARED, pair, SMALL);
        add_to_next(&window);
        CHECK_EQUAL(window.cells[0], 1);
        test_window_close(&window);
    }
    MPI_Comm_free(&pair);
}

static void attached_and_detached(void)
{
    struct test_window window = test_window_open(DYNAMIC, MPI_COMM_WORLD, SMALL);
    int *passing = test_allocate(LARGE, sizeof(int));
    int *staying = case_buffer(LARGE);
    MPI_Win_attach(window.handle, passing, LARGE * sizeof(int));
    MPI_Win_attach(window.handle, staying, LARGE * sizeof(int));
    MPI_Win_detach(window.handle, passing);
    free(passing);
    MPI_Aint own = 0;
    MPI_Aint addresses[CASE_RANKS];
    MPI_Get_address(staying, &own);
    MPI_Allgather(&own, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    pause_polling();
    int target = reversed(world_rank);
    MPI_Win_fence(0, window.handle);
    MPI_Put(case_payload(world_rank, LARGE), LARGE, MPI_INT, target, addresses[target], LARGE,
            MPI_INT, window.handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
    CHECK_PAYLOAD(staying, target, LARGE);
    MPI_Win_detach(window.handle, staying);
    test_window_close(&window);
}

static void *attribute(MPI_Win window, int key)
{
    void *value = NULL;
    int found = 0;
    MPI_Win_get_attr(window, key, (void *)&value, &found);
    CHECK(found);
    return value;
}

static int count_deletion(MPI_Win window, int key, void *value, void *extra)
{
    (void)window;
    (void)key;
    (void)extra;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static MPI_Win complained_about;
static int complaint;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void note_complaint(MPI_Win *window, int *code, ...)
{
    complained_about = *window;
    complaint = *code;
}

static void label(MPI_Win window, int key, int *deletions)
{
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(note_complaint, &handler);
    MPI_Win_set_errhandler(window, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_set_attr(window, key, deletions);
    MPI_Win_set_name(window, "the labelled one");
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "accumulate_ordering", "none");
    MPI_Win_set_info(window, hints);
    MPI_Info_free(&hints);
}

static void record_hint(MPI_Win window, const char *key)
{
    MPI_Info hints;
    char value[64] = "";
    int found = 0;
    MPI_Win_get_info(window, &hints);
    MPI_Info_get(hints, key, sizeof(value) - 1, value, &found);
    MPI_Info_free(&hints);
    record("%s: %s", key, value);
}

static void check_labels(const struct test_window *window)
{
    MPI_Win handle = window->handle;
    CHECK(attribute(handle, MPI_WIN_BASE) == (window->addresses ? MPI_BOTTOM : window->cells));
    record("size %ld, unit %d, flavour %d, model %d",
           window->addresses ? 0 : (long)*(MPI_Aint *)attribute(handle, MPI_WIN_SIZE),
           *(int *)attribute(handle, MPI_WIN_DISP_UNIT),
           *(int *)attribute(handle, MPI_WIN_CREATE_FLAVOR),
           *(int *)attribute(handle, MPI_WIN_MODEL));
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length = 0;
    MPI_Win_get_name(handle, name, &length);
    CHECK(strcmp(name, "the labelled one") == 0);
    record_hint(handle, "accumulate_ordering");
    CHECK(MPI_Win_f2c(MPI_Win_c2f(handle)) == handle);

    complained_about = MPI_WIN_NULL;
    int code = MPI_Win_lock(MPI_LOCK_SHARED, CASE_RANKS, 0, handle);
    record_error("a lock on no member", unforgotten(code, complaint));
    CHECK(complained_about == handle);
}

static void labels(void)
{
    MPI_Comm node = own_node();
    struct test_window windows[FLAVORS];
    int deletions = 0;
    int key = MPI_KEYVAL_INVALID;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        windows[flavor] = test_window_open(flavor, flavor == SHARED ? node : MPI_COMM_WORLD, SMALL);
        label(windows[flavor].handle, key, &deletions);
    }
    pause_polling();
    for (enum flavor flavor = 0; flavor < FLAVORS; flavor++) {
        check_labels(&windows[flavor]);
        CHECK(attribute(windows[flavor].handle, key) == &deletions);
        test_window_close(&windows[flavor]);
    }
    CHECK_EQUAL(deletions, FLAVORS);
    MPI_Win_free_keyval(&key);
    MPI_Comm_free(&node);
}

static void misuse(void)
{
    struct test_window window = test_window_open(CREATED, MPI_COMM_WORLD, SMALL);
    MPI_Win handle = window.handle;
    MPI_Win_set_errhandler(handle, MPI_ERRORS_RETURN);
    pause_polling();
    const int one = 1;
    int other = reversed(world_rank);
    record_error("a put in no epoch", MPI_Put(&one, 1, MPI_INT, other, 0, 1, MPI_INT, handle));
    record_error("an unlock of nothing", MPI_Win_unlock(other, handle));
    record_error("an unlock of all", MPI_Win_unlock_all(handle));
    record_error("a flush in no epoch", MPI_Win_flush(other, handle));
    record_error("a wait with no post", MPI_Win_wait(handle));
    record_error("an unknown assertion", MPI_Win_fence(1 << 20, handle));
    MPI_Win_lock_all(0, handle);
    record_error("a second lock of all", MPI_Win_lock_all(0, handle));
    record_error("a put to no member", MPI_Put(&one, 1, MPI_INT, 9, 0, 1, MPI_INT, handle));
    record_error("a negative count", MPI_Put(&one, -1, MPI_INT, other, 0, -1, MPI_INT, handle));
    MPI_Win_unlock_all(handle);
    test_window_close(&window);
}

#if ON_OPEN_MPI
/* MPI_Finalize finds it, as it does in many programs. The bare MPICH aborts there. */
static void never_freed(void)
{
    struct test_window window = test_window_open(ALLOCATED, MPI_COMM_WORLD, SMALL);
    pause_polling();
    add_to_next(&window);
    CHECK_EQUAL(window.cells[0], 1);
}
#endif

const struct test_case window_cases[] = {
    CASE(on_parts_of_the_job),
    CASE(shared_by_pairs_at_once),
    CASE(shared_parts_adjoin),
    CASE(shared_parts_lie_apart),
    CASE(shared_and_sparse),
    CASE(shared_with_threads_outside_mpi),
    CASE(one_window_in_the_memory_of_another),
    CASE(uneven_sizes_and_units),
    CASE(attached_and_detached),
    CASE(labels),
    CASE(misuse),
#if ON_OPEN_MPI
    CASE(never_freed),
#endif
    END_OF_CASES,
};
