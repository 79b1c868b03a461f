#include "libclient/restorer/lower_half.h"

#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libclient/include/lower_half.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/processor.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/register_state.h"
#include "libclient/platform/watch/descriptor_watch.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/platform/watch/releases.h"
#include "libclient/restorer/registration_cache.h"
#include "libclient/restorer/world.h"

/* Holds the thread-local storage. Little of it is ever touched. */
#define DONOR_STACK_BYTES ((size_t)1 << 20)
/* Above every id that the kernel gives. */
#define FIRST_INVENTED_TID (1 << 22)

static struct lower_half lower;
static __thread uintptr_t upper_slot;
static __thread volatile uint64_t tls_mark = LOWER_HALF_TLS_MARK;
static void *vdso;
static bool can_redirect;

bool caller_is_mpi(void)
{
    return true;
}

/* Signals are the program's, and these threads could not run its handlers. */
INTERPOSE(int, pthread_create,
          (pthread_t * thread, const pthread_attr_t *attributes, void *(*function)(void *),
           void *argument))
{
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int failure = NEXT(pthread_create)(thread, attributes, function, argument);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return failure;
}

/* A thread of the program's has a descriptor here whose id the kernel does not know. */
static bool is_borrowed(pthread_t thread)
{
    return thread == pthread_self() && lower.version && *glibc_tid(thread) >= FIRST_INVENTED_TID;
}

INTERPOSE(int, pthread_getaffinity_np, (pthread_t thread, size_t size, cpu_set_t *set))
{
    if (is_borrowed(thread)) {
        return sched_getaffinity(0, size, set) == 0 ? 0 : errno;
    }
    return NEXT_OF_VERSION(pthread_getaffinity_np, "GLIBC_2.3.4")(thread, size, set);
}

INTERPOSE(int, pthread_setaffinity_np, (pthread_t thread, size_t size, const cpu_set_t *set))
{
    if (is_borrowed(thread)) {
        return sched_setaffinity(0, size, set) == 0 ? 0 : errno;
    }
    return NEXT_OF_VERSION(pthread_setaffinity_np, "GLIBC_2.3.4")(thread, size, set);
}

static void block_all_signals(void)
{
    uint64_t all = UINT64_MAX;
    machine_syscall(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, 0, sizeof all);
}

/* Ends behind libc's back, which therefore keeps the thread's storage, and keeps it up to date. */
static void *donate_storage(void *unused)
{
    (void)unused;
    block_all_signals();
    glibc_unregister_rseq();
    machine_syscall(SYS_exit, 0, 0, 0, 0);
    return NULL;
}

static uintptr_t new_thread_pointer(void)
{
    static int invented_count;
    void *stack = mmap(NULL, DONOR_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) {
        return 0;
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, DONOR_STACK_BYTES);
    pthread_t donor;
    int failure = pthread_create(&donor, &attributes, donate_storage, NULL);
    pthread_attr_destroy(&attributes);
    if (failure) {
        munmap(stack, DONOR_STACK_BYTES);
        return 0;
    }
    while (__atomic_load_n(glibc_exit_word(donor), __ATOMIC_ACQUIRE) != 0) {
        sched_yield();
    }
    /* Locks need an id to name their owner by. */
    *glibc_tid(donor) = FIRST_INVENTED_TID + invented_count++;
    return donor - (uintptr_t)glibc.descriptor_offset;
}

static void *library_symbol(const char *soname, const char *name)
{
    void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);
    if (!library) {
        return NULL;
    }
    void *symbol = dlsym(library, name);
    dlclose(library);
    return symbol;
}

static void *vdso_symbol(const char *name)
{
    return vdso ? dlsym(vdso, name) : NULL;
}

static int mark_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        uintptr_t page = start & ~(machine_page_bytes() - 1);
        if (segment->p_type == PT_LOAD && object->dlpi_addr != getauxval(AT_SYSINFO_EHDR)) {
            mapping_mark(page, start + segment->p_memsz - page);
        }
    }
    return 0;
}

/* The dynamic loader has an mmap() of its own. This takes time, so only when it has been at work.
 */
static int count_loads(struct dl_phdr_info *object, size_t size, void *loads)
{
    (void)size;
    *(unsigned long long *)loads = object->dlpi_adds;
    return 1;
}

