#include "libclient/mpi/windows/real_window.h"

#include <unistd.h>

#include "libclient/mpi/core/job.h"
#include "libclient/mpi/windows/direct.h"
#include "libclient/mpi/windows/locks.h"
#include "libclient/mpi/windows/memory.h"

int real_window_agree(MPI_Comm comm, int result)
{
    int class = result;
    if (result != MPI_SUCCESS) {
        REAL(Error_class, result, &class);
    }
    uint64_t worst = (uint64_t) class;
    int agreement = job_maximum(comm, &worst, 1);
    return agreement == MPI_SUCCESS ? (int)worst : agreement;
}

int real_window_share_places(struct window *window, MPI_Comm comm)
{
    return REAL(Allgather, MPI_IN_PLACE, 0, PREDEFINED(MPI_BYTE), window->places,
                sizeof *window->places, PREDEFINED(MPI_BYTE), comm);
}

/* Without the promises that the layer does not keep. */
static int make_hints(const struct window *window, const struct hints *given, MPI_Info *real)
{
    int result = hints_make_info(given, real);
    if (result == MPI_SUCCESS) {
        REAL(Info_set, *real, "no_locks", "false");
    }
    if (result == MPI_SUCCESS && window->attributes.flavor == MPI_WIN_FLAVOR_SHARED) {
        REAL(Info_set, *real, "same_size", "false");
    }
    return result;
}

int real_window_apply_hints(const struct window *window)
{
    MPI_Info hints;
    int result = make_hints(window, &window->later_hints, &hints);
    if (result == MPI_SUCCESS) {
        result = REAL(Win_set_info, window->object.real.win, hints);
        REAL(Info_free, &hints);
    }
    return result;
}

static struct place *own_place(const struct window *window)
{
    return &window->places[window->comm->rank];
}

/*
 * Asks for a page more than is needed, and gives the first whole one behind the header. Rank 0
 * allocates all of a shared window, so that the layer alone decides on its layout.
 */
static int allocate(struct window *window, MPI_Comm comm, MPI_Info hints, char **pages)
{
    size_t header_bytes = direct_header_bytes(window);
    size_t size = header_bytes + window->memory.pages.size;
    MPI_Aint padded = size > 0 ? (MPI_Aint)size + getpagesize() : 0;
    MPI_Win *real = &window->object.real.win;
    char *base = NULL;
    int result;
    if (window->attributes.flavor == MPI_WIN_FLAVOR_SHARED) {
        int unit = 1;
        padded = window->comm->rank == 0 ? padded : 0;
        result = REAL(Win_allocate_shared, padded, unit, hints, comm, &base, real);
        if (result == MPI_SUCCESS) {
            result = REAL(Win_shared_query, *real, 0, &padded, &unit, &base);
        }
    } else {
        result = REAL(Win_allocate, padded, 1, hints, comm, &base, real);
    }
    *pages = (char *)memory_round_to_pages((uintptr_t)base + header_bytes);
    own_place(window)->real_offset = size > 0 ? *pages - base : 0;
    return result;
}

/* Once each member knows where its own pages begin in the real window. */
static int find_places(struct window *window, MPI_Comm comm)
{
    if (window->attributes.flavor != MPI_WIN_FLAVOR_SHARED) {
        own_place(window)->real_rank = window->comm->rank;
        return real_window_share_places(window, comm);
    }
    MPI_Aint first_page = own_place(window)->real_offset;
    for (int rank = 0; rank < window->size; rank++) {
        window->places[rank].real_rank = 0;
        window->places[rank].real_offset = first_page + window->places[rank].start;
    }
    return MPI_SUCCESS;
}

static int move_into(struct window *window, char *view, bool is_shared)
{
    bool is_moved = window->memory.pages.size == 0 ||
                    (view && memory_move_into(&window->memory, view, is_shared));
    return is_moved ? MPI_SUCCESS : MPI_ERR_NO_MEM;
}

/* Where the MPI has given private memory, it loses nothing by using the layer's. */
static int create_over_own_pages(struct window *window, MPI_Comm comm, MPI_Info hints)
{
    struct window_memory *memory = &window->memory;
    bool is_ready = memory->pages.size == 0 || (memory->has_contents && !memory->is_shared);
    int result = is_ready ? MPI_SUCCESS : move_into(window, memory_new_private(memory), false);
    result = real_window_agree(comm, result);
    own_place(window)->real_offset = 0;
    return result != MPI_SUCCESS
               ? result
               : REAL(Win_create, memory->pages.start, (MPI_Aint)memory->pages.size, 1, hints, comm,
                      &window->object.real.win);
}

