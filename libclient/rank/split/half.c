/* Crossing between the program and its MPI, and lending lower-half TLS to the program's threads. */
#include "libclient/rank/split/half.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/settings/settings.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/machine.h"

#define MAX_OWN_FDS 64
#define MAX_IDLE_POINTERS 1024

/* A thread's place in the lower half. */
struct tls_slot {
    uintptr_t pointer;
    unsigned generation; /* a pointer from an earlier one died with its lower half */
    bool is_main;
};

THREAD_LOCAL struct half_thread half_thread;
bool half_restarted;

static THREAD_LOCAL struct tls_slot tls_slot;
static struct lower_half *lower;
static unsigned generation;
static atomic_int own_fds[MAX_OWN_FDS]; /* each plus one, so that zero is a free slot */

/* Thread pointers that ended threads have given back. */
static struct {
    atomic_flag busy;
    uintptr_t pointers[MAX_IDLE_POINTERS];
    size_t count;
    pthread_key_t thread_end;
    bool has_key;
} pool;

static void lock_pool(void)
{
    while (atomic_flag_test_and_set(&pool.busy)) {
        sched_yield();
    }
}

static uintptr_t *upper_slot(uintptr_t lower_pointer)
{
    return (uintptr_t *)(lower_pointer + (uintptr_t)lower->upper_slot_offset);
}

/* Counts as being inside the MPI, so that no image is taken while the pool is locked. */
static void give_back(void *unused)
{
    (void)unused;
    half_thread.inside_mpi = true;
    lock_pool();
    if (tls_slot.pointer && tls_slot.generation == generation && pool.count < MAX_IDLE_POINTERS) {
        pool.pointers[pool.count++] = tls_slot.pointer;
    }
    tls_slot.pointer = 0;
    atomic_flag_clear(&pool.busy);
    half_thread.inside_mpi = false;
}

static SWITCHES_TLS uintptr_t ask_for_pointer(void)
{
    uintptr_t upper = machine_thread_pointer();
    *upper_slot(lower->spare_thread_pointer) = upper;
    machine_set_thread_pointer(lower->spare_thread_pointer, lower->switches_directly);
    uintptr_t pointer = lower->new_thread_pointer();
    machine_set_thread_pointer(upper, lower->switches_directly);
    return pointer;
}

static __attribute__((noinline)) void borrow(void)
{
    lock_pool();
    uintptr_t pointer = pool.count > 0 ? pool.pointers[--pool.count] : ask_for_pointer();
    if (!pool.has_key) {
        pool.has_key = pthread_key_create(&pool.thread_end, give_back) == 0;
    }
    atomic_flag_clear(&pool.busy);
    if (!pointer) {
        fputs("ckptd: this thread cannot call MPI: the process may start no more threads\n",
              stderr);
        abort();
    }
    tls_slot.pointer = pointer;
    tls_slot.generation = generation;
    if (pool.has_key) {
        pthread_setspecific(pool.thread_end, &tls_slot);
    }
}

SWITCHES_TLS uintptr_t half_switch_down(void)
{
    uintptr_t pointer = lower->main_thread_pointer;
    if (!tls_slot.is_main) {
        if (!tls_slot.pointer || tls_slot.generation != generation) {
            borrow();
        }
        pointer = tls_slot.pointer;
    }
    uintptr_t upper = machine_thread_pointer();
    *upper_slot(pointer) = upper;
    machine_set_thread_pointer(pointer, lower->switches_directly);
    return upper;
}

SWITCHES_TLS void half_switch_up(uintptr_t upper)
{
    machine_set_thread_pointer(upper, lower->switches_directly);
}

static bool is_in_lower_half(void)
{
    uintptr_t mark = machine_thread_pointer() + (uintptr_t)lower->tls_mark_offset;
    return *(const volatile uint64_t *)mark == LOWER_HALF_TLS_MARK;
}

uintptr_t half_upper_thread_pointer(void)
{
    uintptr_t current = machine_thread_pointer();
    bool is_upper = !half_restarted || !is_in_lower_half();
    return is_upper ? current : *upper_slot(current);
}

