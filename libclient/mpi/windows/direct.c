#include "libclient/mpi/windows/direct.h"

#include <string.h>
#include <sys/mman.h>

#include "common/memory.h"
#include "libclient/mpi/core/job.h"
#include "libclient/platform/procfs.h"

enum {
    /* More than any node has. A larger window is spared the look, and the memory. */
    MOST_MEMBERS = 1024,
    LINE_BYTES = 64,
};

enum atomics {
    ATOMICS_FREE,
    ATOMICS_BUSY,
    ATOMICS_CEDED,
};

/* One for each member, in the MPI's segment. No image holds it, so a restart begins anew. */
struct header {
    _Alignas(LINE_BYTES) _Atomic(enum atomics) atomics;
    uint64_t token; /* shows another member that it sees this one's memory */
};

struct direct_member {
    char *bytes;
    struct header *header;
    uint64_t file_offset; /* of `bytes`, in the file behind the member's segment */
};

struct segment {
    uintptr_t start;
    uintptr_t end;
    uint64_t file_offset;
};

static const struct element {
    MPI_Datatype datatype;
    unsigned size;
    bool is_word; /* an integer of 4 or 8 bytes */
} elements[] = {
    {MPI_BYTE, 1, false},
    {MPI_DOUBLE, sizeof(double), false},
    {MPI_INT, sizeof(int), true},
    {MPI_LONG, sizeof(long), true},
    {MPI_INT64_T, sizeof(int64_t), true},
    {MPI_UINT64_T, sizeof(uint64_t), true},
    {MPI_LONG_LONG, sizeof(long long), true},
    {MPI_UNSIGNED_LONG, sizeof(long), true},
    {MPI_UNSIGNED, sizeof(int), true},
    {MPI_INT32_T, sizeof(int32_t), true},
    {MPI_UINT32_T, sizeof(uint32_t), true},
    {MPI_FLOAT, sizeof(float), false},
    {MPI_CHAR, 1, false},
};

bool direct_reserve(struct window *window)
{
    if (window->size > MOST_MEMBERS) {
        return true;
    }
    window->direct_members = try_alloc((size_t)window->size, sizeof *window->direct_members);
    return window->direct_members != NULL;
}

static bool is_shared(const struct window *window)
{
    return window->attributes.flavor == MPI_WIN_FLAVOR_SHARED;
}

size_t direct_header_bytes(const struct window *window)
{
    size_t count = is_shared(window) ? (size_t)window->size : 1;
    return window->direct_members ? count * sizeof(struct header) : 0;
}

static uint64_t token_of(const struct window *window, int rank)
{
    return hash_u64(window->counter.context + (uint64_t)rank);
}

/* In a shared window, all members' parts lie in the same pages. */
static void locate(struct window *window, int rank, char *pages)
{
    struct direct_member *member = &window->direct_members[rank];
    member->bytes = pages + window->places[rank].start;
    member->header = (struct header *)pages - (is_shared(window) ? rank + 1 : 1);
}

/* `start` is the address to look for. A segment that will not do is left empty. */
static int find_segment(const struct mapping *mapping, void *pointer)
{
    struct segment *segment = pointer;
    if (mapping->end <= segment->start) {
        return 0;
    }
    if (mapping->start <= segment->start && mapping->shared && (mapping->protection & PROT_WRITE)) {
        *segment = (struct segment){mapping->start, mapping->end, mapping->offset};
    }
    return 1;
}

/* A member on another node may give an offset that fits. Its token is not there, though. */
static bool reach(struct window *window, int rank, const struct segment *segment)
{
    const struct direct_member *member = &window->direct_members[rank];
    const struct place *place = &window->places[rank];
    uintptr_t bytes = segment->start + (member->file_offset - segment->file_offset);
    uintptr_t pages = bytes - (uintptr_t)place->start;
    if (pages < segment->start + direct_header_bytes(window) || bytes > segment->end ||
        (uintptr_t)place->size > segment->end - bytes || pages % LINE_BYTES != 0) {
        return false;
    }
    locate(window, rank, (char *)pages);
    return member->header->token == token_of(window, rank);
}

int direct_open(struct window *window, MPI_Comm comm, char *pages)
{
    if (!window->direct_members) {
        return MPI_SUCCESS;
    }
    int own_rank = window->comm->rank;
    struct direct_member *own = &window->direct_members[own_rank];
    locate(window, own_rank, pages);
    *own->header = (struct header){ATOMICS_FREE, token_of(window, own_rank)};
    struct segment segment = {.start = (uintptr_t)own->header};
    struct error ignored;
    procfs_each_mapping(MAPPINGS_BRIEF, find_segment, &segment, &ignored);
    own->file_offset = segment.file_offset + ((uintptr_t)own->bytes - segment.start);

    atomic_thread_fence(memory_order_seq_cst);
    int result = REAL(Allgather, MPI_IN_PLACE, 0, PREDEFINED(MPI_BYTE), window->direct_members,
                      sizeof *own, PREDEFINED(MPI_BYTE), comm);
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t needs_mpi = result != MPI_SUCCESS || job.may_have_gpu_buffers;
    for (int rank = 0; rank < window->size && !needs_mpi; rank++) {
        needs_mpi = !reach(window, rank, &segment);
    }
    int agreement = job_maximum(comm, &needs_mpi, 1);
    window->is_direct = agreement == MPI_SUCCESS && !needs_mpi;
    return result == MPI_SUCCESS ? agreement : result;
}

