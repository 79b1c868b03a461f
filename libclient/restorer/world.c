/*
 * This uses no MPI's header. The few handles that it needs are addresses of named objects in Open
 * MPI, and integers that MPICH's ABI or the standard's fixes; either kind is passed in a register.
 */
#include "libclient/restorer/world.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libclient/platform/interpose.h"
#include "libclient/platform/library_path.h"

#define MPICH_COMM_WORLD 0x44000000
#define MPICH_INT64_T 0x4c00083a
#define MPICH_MAX 0x58000001
#define STANDARD_COMM_WORLD 0x101
#define STANDARD_INT64_T 0x258
#define STANDARD_MAX 0x23

typedef uintptr_t handle;

void __cxa_finalize(void *object); /* NOLINT(bugprone-reserved-identifier): libc's */

static struct {
    int (*init_thread)(int *, char ***, int, int *);
    int (*comm_rank)(handle, int *);
    int (*comm_size)(handle, int *);
    int (*allreduce)(const void *, void *, int, handle, handle, handle);
    int (*allgather)(const void *, int, handle, void *, int, handle, handle);
    int (*finalize)(void);
    void *library;     /* NULL for a program without MPI, which is a world of one */
    void *exit_object; /* by which libc knows the library's exit handlers */
    handle world;
    handle int64;
    handle maximum;
} mpi;

static void *find_symbol(const char *name)
{
    void *symbol = dlsym(mpi.library, name);
    return symbol ? symbol : dlsym(RTLD_DEFAULT, name);
}

/* atexit() comes through here. */
INTERPOSE(int, __cxa_atexit, (void (*function)(void *), void *argument, void *object))
{
    Dl_info handler;
    Dl_info library;
    if (mpi.finalize && dladdr(function, &handler) && dladdr(mpi.finalize, &library) &&
        handler.dli_fbase == library.dli_fbase) {
        mpi.exit_object = object;
    }
    return NEXT(__cxa_atexit)(function, argument, object);
}

/*
 * Later MPICHs take leave of their launcher only as the process exits, and it ends the job if they
 * do not. But the process will exit through the program's libc.
 */
static int finalize_for_good(void)
{
    int result = mpi.finalize();
    if (mpi.exit_object) {
        __cxa_finalize(mpi.exit_object);
    }
    return result;
}

void *world_symbol(const char *name)
{
    bool is_finalize = strcmp(name, "PMPI_Finalize") == 0 || strcmp(name, "MPI_Finalize") == 0;
    return is_finalize && mpi.finalize ? (void *)finalize_for_good : find_symbol(name);
}

/* A library of MPICH's own interface may have that function too. */
static bool has_standard_abi(void)
{
    int (*get_version)(int *, int *) = world_symbol("PMPI_Abi_get_version");
    int major = -1;
    int minor = -1;
    return get_version && get_version(&major, &minor) == 0 && major > 0;
}

static handle find_handle(const char *open_mpi_name, handle mpich_value, handle standard_value)
{
    void *object = dlsym(RTLD_DEFAULT, open_mpi_name);
    if (object) {
        return (handle)object;
    }
    return world_symbol("MPIR_Dup_fn") || !has_standard_abi() ? mpich_value : standard_value;
}

/* The first MPI is dead code, so any release with its binary interface will do. */
static void *open_library(const Store__Manifest *manifest, const struct moves *moves)
{
    struct path path = moves_follow(moves, manifest->mpi_library);
    const char *name = basename(path.text);
    bool has_other_module = manifest->mpi_is_on_library_path && !library_path_has(path.text) &&
                            library_path_finds(name);
    bool goes_by_name = has_other_module || access(path.text, F_OK) < 0;
    return dlopen(goes_by_name ? name : path.text, RTLD_NOW | RTLD_GLOBAL);
}

int world_load(const Store__Manifest *manifest, const struct moves *moves, struct error *error)
{
    if (!*manifest->mpi_library) {
        return 0;
    }
    mpi.library = open_library(manifest, moves);
    if (!mpi.library) {
        return FAIL(error, ENOENT,
                    "cannot load the program's MPI, which was %s: %s; put it, or a later release, "
                    "on LD_LIBRARY_PATH",
                    manifest->mpi_library, dlerror());
    }
    mpi.init_thread = world_symbol("PMPI_Init_thread");
    mpi.comm_rank = world_symbol("PMPI_Comm_rank");
    mpi.comm_size = world_symbol("PMPI_Comm_size");
    mpi.allreduce = world_symbol("PMPI_Allreduce");
    mpi.allgather = world_symbol("PMPI_Allgather");
    mpi.finalize = find_symbol("PMPI_Finalize");
    mpi.world = find_handle("ompi_mpi_comm_world", MPICH_COMM_WORLD, STANDARD_COMM_WORLD);
    mpi.int64 = find_handle("ompi_mpi_int64_t", MPICH_INT64_T, STANDARD_INT64_T);
    mpi.maximum = find_handle("ompi_mpi_op_max", MPICH_MAX, STANDARD_MAX);
    if (!mpi.init_thread || !mpi.comm_rank || !mpi.comm_size || !mpi.allreduce || !mpi.finalize) {
        return FAIL(error, ENOEXEC, "%s is not an MPI library", manifest->mpi_library);
    }
    return 0;
}

int world_start(int thread_level, struct world *world, struct error *error)
{
    *world = (struct world){.ranks = 1};
    if (!mpi.library) {
        return 0;
    }
    int provided = 0;
    int rank = 0;
    int ranks = 0;
    if (mpi.init_thread(NULL, NULL, thread_level, &provided) != 0) {
        return FAIL(error, EIO, "MPI_Init_thread failed");
    }
    if (provided < thread_level) {
        return FAIL(error, ENOTSUP, "the MPI no longer provides thread level %d", thread_level);
    }
    mpi.comm_rank(mpi.world, &rank);
    mpi.comm_size(mpi.world, &ranks);
    *world = (struct world){(uint32_t)rank, (uint32_t)ranks};
    return 0;
}

/* An error in the MPI ends the job by itself. */
uint64_t world_maximum(uint64_t value)
{
    uint64_t maximum = value;
    if (mpi.library) {
        mpi.allreduce(&value, &maximum, 1, mpi.int64, mpi.maximum, mpi.world);
    }
    return maximum;
}

void world_gather(uint64_t value, uint64_t *by_rank)
{
    by_rank[0] = value;
    if (mpi.library) {
        mpi.allgather(&value, 1, mpi.int64, by_rank, 1, mpi.int64, mpi.world);
    }
}

void world_end(void)
{
    if (mpi.library) {
        mpi.finalize();
    }
}
