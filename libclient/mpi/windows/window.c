#include "libclient/mpi/windows/window.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "libclient/mpi/collectives/barrier.h"
#include "libclient/mpi/collectives/collective.h"
#include "libclient/mpi/objects/attribute.h"
#include "libclient/mpi/objects/environment.h"
#include "libclient/mpi/windows/access.h"
#include "libclient/mpi/windows/direct.h"
#include "libclient/mpi/windows/locks.h"
#include "libclient/mpi/windows/memory.h"
#include "libclient/mpi/windows/real_window.h"

#define TOP_BIT (UINT64_C(1) << 63)

struct list windows = LIST_INIT(windows);

static struct map by_context;
static _Atomic bool any_exist;

bool windows_exist(void)
{
    return any_exist;
}

struct window *window_with_context(uint64_t context)
{
    return map_get(&by_context, context);
}

/* Leaves what a foreign window has. */
static void dismantle(struct window *window)
{
    if (window->counter.context) {
        map_remove(&by_context, window->counter.context);
        any_exist = by_context.count > 0;
        collective_counter_remove(&window->counter);
        barrier_forget(window->counter.context);
        window->counter.context = 0;
    }
    if (window->is_reopened && --window->comm->reopened_windows == 0) {
        REAL(Comm_free, &window->comm->stand_in);
    }
    window->is_reopened = false;
    list_remove(&window->link);
    LIST_FOR_EACH (link, &window->attachments) {
        free(CONTAINER_OF(link, struct attachment, link));
    }
    list_init(&window->attachments);
    memory_release(&window->memory);
    hints_clear(&window->hints);
    hints_clear(&window->later_hints);
    object_release((struct object *)window->comm);
    window->comm = NULL;
    window->size = 0;
}

/* The real handle is freed by the call that the program makes, which may block. */
static void destroy(struct object *object)
{
    struct window *window = (struct window *)object;
    dismantle(window);
    free(window->targets);
    free(window->places);
    free(window->direct_members);
    free(window->started);
    free(window->name);
    free(window);
}

static struct window *new_window(void)
{
    static const struct object_class window_class = {OBJECT_WIN, destroy, NULL};
    struct window *window = object_new(&window_class, sizeof *window);
    if (window) {
        list_init(&window->link);
        list_init(&window->attachments);
    }
    return window;
}

static bool is_allocated(int flavor)
{
    return flavor == MPI_WIN_FLAVOR_ALLOCATE || flavor == MPI_WIN_FLAVOR_SHARED;
}

/* Higher for one that is made earlier. The allocated ones are, since others may lie in them. */
static uint64_t precedence(const struct window *window)
{
    uint64_t context = window->counter.context;
    return is_allocated(window->attributes.flavor) ? context : context & ~TOP_BIT;
}

static void enlist(struct window *window)
{
    struct list *next = &windows;
    while (next->previous != &windows &&
           precedence(window) > precedence(CONTAINER_OF(next->previous, struct window, link))) {
        next = next->previous;
    }
    list_append(next, &window->link);
}

/* Before the other members can know that it exists. False if there is no memory. */
static bool track(struct window *window, uint64_t birth)
{
    const struct comm *comm = window->comm;
    char name[COLLECTIVE_NAME_SIZE];
    snprintf(name, sizeof name, "%s's window of %d", gate_current_function(), comm->size);
    /* The top bit keeps it from being zero, as in a communicator's. */
    uint64_t context = hash_u64(hash_u64(comm->counter.context) + birth) | TOP_BIT;
    window->counter.context = context;
    window->counter.shared = comm->counter.shared;
    if (!collective_counter_add(&window->counter, name) || !map_put(&by_context, context, window)) {
        return false;
    }
    any_exist = true;
    return true;
}

static bool describe(struct window *window, const struct window_request *request, struct comm *comm,
                     uint64_t birth)
{
    window->comm = (struct comm *)object_retain(&comm->object);
    window->size = comm->size;
    window->period = 1;
    window->attributes = (struct window_attributes){
        .base = request->base,
        .size = request->size,
        .unit = (int)request->unit,
        .flavor = request->flavor,
    };
    hints_merge(&window->hints, real_info(request->hints));
    window->targets = try_alloc((size_t)comm->size, sizeof *window->targets);
    if (is_allocated(request->flavor)) {
        window->epochs = FAMILY_CHECKS_ALL_EPOCHS ? 0 : EPOCH_UNCHECKED;
        window->places = try_alloc((size_t)comm->size, sizeof *window->places);
        if (!window->places || !direct_reserve(window)) {
            return false;
        }
        window->places[comm->rank] =
            (struct place){.unit = (int)request->unit, .size = request->size};
    }
    return window->targets && track(window, birth);
}

