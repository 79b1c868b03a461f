/*
 * Great numbers of things, on two ranks.
 *
 *     load churn messages|communicators|objects COUNT
 *         Goes through a tenth of COUNT and then the rest, and after each part prints the size
 *         of the heap and passes a pause point.
 *     load stash ORDER COUNT...
 *         For each COUNT, has so many messages in flight at a pause point, receives them in this
 *         order, and prints the processor time that took.
 *     load bulk COUNT BYTES
 *         Has COUNT messages of this size in flight at a pause point, half of them at the next, and
 *         none at the third.
 *     load graphs PARENTS COUNT
 *         Makes COUNT distributed graphs from each of so many communicators. Takes any number of
 *         ranks.
 */
#include "tests/programs/support/check.h"
#include "tests/programs/support/pause.h"
#include "tests/programs/support/payload.h"

#include <malloc.h>
#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SENDER,
    RECEIVER
};

enum {
    TAG = 1,
    BATCH = 100,
};

static int peer;

/* Both ranks send and receive half a batch, by several modes, and with tags that keep changing. */
static void exchange_batch(long first)
{
    enum {
        EACH = BATCH / 2
    };
    long out[EACH];
    long in[EACH];
    MPI_Request requests[2 * EACH];
    MPI_Status statuses[2 * EACH];
    for (int i = 0; i < EACH; i++) {
        int tag = (int)((first + i) % 32000);
        out[i] = first + i;
        MPI_Irecv(&in[i], 1, MPI_LONG, i % 2 ? peer : MPI_ANY_SOURCE, tag, MPI_COMM_WORLD,
                  &requests[i]);
        (i % 10 == 0 ? MPI_Issend : MPI_Isend)(&out[i], 1, MPI_LONG, peer, tag, MPI_COMM_WORLD,
                                               &requests[EACH + i]);
    }
    MPI_Request_free(&requests[2 * EACH - 1]);
    MPI_Waitall(2 * EACH, requests, statuses);
    CHECK(memcmp(in, out, sizeof(in)) == 0);
    /* The freed send needs `out` until it has arrived. */
    MPI_Barrier(MPI_COMM_WORLD);
}

static void churn_communicators(long first)
{
    for (long i = first; i < first + BATCH; i++) {
        MPI_Comm comm;
        if (i % 2 == 0) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        } else {
            MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank, &comm);
        }
        long value = world_rank == SENDER ? i : 0;
        MPI_Request request;
        MPI_Bcast(&value, 1, MPI_LONG, SENDER, comm);
        CHECK_EQUAL(value, i);
        MPI_Irecv(&value, 1, MPI_LONG, peer, TAG, comm, &request);
        MPI_Send(&first, 1, MPI_LONG, peer, TAG, comm);
        MPI_Comm_free(&comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, first);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void add(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++) {
        ((long *)right)[i] += ((long *)left)[i];
    }
}

static void use_types_and_operation(long value)
{
    MPI_Datatype inner;
    MPI_Datatype outer;
    MPI_Op op;
    MPI_Request request;
    long sum = 0;
    MPI_Type_contiguous(1, MPI_LONG, &inner);
    MPI_Type_vector(1, 1, 1, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_commit(&outer);
    MPI_Op_create(add, 1, &op);
    MPI_Iallreduce(&value, &sum, 1, outer, op, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(sum, 2 * value);
    MPI_Recv_init(&sum, 1, outer, peer, TAG, MPI_COMM_WORLD, &request);
    MPI_Type_free(&outer);
    MPI_Request_free(&request);
    MPI_Op_free(&op);
}

static void use_small_objects(void)
{
    MPI_Group world;
    MPI_Group other;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &peer, &other);
    MPI_Group_free(&world);
    MPI_Group_free(&other);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    MPI_Info_free(&info);

    int key = 0;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &key);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    MPI_Errhandler_free(&handler);
}

static void churn_objects(long first)
{
    for (long i = first; i < first + BATCH; i++) {
        use_types_and_operation(i);
        use_small_objects();
    }
}

static void churn(const char *what, long count)
{
    void (*run_batch)(long first) = exchange_batch;
    if (strcmp(what, "messages") != 0) {
        run_batch = strcmp(what, "objects") == 0 ? churn_objects : churn_communicators;
    }
    long done = 0;
    for (long end = count / 10; done < count; end = count) {
        for (; done < end; done += BATCH) {
            run_batch(done);
        }
        struct mallinfo2 heap = mallinfo2();
        printf("rank %d uses %zu bytes\n", world_rank, (size_t)heap.uordblks + (size_t)heap.hblkhd);
        fflush(stdout);
        pause_polling();
    }
}

