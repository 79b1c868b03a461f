/*
 * Runs collectives and works out what each must deliver. All of them are one pattern with a few
 * traits: blocks of integers go from some ranks to others, and are either laid out or combined.
 */
#include "tests/programs/support/collective.h"

#include "tests/programs/support/check.h"
#include "tests/programs/support/features.h"
#include "tests/programs/support/payload.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_PEERS = 64,
    MAX_VARIATION = 2,
    SHORT_REDUCTION = 500
};

enum trait {
    FROM_ROOT = 1 << 0,
    TO_ROOT = 1 << 1,
    PERSONAL = 1 << 2, /* each receiver gets a block of its own */
    VARYING = 1 << 3,  /* blocks differ in length */
    COMBINED = 1 << 4,
};

static const unsigned traits_of[COLLECTIVE_KIND_COUNT] = {
    [BCAST] = FROM_ROOT,
    [GATHER] = TO_ROOT,
    [GATHERV] = TO_ROOT | VARYING,
    [SCATTER] = FROM_ROOT | PERSONAL,
    [SCATTERV] = FROM_ROOT | PERSONAL | VARYING,
    [ALLGATHERV] = VARYING,
    [ALLTOALL] = PERSONAL,
    [ALLTOALLV] = PERSONAL | VARYING,
    [ALLTOALLW] = PERSONAL | VARYING,
    [REDUCE] = TO_ROOT | COMBINED,
    [ALLREDUCE] = COMBINED,
    [REDUCE_SCATTER] = COMBINED | PERSONAL | VARYING,
    [REDUCE_SCATTER_BLOCK] = COMBINED | PERSONAL,
    [SCAN] = COMBINED,
    [EXSCAN] = COMBINED,
    [NEIGHBOR_ALLGATHERV] = VARYING,
    [NEIGHBOR_ALLTOALL] = PERSONAL,
    [NEIGHBOR_ALLTOALLV] = PERSONAL | VARYING,
    [NEIGHBOR_ALLTOALLW] = PERSONAL | VARYING,
};

/* One buffer, with a block for each peer. */
struct side {
    int *values;
    int peer_count;
    int peers[MAX_PEERS];
    int counts[MAX_PEERS];
    int offsets[MAX_PEERS];
    int byte_offsets[MAX_PEERS];
    MPI_Aint addresses[MAX_PEERS];
    MPI_Datatype types[MAX_PEERS];
};

struct collective {
    struct collective_plan plan;
    unsigned traits;
    MPI_Comm comm;
    int rank;
    int capacity;
    int seed;
    struct side out;
    struct side in;
    MPI_Op op;
    MPI_Request request;
};

/* Composes two maps x -> ax + b, modulo 1024: associative, but not commutative. */
static int compose(int left, int right)
{
    int factor = (left >> 10) * (right >> 10);
    int offset = (left >> 10) * (right & 1023) + (left & 1023);
    return (factor & 1023) << 10 | (offset & 1023);
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the signature
static void compose_all(void *left, void *right, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *count; i++) {
        ((int *)right)[i] = compose(((int *)left)[i], ((int *)right)[i]);
    }
}

static int block_length(const struct collective *call, int from, int to)
{
    if (!(call->traits & VARYING) || from == MPI_PROC_NULL || to == MPI_PROC_NULL) {
        return call->plan.count;
    }
    int by_sender = call->traits & (FROM_ROOT | COMBINED) ? 0 : from;
    int by_receiver = call->traits & PERSONAL ? 2 * to : 0;
    return call->plan.count + (by_sender + by_receiver) % (MAX_VARIATION + 1);
}

static int block_value(const struct collective *call, int from, int to, int index)
{
    int block = from * MAX_PEERS + (call->traits & PERSONAL ? to : 0);
    return payload_value(call->seed + block * 7919, index);
}