ALWAYS_INLINE const struct element *element_of(MPI_Datatype datatype)
{
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (elements[i].datatype == datatype) {
            return &elements[i];
        }
    }
    return NULL;
}

/* NULL unless all of the elements lie in the member's part. */
ALWAYS_INLINE char *find_range(const struct window *window, int rank, MPI_Aint displacement,
                               MPI_Count count, const struct element *element)
{
    const struct place *place = &window->places[rank];
    size_t offset = 0;
    size_t size = 0;
    if (UNLIKELY(!element || __builtin_mul_overflow(displacement, place->unit, &offset) ||
                 __builtin_mul_overflow(count, element->size, &size) ||
                 offset > (size_t)place->size || size > (size_t)place->size - offset)) {
        return NULL;
    }
    return window->direct_members[rank].bytes + offset;
}

bool direct_put(const struct window *window, int rank, MPI_Aint displacement, const void *origin,
                MPI_Count count, MPI_Datatype datatype)
{
    const struct element *element = element_of(datatype);
    char *target = find_range(window, rank, displacement, count, element);
    if (UNLIKELY(!target || !origin)) {
        return false;
    }
    memmove(target, origin, (size_t)count * element->size);
    return true;
}

bool direct_get(const struct window *window, int rank, MPI_Aint displacement, void *origin,
                MPI_Count count, MPI_Datatype datatype)
{
    const struct element *element = element_of(datatype);
    const char *target = find_range(window, rank, displacement, count, element);
    if (UNLIKELY(!target || !origin)) {
        return false;
    }
    memmove(origin, target, (size_t)count * element->size);
    return true;
}

/* False if they are ceded. The holder is inside the gate, so no round stops it meanwhile. */
ALWAYS_INLINE bool take_atomics(struct header *header, enum atomics wanted)
{
    enum atomics found = atomic_load_explicit(&header->atomics, memory_order_acquire);
    for (unsigned polls = 1; found != ATOMICS_CEDED; polls++) {
        if (found == ATOMICS_FREE &&
            atomic_compare_exchange_weak(&header->atomics, &found, wanted)) {
            return true;
        }
        if (polls % GATE_POLLS_BEFORE_YIELD == 0) {
            sched_yield();
        }
        found = atomic_load_explicit(&header->atomics, memory_order_acquire);
    }
    return false;
}

ALWAYS_INLINE void release_atomics(struct header *header)
{
    atomic_store_explicit(&header->atomics, ATOMICS_FREE, memory_order_release);
}

bool direct_cede_atomics(const struct window *window, int rank)
{
    take_atomics(window->direct_members[rank].header, ATOMICS_CEDED);
    return false;
}

ALWAYS_INLINE uint64_t load_word(const void *word, const struct element *element)
{
    uint32_t narrow = 0;
    uint64_t wide = 0;
    if (element->size == sizeof narrow) {
        memcpy(&narrow, word, sizeof narrow);
        return narrow;
    }
    memcpy(&wide, word, sizeof wide);
    return wide;
}

ALWAYS_INLINE void store_word(void *word, const struct element *element, uint64_t wide)
{
    uint32_t narrow = (uint32_t)wide;
    if (element->size == sizeof narrow) {
        memcpy(word, &narrow, sizeof narrow);
    } else {
        memcpy(word, &wide, sizeof wide);
    }
}

bool direct_fetch_and_op(const struct window *window, int rank, MPI_Aint displacement,
                         const void *operand, void *result, MPI_Datatype datatype, MPI_Op op)
{
    struct header *header = window->direct_members[rank].header;
    const struct element *element = element_of(datatype);
    char *target = find_range(window, rank, displacement, 1, element);
    bool changes = operand && (op == MPI_SUM || op == MPI_REPLACE);
    if (UNLIKELY(!target || !element->is_word || !result || !(changes || op == MPI_NO_OP))) {
        return direct_cede_atomics(window, rank);
    }
    uint64_t value = changes ? load_word(operand, element) : 0;
    if (!take_atomics(header, ATOMICS_BUSY)) {
        return false;
    }
    uint64_t before = load_word(target, element);
    if (changes) {
        store_word(target, element, op == MPI_SUM ? before + value : value);
    }
    release_atomics(header);
    store_word(result, element, before);
    return true;
}

bool direct_compare_and_swap(const struct window *window, int rank, MPI_Aint displacement,
                             const void *desired, const void *expected, void *result,
                             MPI_Datatype datatype)
{
    struct header *header = window->direct_members[rank].header;
    const struct element *element = element_of(datatype);
    char *target = find_range(window, rank, displacement, 1, element);
    if (UNLIKELY(!target || !element->is_word || !desired || !expected || !result)) {
        return direct_cede_atomics(window, rank);
    }
    if (!take_atomics(header, ATOMICS_BUSY)) {
        return false;
    }
    uint64_t before = load_word(target, element);
    if (before == load_word(expected, element)) {
        store_word(target, element, load_word(desired, element));
    }
    release_atomics(header);
    store_word(result, element, before);
    return true;
}