/* Not inlined, or the compiler might find the thread's variables before the switch. */
static __attribute__((noinline)) void call_as_program(void (*function)(void *), void *argument)
{
    bool was_inside = half_thread.inside_mpi;
    half_thread.inside_mpi = false;
    function(argument);
    half_thread.inside_mpi = was_inside;
}

SWITCHES_TLS void half_call_up(void (*function)(void *), void *argument)
{
    if (!half_restarted || !is_in_lower_half()) {
        call_as_program(function, argument);
        return;
    }
    /* A thread of the MPI's own has no upper TLS. The best that it can do is to stay as it is. */
    uintptr_t below = machine_thread_pointer();
    uintptr_t upper = *upper_slot(below);
    if (!upper) {
        function(argument);
        return;
    }
    machine_set_thread_pointer(upper, lower->switches_directly);
    call_as_program(function, argument);
    machine_set_thread_pointer(below, lower->switches_directly);
}

/* A program such as Python loads its MPI late, and maybe out of sight of RTLD_NEXT. */
static void *privately_loaded_mpi_symbol(const char *name)
{
    static const char *const sonames[] = {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12",
                                          "libmpi.so.0", "libmpi_abi.so.1"};
    void *symbol = NULL;
    for (size_t i = 0; i < COUNT_OF(sonames) && !symbol; i++) {
        symbol = half_library_symbol(sonames[i], name);
    }
    return symbol;
}

void *half_loaded_symbol(const char *soname, const char *name)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) {
        return NULL;
    }
    void *symbol = dlsym(library, name);
    dlclose(library);
    return symbol;
}

/* A PMPI tool may stand between the layer and the MPI, but has no reason to define the landmark. */
void *half_first_mpi_symbol(const char *name)
{
    static void *_Atomic library;
    Dl_info landmark;
    if (!library && dladdr(dlsym(RTLD_NEXT, "PMPI_Get_library_version"), &landmark)) {
        library = dlopen(landmark.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
    void *symbol = library ? dlsym(library, name) : NULL;
    return symbol ? symbol : dlsym(RTLD_NEXT, name);
}

void *half_mpi_symbol(const char *name)
{
    if (half_restarted) {
        return HALF_CALL(lower->mpi_symbol(name));
    }
    /* The layer hides the MPI's functions, and the executable may hold the live copy of its data.
     */
    bool is_wrapped = strncasecmp(name, "MPI", 3) == 0 || strncasecmp(name, "PMPI", 4) == 0;
    void *symbol = is_wrapped ? half_first_mpi_symbol(name) : dlsym(RTLD_DEFAULT, name);
    return symbol ? symbol : privately_loaded_mpi_symbol(name);
}

void *half_library_symbol(const char *soname, const char *name)
{
    return half_restarted ? HALF_CALL(lower->library_symbol(soname, name))
                          : half_loaded_symbol(soname, name);
}

void half_act_as_main(bool acting)
{
    tls_slot.is_main = acting;
}

void half_note_main_thread(void)
{
    tls_slot.is_main = true;
}

/* Returns whether a slot held `from`. */
static bool replace_own_fd(int from, int to)
{
    for (size_t i = 0; i < MAX_OWN_FDS; i++) {
        int expected = from + 1;
        if (atomic_compare_exchange_strong(&own_fds[i], &expected, to + 1)) {
            return true;
        }
    }
    return false;
}

void half_own_fd(int fd)
{
    if (fd >= 0 && !half_owns_fd(fd)) {
        replace_own_fd(-1, fd);
    }
}

void half_disown_fd(int fd)
{
    replace_own_fd(fd, -1);
}

bool half_owns_fd(int fd)
{
    return fd >= 0 && replace_own_fd(fd, fd);
}

struct lower_half *half_lower(void)
{
    return lower;
}

void half_attach(struct lower_half *new_lower)
{
    lower = new_lower;
    launcher_environment_replace(lower->environment);
    generation++;
    pool.count = 0;
    atomic_flag_clear(&pool.busy); /* a thread in an abandoned collective may have had it */
    for (size_t i = 0; i < MAX_OWN_FDS; i++) {
        own_fds[i] = 0;
    }
    half_restarted = true;
}