static void find_neighbors(struct collective *call)
{
    struct side *in = &call->in;
    int topology = MPI_UNDEFINED;
    MPI_Topo_test(call->comm, &topology);
    if (topology == MPI_DIST_GRAPH) {
        int weighted = 0;
        int weights[MAX_PEERS];
        MPI_Dist_graph_neighbors_count(call->comm, &in->peer_count, &call->out.peer_count,
                                       &weighted);
        MPI_Dist_graph_neighbors(call->comm, in->peer_count, in->peers, weights,
                                 call->out.peer_count, call->out.peers, weights);
        return;
    }
    if (topology == MPI_GRAPH) {
        MPI_Graph_neighbors_count(call->comm, call->rank, &in->peer_count);
        MPI_Graph_neighbors(call->comm, call->rank, in->peer_count, in->peers);
    } else {
        CHECK_EQUAL(topology, MPI_CART);
        int dimensions = 0;
        MPI_Cartdim_get(call->comm, &dimensions);
        for (int i = 0; i < dimensions; i++, in->peer_count += 2) {
            MPI_Cart_shift(call->comm, i, 1, &in->peers[in->peer_count],
                           &in->peers[in->peer_count + 1]);
        }
    }
    call->out = *in;
}

static void find_peers(struct collective *call)
{
    if (call->plan.kind >= NEIGHBOR_ALLGATHER) {
        find_neighbors(call);
        return;
    }
    MPI_Comm_size(call->comm, &call->in.peer_count);
    CHECK(call->in.peer_count <= MAX_PEERS);
    for (int i = 0; i < call->in.peer_count; i++) {
        call->in.peers[i] = i;
    }
    call->out = call->in;
}

/* Where MPI takes offsets, the blocks lie in reverse order and with gaps. */
static void lay_out(struct collective *call, struct side *side)
{
    bool has_offsets = (call->traits & VARYING) && !(call->traits & COMBINED);
    int end = 0;
    for (int i = 0; i < side->peer_count; i++) {
        side->counts[i] = side == &call->out ? block_length(call, call->rank, side->peers[i])
                                             : block_length(call, side->peers[i], call->rank);
        int reversed = (side->peer_count - 1 - i) * (call->plan.count + MAX_VARIATION);
        side->offsets[i] = has_offsets ? reversed : end;
        side->byte_offsets[i] = side->offsets[i] * (int)sizeof(int);
        side->addresses[i] = side->byte_offsets[i];
        side->types[i] = MPI_INT;
        end += side->counts[i];
    }
    side->values = untouched_new(call->capacity);
}

#define IN_FORM(name, nonblocking_name, ...)                                \
    (call->plan.form == FORM_BLOCKING ? MPI_##name(__VA_ARGS__, call->comm) \
     : call->plan.form == FORM_NONBLOCKING                                  \
         ? MPI_##nonblocking_name(__VA_ARGS__, call->comm, &call->request)  \
         : PERSISTENT(name)(__VA_ARGS__, call->comm, MPI_INFO_NULL, &call->request))

static bool is_in_place(const struct collective *call)
{
    enum collective_kind kind = call->plan.kind;
    bool allows = (call->traits & COMBINED) || kind == GATHER || kind == GATHERV ||
                  kind == ALLGATHER || kind == ALLGATHERV || kind == ALLTOALL;
    return call->plan.in_place && call->plan.form == FORM_BLOCKING && allows &&
           (!(call->traits & TO_ROOT) || call->rank == call->plan.root);
}

static const void *source(const struct collective *call)
{
    return is_in_place(call) ? MPI_IN_PLACE : call->out.values;
}

static int call_barrier(struct collective *call)
{
    if (call->plan.form == FORM_BLOCKING) {
        return MPI_Barrier(call->comm);
    }
    if (call->plan.form == FORM_NONBLOCKING) {
        return MPI_Ibarrier(call->comm, &call->request);
    }
    return PERSISTENT(Barrier)(call->comm, MPI_INFO_NULL, &call->request);
}

