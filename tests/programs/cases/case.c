/* Helpers for the cases. */
#include "tests/programs/cases/case.h"

#include <unistd.h>

enum {
    MAX_BUFFERS = 4096,
    MAX_POSTS = 1024,
    SPARE = 16,
    LOOKS = 20,
    LOOK_INTERVAL_US = 100
};

static int *buffers[MAX_BUFFERS];
static int buffer_count;
static MPI_Request posts[MAX_POSTS];
static int post_count;

static int *keep(int *buffer)
{
    CHECK(buffer_count < MAX_BUFFERS);
    buffers[buffer_count++] = buffer;
    return buffer;
}

int *case_payload(int seed, int count)
{
    return keep(payload_new(seed, count));
}

int *case_buffer(int count)
{
    return keep(untouched_new(count));
}

void post(MPI_Comm comm, int destination, int tag, int seed, int count)
{
    CHECK(post_count < MAX_POSTS);
    MPI_Isend(case_payload(seed, count), count, MPI_INT, destination, tag, comm,
              &posts[post_count++]);
}

void case_end(void)
{
    while (post_count > 0) {
        MPI_Wait(&posts[--post_count], MPI_STATUS_IGNORE);
    }
    /* A send whose request was freed may need its buffer until the receiver is done. */
    meet();
    while (buffer_count > 0) {
        free(buffers[--buffer_count]);
    }
}

MPI_Status receive(MPI_Comm comm, int source, int tag, int seed, int count)
{
    MPI_Status status = {0};
    int *values = untouched_new(count + SPARE);
    CHECK_EQUAL(MPI_Recv(values, count + SPARE, MPI_INT, source, tag, comm, &status), MPI_SUCCESS);
    CHECK_STATUS(&status, source == MPI_ANY_SOURCE ? status.MPI_SOURCE : source,
                 tag == MPI_ANY_TAG ? status.MPI_TAG : tag, count);
    CHECK_PAYLOAD(values, seed, count);
    CHECK_UNTOUCHED(values + count, SPARE);
    record_status("received", &status, MPI_INT);
    free(values);
    return status;
}

void check_status_at(const char *file, int line, const MPI_Status *status, int source, int tag,
                     int count)
{
    int actual_count = 0;
    MPI_Get_count(status, MPI_INT, &actual_count);
    check_equal(file, line, "the source", status->MPI_SOURCE, source);
    check_equal(file, line, "the tag", status->MPI_TAG, tag);
    check_equal(file, line, "the count", actual_count, count);
}

bool completes_soon(MPI_Request *request)
{
    int done = 0;
    for (int i = 0; i < LOOKS && !done; i++) {
        usleep(LOOK_INTERVAL_US);
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
    }
    return done;
}

bool arrives_soon(MPI_Comm comm, int source, int tag)
{
    int found = 0;
    for (int i = 0; i < LOOKS && !found; i++) {
        usleep(LOOK_INTERVAL_US);
        MPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE);
    }
    return found;
}

void meet(void)
{
    int out[CASE_RANKS] = {0};
    int in[CASE_RANKS];
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
}

int reversed(int rank)
{
    return CASE_RANKS - 1 - rank;
}

MPI_Comm reversed_world(void)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, reversed(world_rank), &comm);
    return comm;
}

MPI_Comm evens_and_odds(void)
{
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, world_rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 99, &inter);
    MPI_Comm_free(&half);
    return inter;
}