static long long thread_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Message i has tag i, and holds i. */
static void receive_numbered(MPI_Comm comm, const char *order, int count)
{
    bool backwards = strstr(order, "backwards") != NULL;
    int source = strstr(order, "any_source") != NULL ? MPI_ANY_SOURCE : SENDER;
    bool any_tag = strstr(order, "any_tag") != NULL;
    long long start_ns = thread_time_ns();
    for (int i = 0; i < count; i++) {
        int number = backwards ? count - 1 - i : i;
        int value = UNTOUCHED;
        MPI_Recv(&value, 1, MPI_INT, source, any_tag ? MPI_ANY_TAG : number, comm,
                 MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, number);
    }
    printf("%d messages in %lld ns\n", count, thread_time_ns() - start_ns);
}

/* It counts on the MPI to buffer messages of one integer. */
static void stash(const char *order, int count)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < count; i++) {
        if (world_rank == SENDER) {
            MPI_Send(&i, 1, MPI_INT, RECEIVER, i, comm);
            expect_drained(i + 1);
        }
        /* Open MPI itself takes quadratic time over sends that queue up at the sender. */
        if (i % BATCH == 0) {
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
    pause_polling();
    if (world_rank == RECEIVER) {
        receive_numbered(comm, order, count);
    }
    MPI_Comm_free(&comm);
}

static void bulk(int count, int ints)
{
    int *values = world_rank == SENDER ? payload_new(0, ints + count) : untouched_new(ints);
    MPI_Request *requests = test_allocate(count, sizeof(*requests));
    for (int i = 0; i < count && world_rank == SENDER; i++) {
        MPI_Isend(values + i, ints, MPI_INT, RECEIVER, TAG, MPI_COMM_WORLD, &requests[i]);
    }
    for (int i = 0; i < count; i++) {
        if (i == 0 || i == count / 2) {
            pause_polling();
        }
        if (world_rank == SENDER) {
            MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(values, ints, MPI_INT, SENDER, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_PAYLOAD(values, i, ints);
        }
    }
    pause_polling();
    free(requests);
    free(values);
}

static void graphs(int parents, int count)
{
    const int target = (world_rank + 1) % world_size;
    for (int i = 0; i < parents; i++) {
        MPI_Comm parent;
        MPI_Comm_dup(MPI_COMM_WORLD, &parent);
        /* So that the graphs meet each of the parent's tags for nonblocking collectives. */
        for (int skipped = 0; skipped < i % 4; skipped++) {
            MPI_Request request;
            MPI_Ibarrier(parent, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        for (int j = 0; j < count; j++) {
            MPI_Comm graph;
            int source = -1;
            int weight = 0;
            MPI_Dist_graph_create(parent, 1, &world_rank, (const int[]){1}, &target, &j,
                                  MPI_INFO_NULL, 0, &graph);
            MPI_Dist_graph_neighbors(graph, 1, &source, &weight, 0, (int[]){0}, (int[]){0});
            CHECK_EQUAL((source + 1) % world_size, world_rank);
            CHECK_EQUAL(weight, j);
            MPI_Comm_free(&graph);
        }
        MPI_Comm_free(&parent);
    }
}

int main(int argc, char **argv)
{
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    CHECK(argc >= 4 && (world_size == 2 || strcmp(argv[1], "graphs") == 0));
    test_set_subject(argv[1]);
    peer = 1 - world_rank;
    if (strcmp(argv[1], "churn") == 0) {
        churn(argv[2], test_number(argv[3]));
    } else if (strcmp(argv[1], "graphs") == 0) {
        graphs((int)test_number(argv[2]), (int)test_number(argv[3]));
    } else if (strcmp(argv[1], "bulk") == 0) {
        bulk((int)test_number(argv[2]), (int)(test_number(argv[3]) / sizeof(int)));
    } else {
        CHECK(strcmp(argv[1], "stash") == 0);
        for (int i = 3; i < argc; i++) {
            stash(argv[2], (int)test_number(argv[i]));
        }
    }
    MPI_Finalize();
    return 0;
}