static int call_rooted(struct collective *call)
{
    const struct side *out = &call->out;
    const struct side *in = &call->in;
    int count = call->plan.count;
    int root = call->plan.root;
    switch (call->plan.kind) {
    case BCAST:
        return IN_FORM(Bcast, Ibcast, in->values, count, MPI_INT, root);
    case GATHER:
        return IN_FORM(Gather, Igather, source(call), count, MPI_INT, in->values, count, MPI_INT,
                       root);
    case GATHERV:
        return IN_FORM(Gatherv, Igatherv, source(call), out->counts[root], MPI_INT, in->values,
                       in->counts, in->offsets, MPI_INT, root);
    case SCATTER:
        return IN_FORM(Scatter, Iscatter, out->values, count, MPI_INT, in->values, count, MPI_INT,
                       root);
    default:
        return IN_FORM(Scatterv, Iscatterv, out->values, out->counts, out->offsets, MPI_INT,
                       in->values, in->counts[root], MPI_INT, root);
    }
}

static int call_all_to_all(struct collective *call)
{
    const struct side *out = &call->out;
    const struct side *in = &call->in;
    int count = call->plan.count;
    switch (call->plan.kind) {
    case ALLGATHER:
        return IN_FORM(Allgather, Iallgather, source(call), count, MPI_INT, in->values, count,
                       MPI_INT);
    case ALLGATHERV:
        return IN_FORM(Allgatherv, Iallgatherv, source(call), out->counts[0], MPI_INT, in->values,
                       in->counts, in->offsets, MPI_INT);
    case ALLTOALL:
        return IN_FORM(Alltoall, Ialltoall, source(call), count, MPI_INT, in->values, count,
                       MPI_INT);
    case ALLTOALLV:
        return IN_FORM(Alltoallv, Ialltoallv, out->values, out->counts, out->offsets, MPI_INT,
                       in->values, in->counts, in->offsets, MPI_INT);
    default:
        return IN_FORM(Alltoallw, Ialltoallw, out->values, out->counts, out->byte_offsets,
                       out->types, in->values, in->counts, in->byte_offsets, in->types);
    }
}

static int call_reduction(struct collective *call, MPI_Op op)
{
    const void *out = source(call);
    int *in = call->in.values;
    int count = call->plan.count;
    switch (call->plan.kind) {
    case REDUCE:
        return IN_FORM(Reduce, Ireduce, out, in, count, MPI_INT, op, call->plan.root);
    case ALLREDUCE:
        return IN_FORM(Allreduce, Iallreduce, out, in, count, MPI_INT, op);
    case REDUCE_SCATTER:
        return IN_FORM(Reduce_scatter, Ireduce_scatter, out, in, call->out.counts, MPI_INT, op);
    case REDUCE_SCATTER_BLOCK:
        return IN_FORM(Reduce_scatter_block, Ireduce_scatter_block, out, in, count, MPI_INT, op);
    case SCAN:
        return IN_FORM(Scan, Iscan, out, in, count, MPI_INT, op);
    default:
        return IN_FORM(Exscan, Iexscan, out, in, count, MPI_INT, op);
    }
}

static int call_neighborhood(struct collective *call)
{
    const struct side *out = &call->out;
    const struct side *in = &call->in;
    int count = call->plan.count;
    switch (call->plan.kind) {
    case NEIGHBOR_ALLGATHER:
        return IN_FORM(Neighbor_allgather, Ineighbor_allgather, out->values, count, MPI_INT,
                       in->values, count, MPI_INT);
    case NEIGHBOR_ALLGATHERV:
        return IN_FORM(Neighbor_allgatherv, Ineighbor_allgatherv, out->values,
                       block_length(call, call->rank, 0), MPI_INT, in->values, in->counts,
                       in->offsets, MPI_INT);
    case NEIGHBOR_ALLTOALL:
        return IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, out->values, count, MPI_INT,
                       in->values, count, MPI_INT);
    case NEIGHBOR_ALLTOALLV:
        return IN_FORM(Neighbor_alltoallv, Ineighbor_alltoallv, out->values, out->counts,
                       out->offsets, MPI_INT, in->values, in->counts, in->offsets, MPI_INT);
    default:
        return IN_FORM(Neighbor_alltoallw, Ineighbor_alltoallw, out->values, out->counts,
                       out->addresses, out->types, in->values, in->counts, in->addresses,
                       in->types);
    }
}

