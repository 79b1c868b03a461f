/*
 * Finds glibc's internals by watching what it does, on two threads, and takes only what both show.
 * So it needs no table of releases, and one that it cannot make sense of is refused at launch.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "libclient/platform/glibc.h"
#include "libclient/platform/machine.h"

#define SMALLEST_RSEQ_BYTES 32U
/* No glibc has had a smaller descriptor, nor the words that are looked for beyond this. */
#define SEARCHED_BYTES 1024

/* The range starts as one address, and becomes the segment that holds it. */
static int widen_to_segment(struct dl_phdr_info *object, size_t size, void *pointer)
{
    (void)size;
    struct code_range *range = pointer;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && range->start - start < segment->p_memsz) {
            *range = (struct code_range){start, start + segment->p_memsz};
            return 1;
        }
    }
    return 0;
}

static struct code_range find_code_of(const void *function)
{
    struct code_range range = {(uintptr_t)function, 0};
    dl_iterate_phdr(widen_to_segment, &range);
    return range;
}

/* Before 2.34 it is a library of its own. */
static struct code_range find_thread_code(void)
{
    void *library = dlmopen(LM_ID_BASE, LIBPTHREAD_SO, RTLD_LAZY | RTLD_NOLOAD);
    return find_code_of(library ? dlsym(library, "pthread_barrier_wait") : NULL);
}

/* Of the calling thread's descriptor. Each offset is zero if it was not found. */
struct findings {
    intptr_t descriptor_offset;
    size_t descriptor_bytes;
    size_t tid_offset;
    size_t exit_word_offset;
    size_t cancel_state_offset;
};

static size_t find_tid(const volatile int *words)
{
    pid_t tid = gettid();
    for (size_t i = 0; i < SEARCHED_BYTES / sizeof *words; i++) {
        if (words[i] == tid) {
            return i * sizeof *words;
        }
    }
    return 0;
}

static size_t find_cancel_state(const volatile int *words)
{
    int enabled[SEARCHED_BYTES / sizeof *words];
    int before = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &before);
    for (size_t i = 0; i < SEARCHED_BYTES / sizeof *words; i++) {
        enabled[i] = words[i];
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    size_t offset = 0;
    for (size_t i = 0; i < SEARCHED_BYTES / sizeof *words && offset == 0; i++) {
        offset = words[i] != enabled[i] ? i * sizeof *words : 0;
    }
    pthread_setcancelstate(before, NULL);
    return offset;
}

/* See can_tell_exit_word() for a kernel that will not say. */
static size_t find_exit_word(uintptr_t self, size_t tid_offset)
{
    uintptr_t address = 0;
    if (prctl(PR_GET_TID_ADDRESS, &address) < 0) {
        return tid_offset;
    }
    return address - self < MAX_THREAD_DESCRIPTOR_BYTES ? address - self : 0;
}

static struct findings examine_thread(void)
{
    uintptr_t self = (uintptr_t)pthread_self();
    struct findings findings = {
        .descriptor_offset = (intptr_t)(self - machine_thread_pointer()),
        .tid_offset = find_tid((const int *)self),
        .cancel_state_offset = find_cancel_state((const int *)self),
    };
    findings.exit_word_offset = find_exit_word(self, findings.tid_offset);
    return findings;
}

/* The descriptor ends at the thread pointer, or else where the thread's stack block does. */
static size_t measure_descriptor(intptr_t descriptor_offset)
{
    pthread_attr_t attributes;
    if (descriptor_offset < 0 || pthread_getattr_np(pthread_self(), &attributes) != 0) {
        return (size_t)-descriptor_offset;
    }
    void *stack = NULL;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes);
    size_t bytes = (uintptr_t)stack + size - (uintptr_t)pthread_self();
    return bytes < MAX_THREAD_DESCRIPTOR_BYTES ? bytes : MAX_THREAD_DESCRIPTOR_BYTES;
}

static void *examine_new_thread(void *pointer)
{
    struct findings *findings = pointer;
    *findings = examine_thread();
    findings->descriptor_bytes = measure_descriptor(findings->descriptor_offset);
    return NULL;
}

static const char *probe_threads(void)
{
    struct findings own = examine_thread();
    struct findings other = {0};
    pthread_t thread;
    if (pthread_create(&thread, NULL, examine_new_thread, &other) != 0) {
        return "threads, since none can be started";
    }
    pthread_join(thread, NULL);
    if (own.descriptor_offset != other.descriptor_offset ||
        other.descriptor_bytes < SEARCHED_BYTES ||
        other.descriptor_bytes > MAX_THREAD_DESCRIPTOR_BYTES) {
        return "thread descriptors";
    }
    if (own.tid_offset == 0 || own.tid_offset != other.tid_offset) {
        return "thread ids";
    }
    if (own.exit_word_offset == 0 || own.exit_word_offset != other.exit_word_offset) {
        return "mark of a thread's end";
    }
    if (own.cancel_state_offset == 0 || own.cancel_state_offset != other.cancel_state_offset) {
        return "cancellation state";
    }
    glibc.descriptor_offset = own.descriptor_offset;
    glibc.descriptor_bytes = other.descriptor_bytes;
    glibc.tid_offset = own.tid_offset;
    glibc.exit_word_offset = own.exit_word_offset;
    glibc.cancel_state_offset = own.cancel_state_offset;
    return NULL;
}

/* Only before 2.43 is the id known to be the word that the kernel clears. */
static bool can_tell_exit_word(void)
{
    uintptr_t address = 0;
    return prctl(PR_GET_TID_ADDRESS, &address) == 0 ||
           strverscmp(gnu_get_libc_version(), "2.43") < 0;
}

static const char *find_missing(void)
{
    if (!glibc.cached_break) {
        return "program break";
    }
    if (glibc.code.end == 0) {
        return "code";
    }
    return can_tell_exit_word() ? probe_threads() : "mark of a thread's end on this kernel";
}

int glibc_probe(struct error *error)
{
    const ptrdiff_t *rseq_offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
    const unsigned *rseq_bytes = dlsym(RTLD_DEFAULT, "__rseq_size");
    glibc = (struct glibc){
        .cached_break = dlsym(RTLD_DEFAULT, "__curbrk"),
        .grow_heap = dlsym(RTLD_DEFAULT, "__morecore"),
        .code = find_code_of(gnu_get_libc_version),
        .thread_code = find_thread_code(),
        .locking_code = {find_code_of((void *)_r_debug.r_brk),
                         find_code_of(dlsym(RTLD_DEFAULT, "malloc")), find_code_of(glibc_probe)},
    };
    if (rseq_offset && rseq_bytes && *rseq_bytes > 0) {
        glibc.rseq_offset = *rseq_offset;
        glibc.rseq_bytes = *rseq_bytes > SMALLEST_RSEQ_BYTES ? *rseq_bytes : SMALLEST_RSEQ_BYTES;
    }
    const char *missing = find_missing();
    if (missing) {
        return FAIL(error, ENOTSUP, "glibc %s does not show its %s, which process images need",
                    gnu_get_libc_version(), missing);
    }
    return 0;
}