static void mark_new_libraries(void)
{
    static unsigned long long marked_loads;
    unsigned long long loads = 0;
    dl_iterate_phdr(count_loads, &loads);
    if (loads != marked_loads) {
        marked_loads = loads;
        dl_iterate_phdr(mark_library, NULL);
    }
}

static void *map_and_mark(void *address, size_t size, int protection, int flags, int fd,
                          off_t offset)
{
    void *start = mapping_make(address, size, protection, flags, fd, offset);
    if (start != MAP_FAILED) {
        mapping_mark((uintptr_t)start, size);
    }
    return start;
}

/* Takes the place of libc's mmap(), also for malloc() and for threads' stacks. */
static void *announce_and_map(void *address, size_t size, int protection, int flags, int fd,
                              off_t offset)
{
    /* The MPI may have patched mmap() for the same purpose, and this has taken its place. */
    if ((flags & MAP_FIXED) && lower.note_release) {
        releases_announce((uintptr_t)address, size);
    }
    return map_and_mark(address, size, protection, flags, fd, offset);
}

/* Where this is forbidden, some of the MPI's memory ends up in later images, and no worse. */
static bool redirect_mmap(void)
{
    /* UCX goes round libc for some of its own. */
    void *past_libc = library_symbol("libucm.so.0", "ucm_orig_mmap_syscall");
    if (past_libc) {
        machine_redirect(past_libc, map_and_mark);
    }
    return machine_redirect(dlsym(RTLD_NEXT, "mmap"), announce_and_map);
}

static int mark_mapping(const struct mapping *mapping, void *unused)
{
    (void)unused;
    if (!mapping_is_the_kernels(mapping)) {
        mapping_mark(mapping->start, mapping->end - mapping->start);
    }
    return 0;
}

static void *refuse_to_grow(intptr_t increment)
{
    (void)increment;
    errno = ENOMEM;
    return (void *)-1;
}

/* Not sooner, since UCX tries sbrk() as it is loaded, and puts in one that glibc's cannot stop. */
static int give_up_break(struct error *error)
{
    machine_redirect(dlsym(RTLD_NEXT, "sbrk"), refuse_to_grow);
    glibc_give_up_break();
    if (!glibc.grow_heap && (intptr_t)sbrk(1) != -1) {
        return FAIL(error, ENOTSUP, "this glibc cannot be kept from the program's heap");
    }
    return 0;
}

int lower_half_settle(struct error *error)
{
    int result = give_up_break(error);
    redirect_mmap();
    registration_cache_settle();
    struct error ignored;
    procfs_each_mapping(MAPPINGS_BRIEF, mark_mapping, NULL, &ignored);
    mark_new_libraries();
    return result;
}

static void at_exit(void)
{
    if (lower.before_exit) {
        lower.before_exit();
    }
}

int lower_half_prepare(struct error *error)
{
    int result = glibc_probe(error);
    if (result < 0) {
        return result;
    }
    can_redirect = redirect_mmap();
    vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    atexit(at_exit);

    lower = (struct lower_half){
        .version = LOWER_HALF_VERSION,
        .switches_directly = machine_sets_thread_pointer_directly(),
        .main_thread_pointer = machine_thread_pointer(),
        .spare_thread_pointer = new_thread_pointer(),
        .upper_slot_offset = (intptr_t)((uintptr_t)&upper_slot - machine_thread_pointer()),
        .new_thread_pointer = new_thread_pointer,
        .mpi_symbol = world_symbol,
        .library_symbol = library_symbol,
        .vdso_symbol = vdso_symbol,
        .mark_memory = mark_new_libraries,
        .owns_descriptor = descriptor_is_claimed,
        .tls_mark_offset = (intptr_t)((uintptr_t)&tls_mark - machine_thread_pointer()),
    };
    return lower.spare_thread_pointer ? 0 : FAIL(error, EAGAIN, "cannot start a thread");
}

void lower_half_expect_releases(bool are_reported)
{
    if (!are_reported || !can_redirect || !registration_cache_allow(&lower)) {
        registration_cache_forbid();
    }
}

void lower_half_hand_over(uintptr_t entry, uint64_t snapshot, int lock_fd)
{
    lower.snapshot = snapshot;
    lower.lock_fd = lock_fd;
    lower.environment = environ;
    malloc_trim(0);
    block_all_signals();
    glibc_unregister_rseq();
    register_state_stop_signing();
    ((lower_half_entry *)entry)(&lower);
    abort();
}