static int call_mpi(struct collective *call)
{
    if (call->plan.kind == BARRIER) {
        return call_barrier(call);
    }
    if (call->plan.kind >= NEIGHBOR_ALLGATHER) {
        return call_neighborhood(call);
    }
    if (!(call->traits & COMBINED)) {
        return call->traits & (FROM_ROOT | TO_ROOT) ? call_rooted(call) : call_all_to_all(call);
    }
    if (!call->plan.user_operation) {
        return call_reduction(call, MPI_SUM);
    }
    MPI_Op_create(compose_all, 0, &call->op);
    int result = call_reduction(call, call->op);
    /* Open MPI crashes when a persistent collective is started again without its operation. */
    if (call->plan.form != FORM_PERSISTENT) {
        MPI_Op_free(&call->op);
    }
    return result;
}

/* Replaces what MPICH 4.0 itself gets wrong by the nearest thing that it gets right. */
static void avoid_mpich_faults(struct collective_plan *plan)
{
    /* These lose blocks when they are started again. */
    if (plan->form == FORM_PERSISTENT &&
        (plan->kind == GATHER || plan->kind == SCATTER || plan->kind == ALLGATHER)) {
        plan->kind++; /* to the "v" kind */
    }
    /* Between nodes, its algorithm for longer vectors gives wrong sums. */
    if (plan->form == FORM_BLOCKING && plan->kind == REDUCE && plan->count > SHORT_REDUCTION) {
        plan->count = SHORT_REDUCTION;
    }
}

struct collective *collective_new(const struct collective_plan *plan, MPI_Comm comm)
{
    struct collective *call = test_allocate(1, sizeof(*call));
    call->plan = *plan;
    if (!ON_OPEN_MPI) {
        avoid_mpich_faults(&call->plan);
    }
    call->traits = traits_of[call->plan.kind];
    call->comm = comm;
    call->op = MPI_OP_NULL;
    call->request = MPI_REQUEST_NULL;
    MPI_Comm_rank(comm, &call->rank);
    find_peers(call);
    int blocks = call->in.peer_count + call->out.peer_count + 1;
    call->capacity = blocks * (plan->count + MAX_VARIATION);
    lay_out(call, &call->out);
    lay_out(call, &call->in);
    if (plan->form == FORM_PERSISTENT) {
        CHECK_EQUAL(call_mpi(call), MPI_SUCCESS);
    }
    return call;
}

static void write_block(const struct collective *call, int *values, int from, int to)
{
    for (int i = 0; i < block_length(call, from, to); i++) {
        values[i] = block_value(call, from, to, i);
    }
}

static void place_input(struct collective *call)
{
    const struct side *out = &call->out;
    bool is_laid_out = !(call->traits & (PERSONAL | COMBINED));
    int last = out->peer_count - 1;
    int length = call->traits & PERSONAL ? out->offsets[last] + out->counts[last] : out->counts[0];
    memcpy(call->in.values + (is_laid_out ? call->in.offsets[call->rank] : 0), out->values,
           length * sizeof(int));
}

/* What lies past a reduction's result is undefined. */
static void clear_rest_of_input(struct collective *call)
{
    for (int i = block_length(call, 0, call->rank); i < call->capacity; i++) {
        call->in.values[i] = UNTOUCHED;
    }
}