static bool may_be_apart(const struct hints *hints)
{
    for (int i = 0; i < hints->count; i++) {
        if (strcmp(hints->keys[i], "alloc_shared_noncontig") == 0) {
            return strcmp(hints->values[i], "true") == 0;
        }
    }
    return false;
}

/* Gives each member of a shared window its start. Returns the size of the whole. */
static size_t lay_out(struct window *window, bool is_apart)
{
    size_t end = 0;
    for (int rank = 0; rank < window->size; rank++) {
        size_t start = is_apart ? memory_round_to_pages(end) : end;
        window->places[rank].start = (MPI_Aint)start;
        end = start + (size_t)window->places[rank].size;
    }
    return end;
}

static int reserve_memory(struct window *window, size_t alignment)
{
    MPI_Comm real = window->comm->object.real.comm;
    struct lent_memory *pages = &window->memory.pages;
    size_t size = (size_t)window->attributes.size;
    pages->own_size = size;
    pages->node_mate = -1;
    int result = MPI_SUCCESS;
    if (window->attributes.flavor == MPI_WIN_FLAVOR_SHARED) {
        /* The members' hints may differ, and their layouts must not. */
        uint64_t is_contiguous = !may_be_apart(&window->hints);
        job_maximum(real, &is_contiguous, 1);
        result = real_window_share_places(window, real);
        size = lay_out(window, !is_contiguous);
        pages->own_offset = (size_t)window->places[window->comm->rank].start;
        pages->node_mate = window->size > 1 ? comm_world_rank(window->comm, 0) : -1;
    }
    pages->size = memory_round_to_pages(size);
    if (result == MPI_SUCCESS && !memory_reserve(&window->memory, alignment)) {
        result = MPI_ERR_NO_MEM;
    }
    window->attributes.base = pages->start ? pages->start + pages->own_offset : NULL;
    return result;
}

static void note_model(struct window *window)
{
    int *model = NULL;
    int found = 0;
    REAL(Win_get_attr, window->object.real.win, MPI_WIN_MODEL, &model, &found);
    window->attributes.model = found ? *model : MPI_WIN_SEPARATE;
}

/* `window` is NULL if there is no memory, and then the other members fail too. */
static int open_first(struct window *window, const struct window_request *request, MPI_Comm real)
{
    size_t alignment = memory_alignment(request->hints);
    unsigned depth = gate_unlock();
    int result = real_window_agree(real, window ? MPI_SUCCESS : MPI_ERR_NO_MEM);
    if (window && result == MPI_SUCCESS && is_allocated(request->flavor)) {
        result = real_window_agree(real, reserve_memory(window, alignment));
    }
    if (window && result == MPI_SUCCESS) {
        result = real_window_open(window, real);
    }
    gate_relock(depth);
    if (!window || result != MPI_SUCCESS) {
        return result == MPI_SUCCESS ? MPI_ERR_NO_MEM : result;
    }
    note_model(window);
    memory_tell_imager(&window->memory);
    enlist(window);
    if (request->pointer) {
        *(void **)request->pointer = window->attributes.base;
    }
    return MPI_SUCCESS;
}

/* One that the MPI is left to deal with, and that therefore stands in the way of rounds. */
static int open_foreign(struct window *window, const struct window_request *request, MPI_Comm comm,
                        const char *feature)
{
    MPI_Win *real = &window->object.real.win;
    MPI_Info hints = real_info(request->hints);
    MPI_Aint size = request->size;
    int unit = (int)request->unit;
    blocker_raise(&window->object.blocker, BLOCKS_ROUNDS, feature, gate_current_function());
    int result;
    unsigned depth = gate_unlock();
    if (request->flavor == MPI_WIN_FLAVOR_CREATE) {
        result = REAL(Win_create, request->base, size, unit, hints, comm, real);
    } else if (request->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        result = REAL(Win_create_dynamic, hints, comm, real);
    } else if (request->flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        result = REAL(Win_allocate, size, unit, hints, comm, request->pointer, real);
    } else {
        result = REAL(Win_allocate_shared, size, unit, hints, comm, request->pointer, real);
    }
    gate_relock(depth);
    if (result == MPI_SUCCESS) {
        REAL(Win_set_errhandler, *real, PREDEFINED(MPI_ERRORS_RETURN));
    }
    return result;
}

static int open_on(struct window *window, const struct window_request *request, struct comm *comm)
{
    MPI_Comm real = comm->object.real.comm;
    if (!comm->local) {
        return window ? open_foreign(window, request, real, comm->object.blocker.feature)
                      : MPI_ERR_NO_MEM;
    }
    uint64_t birth = comm->children++;
    bool is_described = window && describe(window, request, comm, birth);
    int result = open_first(is_described ? window : NULL, request, real);
    if (is_described && result == REAL_WINDOW_IMMOVABLE) {
        dismantle(window);
        return open_foreign(window, request, real, "a shared window whose memory cannot be moved");
    }
    return result;
}