/* For an MPI that cannot reach the program's own memory, as Open MPI 4 with a single rank. */
static int allocate_with_overlay(struct window *window, MPI_Comm comm, MPI_Info hints)
{
    char *pages = NULL;
    int result = allocate(window, comm, hints, &pages);
    if (result != MPI_SUCCESS || window->memory.pages.size == 0) {
        return result;
    }
    char *view = memory_view_of(&window->memory, pages);
    return move_into(window, view ? view : memory_overlay(&window->memory, pages), true);
}

/* Sets `kept_pages` if the window stays in those that the MPI has allocated. */
static int open_allocated(struct window *window, MPI_Comm comm, MPI_Info hints, char **kept_pages)
{
    char *pages = NULL;
    int result = allocate(window, comm, hints, &pages);
    if (result != MPI_SUCCESS) {
        return result;
    }
    bool is_empty = window->memory.pages.size == 0;
    char *view = is_empty ? NULL : memory_view_of(&window->memory, pages);
    if (real_window_agree(comm, view || is_empty ? MPI_SUCCESS : MPI_ERR_OTHER) == MPI_SUCCESS) {
        *kept_pages = pages;
        return move_into(window, view, true);
    }
    memory_discard_view(&window->memory, view);
    if (window->attributes.flavor == MPI_WIN_FLAVOR_SHARED && window->size > 1) {
        return REAL_WINDOW_IMMOVABLE;
    }
    REAL(Win_free, &window->object.real.win);
    result = create_over_own_pages(window, comm, hints);
    return result == MPI_SUCCESS ? result : allocate_with_overlay(window, comm, hints);
}

static int open_by_flavor(struct window *window, MPI_Comm comm, MPI_Info hints)
{
    const struct window_attributes *given = &window->attributes;
    MPI_Win *real = &window->object.real.win;
    if (given->flavor == MPI_WIN_FLAVOR_CREATE) {
        return REAL(Win_create, given->base, given->size, given->unit, hints, comm, real);
    }
    if (given->flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        return REAL(Win_create_dynamic, hints, comm, real);
    }
    char *pages = NULL;
    int result = open_allocated(window, comm, hints, &pages);
    if (result != REAL_WINDOW_IMMOVABLE) {
        result = real_window_agree(comm, result);
    }
    if (result == MPI_SUCCESS) {
        result = find_places(window, comm);
    }
    return result == MPI_SUCCESS && pages ? direct_open(window, comm, pages) : result;
}

static int furnish(const struct window *window)
{
    MPI_Win real = window->object.real.win;
    int result = REAL(Win_set_errhandler, real, PREDEFINED(MPI_ERRORS_RETURN));
    if (window->name) {
        REAL(Win_set_name, real, window->name);
    }
    LIST_FOR_EACH (link, &window->attachments) {
        const struct attachment *attachment = CONTAINER_OF(link, struct attachment, link);
        if (result == MPI_SUCCESS) {
            result = REAL(Win_attach, real, attachment->base, attachment->size);
        }
    }
    if (result == MPI_SUCCESS) {
        result = REAL(Win_lock_all, MPI_MODE_NOCHECK, real);
    }
    return result == MPI_SUCCESS ? REAL(Win_sync, real) : result;
}

int real_window_open(struct window *window, MPI_Comm comm)
{
    window->object.real.win = PREDEFINED(MPI_WIN_NULL);
    window->memory.overlaid = NULL;
    window->is_direct = false;
    MPI_Info hints = PREDEFINED(MPI_INFO_NULL);
    int result = make_hints(window, &window->hints, &hints);
    if (result == MPI_SUCCESS) {
        result = open_by_flavor(window, comm, hints);
        REAL(Info_free, &hints);
    }
    if (result == REAL_WINDOW_IMMOVABLE) {
        REAL(Win_free, &window->object.real.win);
    }
    if (result != MPI_SUCCESS) {
        return result;
    }
    result = locks_open(window, comm);
    return real_window_agree(comm, result == MPI_SUCCESS ? furnish(window) : result);
}

int real_window_close(struct window *window)
{
    /* Freeing that window is a barrier, so no operation is under way afterwards. */
    int result = REAL(Win_unlock_all, window->object.real.win);
    int freeing = locks_close(window);
    result = result == MPI_SUCCESS ? freeing : result;
    if (result == MPI_SUCCESS) {
        memory_end_overlay(&window->memory);
        result = REAL(Win_free, &window->object.real.win);
    }
    return result;
}
