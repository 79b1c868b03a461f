#include "libclient/mpi/collectives/collective.h"

#define NO_NUMBER UINT64_MAX

/* In order of creation, through object.link. */
static struct list persistent_collectives = LIST_INIT(persistent_collectives);

static bool is_argument_error(int code)
{
    int class = MPI_ERR_UNKNOWN;
    REAL(Error_class, code, &class);
    switch (class) {
    case MPI_ERR_ARG:
    case MPI_ERR_BUFFER:
    case MPI_ERR_COMM:
    case MPI_ERR_COUNT:
    case MPI_ERR_DIMS:
    case MPI_ERR_GROUP:
    case MPI_ERR_INFO:
    case MPI_ERR_OP:
    case MPI_ERR_RANK:
    case MPI_ERR_ROOT:
    case MPI_ERR_TOPOLOGY:
    case MPI_ERR_TYPE:
        return true;
    default:
        return false;
    }
}

/* A call that is turned away at the door has entered nothing, and the others may not have made it.
 */
void collective_note_failure(struct comm *context, int result)
{
    if (context && is_argument_error(result)) {
        counter_subtract(&context->counter.entered, 1);
    }
}

struct request *opaque_new(void)
{
    return request_reserve() ? request_new(REQUEST_OPAQUE, NULL) : NULL;
}

static void adopt(struct request *request, MPI_Request real, struct object *subject)
{
    request->subject = object_retain(subject);
    request->object.real.request = real;
}

static struct object *find_subject(enum object_kind kind, handle_t subject)
{
    return kind == OBJECT_COMM ? (struct object *)comm_of((MPI_Comm)subject)
                               : object_of(subject, kind);
}

MPI_Request opaque_adopt(struct request *request, MPI_Request real, enum object_kind kind,
                         handle_t subject)
{
    adopt(request, real, find_subject(kind, subject));
    request_enter_mpi(request, &requests.finishing);
    return request_handle(request);
}

MPI_Request opaque_adopt_persistent(struct request *request, MPI_Request real, struct comm *comm)
{
    adopt(request, real, &comm->object);
    request->is_persistent = true;
    request_extras(request);
    return request_handle(request);
}

void opaque_keep_operands(MPI_Request handle, MPI_Op op, MPI_Datatype datatype)
{
    struct object *own_op = object_of(HANDLE(op), OBJECT_OP);
    if (own_op) {
        struct request *request = request_of(handle);
        request_extras(request)->op = object_retain(own_op);
        request->datatype = object_retain(object_of(HANDLE(datatype), OBJECT_DATATYPE));
    }
}

static int run_blocking(struct comm *context, struct recipe *recipe, void *output)
{
    collective_begin(context, true);
    unsigned depth = gate_unlock();
    int result = recipe->run(recipe, output);
    gate_relock(depth);
    return result;
}

int collective_start(struct comm *context, struct recipe *recipe, MPI_Request *handle)
{
    struct request *request = opaque_new();
    if (!request) {
        recipe_free(recipe);
        return MPI_ERR_NO_MEM;
    }
    MPI_Request real = PREDEFINED(MPI_REQUEST_NULL);
    collective_begin(context, false);
    int result = recipe->run(recipe, handle ? &real : NULL);
    if (result == MPI_SUCCESS && handle) {
        adopt(request, real, (struct object *)context);
        request_extras(request)->recipe = recipe;
        request_enter_mpi(request, &requests.finishing);
        *handle = request_handle(request);
    } else {
        request_release(request);
        recipe_free(recipe);
    }
    return collective_end(context, result);
}

int collective_prepare(struct comm *context, struct recipe *recipe, MPI_Request *handle)
{
    struct request *request = opaque_new();
    if (!request) {
        recipe_free(recipe);
        return MPI_ERR_NO_MEM;
    }
    MPI_Request real = PREDEFINED(MPI_REQUEST_NULL);
    int result = run_blocking(context, recipe, handle ? &real : NULL);
    if (result == MPI_SUCCESS && handle && context) {
        adopt(request, real, &context->object);
        request->is_persistent = true;
        request_extras(request)->recipe = recipe;
        request_extras(request)->collective_number = ++context->persistent_collectives;
        list_append(&persistent_collectives, &request->object.link);
        *handle = request_handle(request);
    } else {
        request_release(request);
        recipe_free(recipe);
    }
    return collective_end(context, result);
}