void collective_start(struct collective *call, int seed)
{
    call->seed = seed;
    for (int i = 0; i < call->capacity; i++) {
        call->in.values[i] = UNTOUCHED;
    }
    if (call->traits & PERSONAL) {
        for (int i = 0; i < call->out.peer_count; i++) {
            write_block(call, call->out.values + call->out.offsets[i], call->rank,
                        call->out.peers[i]);
        }
    } else {
        bool broadcasts = call->plan.kind == BCAST && call->rank == call->plan.root;
        write_block(call, broadcasts ? call->in.values : call->out.values, call->rank, 0);
    }
    if (is_in_place(call)) {
        place_input(call);
    }
    bool persistent = call->plan.form == FORM_PERSISTENT;
    CHECK_EQUAL(persistent ? MPI_Start(&call->request) : call_mpi(call), MPI_SUCCESS);
    if (is_in_place(call) && (call->traits & COMBINED) && (call->traits & PERSONAL)) {
        clear_rest_of_input(call);
    }
}

static void complete(struct collective *call, enum completion how)
{
    /*
     * MPICH 4.0 mishandles persistent collectives in its calls for several requests: it reports an
     * error that is none, or takes an inactive one for active.
     */
    if (call->plan.form == FORM_PERSISTENT && !ON_OPEN_MPI && how != BY_WAIT) {
        how = BY_TEST;
    }
    if (call->plan.form != FORM_BLOCKING) {
        MPI_Status status;
        complete_requests(how, 1, &call->request, &status);
    }
}

static void predict_combination(const struct collective *call, int *expected)
{
    int contributors = call->in.peer_count;
    if (call->plan.kind == SCAN || call->plan.kind == EXSCAN) {
        contributors = call->plan.kind == SCAN ? call->rank + 1 : call->rank;
    }
    int length = block_length(call, 0, call->rank);
    if (contributors == 0) {
        /* The standard leaves this result undefined. */
        memcpy(expected, call->in.values, length * sizeof(*expected));
        return;
    }
    write_block(call, expected, 0, call->rank);
    for (int from = 1; from < contributors; from++) {
        for (int i = 0; i < length; i++) {
            int value = block_value(call, from, call->rank, i);
            expected[i] =
                call->plan.user_operation ? compose(expected[i], value) : expected[i] + value;
        }
    }
}

static void predict(const struct collective *call, int *expected)
{
    if (call->plan.kind == BARRIER || ((call->traits & TO_ROOT) && call->rank != call->plan.root)) {
        return;
    }
    if (call->traits & COMBINED) {
        predict_combination(call, expected);
    } else if (call->traits & FROM_ROOT) {
        write_block(call, expected, call->plan.root, call->rank);
    } else {
        for (int i = 0; i < call->in.peer_count; i++) {
            if (call->in.peers[i] != MPI_PROC_NULL) {
                write_block(call, expected + call->in.offsets[i], call->in.peers[i], call->rank);
            }
        }
    }
}

uint64_t collective_finish(struct collective *call, enum completion how)
{
    complete(call, how);
    int *expected = untouched_new(call->capacity);
    predict(call, expected);
    uint64_t hash = 0;
    for (int i = 0; i < call->capacity; i++) {
        if (call->in.values[i] != expected[i]) {
            CHECK_FAIL("collective of kind %d in form %d, count %d: value %d is %d, not %d",
                       call->plan.kind, call->plan.form, call->plan.count, i, call->in.values[i],
                       expected[i]);
        }
        hash = hash * 31 + (uint64_t)expected[i];
    }
    free(expected);
    return call->plan.kind == EXSCAN && call->rank == 0 ? 0 : hash;
}

void collective_free(struct collective *call)
{
    if (call->plan.form == FORM_PERSISTENT) {
        MPI_Request_free(&call->request);
    }
    if (call->op != MPI_OP_NULL) {
        MPI_Op_free(&call->op);
    }
    CHECK(call->request == MPI_REQUEST_NULL);
    free(call->in.values);
    free(call->out.values);
    free(call);
}
