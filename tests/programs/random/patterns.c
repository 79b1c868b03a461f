/* Whole patterns of communication that real programs use, in which every rank takes part. */
#include "tests/programs/random/engine.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    HALO_INTS = 3000,
    HALO_TAG = 2,
    SHIFT_TAG = 3,
    ANSWER_TAG = 4,
    NOTE_INTS = 5
};
enum {
    MAX_SEED = 1 << 20,
    MAX_COMPUTE_US = 300
};

/* Persistent requests around a ring, which are started again and again. */
struct halo {
    bool started;
    int seed;
    int out[HALO_INTS];
    int in[HALO_INTS];
    MPI_Request requests[2];
};

static int around(int distance)
{
    return (world_rank + world_size + distance) % world_size;
}

void patterns_open(struct engine *engine)
{
    struct halo *halo = engine->halo = test_allocate(1, sizeof(*halo));
    MPI_Recv_init(halo->in, HALO_INTS, MPI_INT, around(-1), HALO_TAG, engine->control,
                  &halo->requests[0]);
    MPI_Send_init(halo->out, HALO_INTS, MPI_INT, around(1), HALO_TAG, engine->control,
                  &halo->requests[1]);
}

void patterns_close(struct engine *engine)
{
    if (engine->halo->started) {
        step_halo(engine);
    }
    MPI_Request_free(&engine->halo->requests[0]);
    MPI_Request_free(&engine->halo->requests[1]);
    free(engine->halo);
}

void step_halo(struct engine *engine)
{
    struct halo *halo = engine->halo;
    if (halo->started) {
        MPI_Status statuses[2];
        complete_requests(draw(engine, COMPLETION_COUNT), 2, halo->requests, statuses);
        CHECK_EQUAL(statuses[0].MPI_SOURCE, around(-1));
        CHECK_PAYLOAD(halo->in, halo->seed + around(-1), HALO_INTS);
        note(engine, halo->in[0]);
    } else {
        halo->seed = draw(engine, MAX_SEED);
        for (int i = 0; i < HALO_INTS; i++) {
            halo->out[i] = payload_value(halo->seed + world_rank, i);
        }
        MPI_Startall(2, halo->requests);
    }
    halo->started = !halo->started;
}

/* Along a line, whose ends talk to MPI_PROC_NULL. */
void step_shift(struct engine *engine)
{
    int seed = draw(engine, MAX_SEED);
    int count = 1 + draw(engine, one_in(engine, 4) ? 20000 : 20);
    int from = world_rank > 0 ? world_rank - 1 : MPI_PROC_NULL;
    int to = world_rank < world_size - 1 ? world_rank + 1 : MPI_PROC_NULL;
    int *out = payload_new(seed + world_rank, count);
    int *in = payload_new(seed + world_rank, count);
    MPI_Status status;
    if (one_in(engine, 2)) {
        MPI_Sendrecv(out, count, MPI_INT, to, SHIFT_TAG, in, count, MPI_INT, from, SHIFT_TAG,
                     engine->control, &status);
    } else {
        MPI_Sendrecv_replace(in, count, MPI_INT, to, SHIFT_TAG, from, SHIFT_TAG, engine->control,
                             &status);
    }
    CHECK_EQUAL(status.MPI_SOURCE, from);
    CHECK_PAYLOAD(in, seed + (world_rank > 0 ? from : 0), count);
    note(engine, in[count - 1]);
    free(in);
    free(out);
}

static void collect_from_anyone(struct engine *engine, int seed, int each)
{
    int next_tag[MAX_RANKS] = {0};
    for (int i = 0; i < each * (world_size - 1); i++) {
        int values[NOTE_INTS];
        MPI_Status status;
        MPI_Recv(values, NOTE_INTS, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, engine->anyone, &status);
        CHECK(status.MPI_SOURCE >= 0 && status.MPI_SOURCE < world_size);
        CHECK_EQUAL(status.MPI_TAG, next_tag[status.MPI_SOURCE]++);
        CHECK_PAYLOAD(values, seed + status.MPI_SOURCE * each + status.MPI_TAG, NOTE_INTS);
        note(engine, values[0]);
    }
    /* The answer keeps the workers' next messages away from these wildcards. */
    for (int rank = 0; rank < world_size; rank++) {
        if (rank != world_rank) {
            MPI_Send(NULL, 0, MPI_INT, rank, ANSWER_TAG, engine->control);
        }
    }
}

void step_farm(struct engine *engine)
{
    int master = draw(engine, world_size);
    int seed = draw(engine, MAX_SEED);
    int each = 1 + draw(engine, 4);
    if (world_rank == master) {
        collect_from_anyone(engine, seed, each);
        return;
    }
    for (int tag = 0; tag < each; tag++) {
        int *values = payload_new(seed + world_rank * each + tag, NOTE_INTS);
        MPI_Send(values, NOTE_INTS, MPI_INT, master, tag, engine->anyone);
        free(values);
    }
    MPI_Recv(NULL, 0, MPI_INT, master, ANSWER_TAG, engine->control, MPI_STATUS_IGNORE);
}

static bool writes_to(int seed, int from, int to)
{
    return payload_value(seed, from * MAX_RANKS + to) % 2 == 0;
}

/* Receives a message if there is one, and returns how many it received. */
static int take_any(struct engine *engine, int tag, int seed)
{
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, engine->control, &found, &status);
    if (found) {
        int values[NOTE_INTS];
        MPI_Recv(values, NOTE_INTS, MPI_INT, status.MPI_SOURCE, tag, engine->control, &status);
        CHECK_PAYLOAD(values, seed + status.MPI_SOURCE, NOTE_INTS);
        note(engine, values[0]);
    }
    return found;
}

/* Synchronous sends and a nonblocking barrier. A send that completes early loses its message. */
void step_sparse_exchange(struct engine *engine)
{
    if (has_simple_matching) {
        return;
    }
    int seed = draw(engine, MAX_SEED);
    int tag = 10000 + (int)(engine->step % 10000);
    int *values = payload_new(seed + world_rank, NOTE_INTS);
    MPI_Request sends[MAX_RANKS];
    MPI_Status statuses[MAX_RANKS];
    int send_count = 0;
    int expected = 0;
    for (int rank = 0; rank < world_size; rank++) {
        expected += writes_to(seed, rank, world_rank);
        if (writes_to(seed, world_rank, rank)) {
            MPI_Issend(values, NOTE_INTS, MPI_INT, rank, tag, engine->control,
                       &sends[send_count++]);
        }
    }
    int received = 0;
    for (int sent = 0; !sent; received += take_any(engine, tag, seed)) {
        MPI_Testall(send_count, sends, &sent, statuses);
    }
    MPI_Request barrier;
    MPI_Ibarrier(engine->control, &barrier);
    for (int over = 0; !over;) {
        received += take_any(engine, tag, seed);
        MPI_Test(&barrier, &over, MPI_STATUS_IGNORE);
    }
    CHECK_EQUAL(received, expected);
    free(values);
}

void step_compute(struct engine *engine)
{
    int rank = draw(engine, world_size);
    int duration_us = draw(engine, MAX_COMPUTE_US);
    if (rank == world_rank) {
        usleep(duration_us);
    }
}