int opaque_start(struct request *persistent)
{
    uint64_t number = persistent->extras->collective_number;
    struct comm *context = number ? request_comm(persistent) : NULL;
    collective_begin(context, false);
    int result = REAL(Start, &persistent->object.real.request);
    if (result == MPI_SUCCESS) {
        request_enter_mpi(persistent, &requests.finishing);
    }
    if (result == MPI_SUCCESS && context) {
        counter_add(&context->counter.digest, hash_u64(number));
    }
    return collective_end(context, result);
}

static int start_real_duplicate(const struct comm *parent, const MPI_Info *hints, MPI_Comm *real,
                                MPI_Request *request)
{
#if FAMILY_HAS_MPI_4
    if (hints) {
        return REAL(Comm_idup_with_info, parent->object.real.comm, real_info(*hints), real,
                    request);
    }
#endif
    (void)hints;
    return REAL(Comm_idup, parent->object.real.comm, real, request);
}

static int start_duplicate(MPI_Comm original, const MPI_Info *hints, MPI_Comm *duplicate,
                           MPI_Request *handle)
{
    struct comm *parent = comm_of(original);
    if (!parent) {
        return MPI_ERR_COMM;
    }
    struct request *request = opaque_new();
    if (!request) {
        return MPI_ERR_NO_MEM;
    }
    collective_begin(parent, false);
    struct comm *child = comm_new_unborn(parent);
    MPI_Request real;
    int result = child ? start_real_duplicate(parent, hints, &child->object.real.comm, &real)
                       : MPI_ERR_NO_MEM;
    if (result != MPI_SUCCESS) {
        request_release(request);
        object_release((struct object *)child);
        return collective_end(parent, result);
    }
    *handle = opaque_adopt(request, real, OBJECT_COMM, HANDLE(original));
    *duplicate = (MPI_Comm)child->object.handle;
    request_extras(request_of(*handle))->unborn = child;
    object_retain(&child->object);
    if (hints) {
        comm_note_hints(*duplicate, *hints);
    }
    collective_end(parent, result);
    return comm_copy_attributes(original, duplicate);
}

int comm_start_duplicate(MPI_Comm original, MPI_Comm *duplicate, MPI_Request *handle)
{
    return start_duplicate(original, NULL, duplicate, handle);
}

int comm_start_duplicate_with_hints(MPI_Comm original, MPI_Info hints, MPI_Comm *duplicate,
                                    MPI_Request *handle)
{
    return start_duplicate(original, &hints, duplicate, handle);
}

/* The first on the communicator at or after `link`, or NULL. */
static struct request *next_persistent(struct list *link, const struct comm *context)
{
    for (; link != &persistent_collectives; link = link->next) {
        struct request *request = CONTAINER_OF(link, struct request, object.link);
        if (request_comm(request) == context) {
            return request;
        }
    }
    return NULL;
}

/*
 * All members must make the same ones in the same order, but each frees its own when it likes. One
 * that any member has freed can never be started again, so only those that all still hold are made.
 */
int collectives_prepare_again(const struct comm *context)
{
    struct request *own = next_persistent(persistent_collectives.next, context);
    int result = MPI_SUCCESS;
    while (result == MPI_SUCCESS && context->persistent_collectives > 0) {
        uint64_t number = own ? own->extras->collective_number : NO_NUMBER;
        uint64_t bounds[] = {number, ~number};
        result = job_maximum(context->object.real.comm, bounds, 2);
        uint64_t highest = bounds[0];
        uint64_t lowest = ~bounds[1];
        if (lowest == NO_NUMBER) {
            break;
        }
        if (!own || number != lowest) {
            continue;
        }
        own->object.real.request = PREDEFINED(MPI_REQUEST_NULL);
        if (result == MPI_SUCCESS && highest == lowest) {
            result = own->extras->recipe->run(own->extras->recipe, &own->object.real.request);
        }
        own = next_persistent(own->object.link.next, context);
    }
    return result;
}

int collective_local_count(const struct comm *context)
{
    return context ? context->size : 0;
}

int collective_peer_count(const struct comm *context, bool is_used)
{
    return context && is_used ? context->peer_count : 0;
}

int collective_count_at_root(const struct comm *context, int root)
{
    bool is_root = context && root == (context->is_inter ? MPI_ROOT : context->rank);
    return collective_peer_count(context, is_root);
}

int collective_in_degree(const struct comm *context)
{
    return context && context->topology ? context->topology->in_degree : 0;
}

int collective_out_degree(const struct comm *context)
{
    return context && context->topology ? context->topology->out_degree : 0;
}