static int check(const struct window_request *request, const struct comm *comm)
{
    if (!comm || comm->is_inter) {
        return MPI_ERR_COMM;
    }
    if (request->size < 0) {
        return MPI_ERR_SIZE;
    }
    if (request->unit <= 0 || request->unit > INT_MAX) {
        return MPI_ERR_DISP;
    }
    return is_allocated(request->flavor) && !request->pointer ? MPI_ERR_ARG : MPI_SUCCESS;
}

int window_make(struct window_request request, MPI_Comm members, MPI_Win *handle)
{
    struct comm *comm = comm_of(members);
    int result = check(&request, comm);
    if (result != MPI_SUCCESS) {
        return result;
    }
    collective_begin(comm, true);
    struct window *window = new_window();
    result = open_on(window, &request, comm);
    *handle = window && result == MPI_SUCCESS ? (MPI_Win)window->object.handle : MPI_WIN_NULL;
    if (result != MPI_SUCCESS) {
        object_release((struct object *)window);
    }
    align_finish();
    return result;
}

/* The barrier is where early ranks wait, so that a round can stop them. */
static int close_tracked(struct window *window)
{
    int result = access_complete_all(window);
    if (result == MPI_SUCCESS) {
        result = barrier_wait_on(window->counter.context, window->comm);
    }
    if (result != MPI_SUCCESS) {
        return result;
    }
    align_admit(&window->counter, true);
    unsigned depth = gate_unlock();
    result = real_window_close(window);
    gate_relock(depth);
    if (result == MPI_SUCCESS) {
        dismantle(window);
    }
    align_finish();
    return result;
}

static int close_foreign(struct window *window)
{
    unsigned depth = gate_unlock();
    int result = REAL(Win_free, &window->object.real.win);
    gate_relock(depth);
    return result;
}

int window_free(MPI_Win *handle)
{
    struct window *window = object_of(HANDLE(*handle), OBJECT_WIN);
    int result = window ? attributes_delete_all(window->object.handle) : MPI_ERR_WIN;
    if (result == MPI_SUCCESS) {
        result = window->comm ? close_tracked(window) : close_foreign(window);
    }
    if (result == MPI_SUCCESS) {
        object_release(&window->object);
        *handle = MPI_WIN_NULL;
    }
    return result;
}

/*
 * The program's communicators do not exist yet, so each has a stand-in. That must last as long as
 * its windows: MPICH 4.0 names a window after its communicator, and would give the name out again.
 */
static int reopen(struct window *window)
{
    struct comm *comm = window->comm;
    window->is_reopened = true;
    bool is_first = comm->reopened_windows++ == 0;
    int result = is_first ? members_make_comm(comm->local, &comm->stand_in) : MPI_SUCCESS;
    if (result == MPI_SUCCESS) {
        result = real_window_open(window, comm->stand_in);
    }
    if (result != MPI_SUCCESS) {
        return result;
    }
    /* Hints are advice, so one that the new MPI does not take is no reason to stop. */
    if (window->has_later_hints) {
        real_window_apply_hints(window);
    }
    memory_tell_imager(&window->memory);
    return real_window_agree(comm->stand_in, locks_take_again(window));
}

/*
 * One window at a time on each node. Open MPI 4 would give the same file in /dev/shm to groups that
 * make theirs at once. The first of the whole job is first on all its nodes, so none waits for
 * ever.
 */
static int reopen_in_turn(MPI_Comm node)
{
    struct list *next = windows.next;
    for (;;) {
        struct window *own = next == &windows ? NULL : CONTAINER_OF(next, struct window, link);
        uint64_t first = own ? precedence(own) : 0;
        int result = job_maximum(node, &first, 1);
        if (result == MPI_SUCCESS && own && precedence(own) == first) {
            result = reopen(own);
            next = next->next;
        }
        if (result != MPI_SUCCESS || first == 0) {
            return result;
        }
    }
}

int windows_reopen(void)
{
    LIST_FOR_EACH (link, &windows) {
        CONTAINER_OF(link, struct window, link)->comm->reopened_windows = 0;
    }
    uint64_t job_has_any = any_exist;
    int result = job_maximum(job.everyone, &job_has_any, 1);
    if (result != MPI_SUCCESS || !job_has_any) {
        return result;
    }
    MPI_Comm node;
    result = REAL(Comm_split_type, job.everyone, MPI_COMM_TYPE_SHARED, 0, PREDEFINED(MPI_INFO_NULL),
                  &node);
    if (result == MPI_SUCCESS) {
        result = reopen_in_turn(node);
        REAL(Comm_free, &node);
    }
    return result;
}

void windows_close(void)
{
    /* Last first, since those may lie in the memory of the others. */
    for (struct list *link = windows.previous; link != &windows; link = link->previous) {
        real_window_close(CONTAINER_OF(link, struct window, link));
    }
}
