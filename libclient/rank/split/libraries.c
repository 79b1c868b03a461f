#include "libclient/rank/split/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/memory.h"
#include "common/text.h"
#include "libclient/platform/processor.h"

/* What programs link, and Open MPI's plug-ins. Their dependencies are found from these. */
static const char *const mpi_prefixes[] = {
    "libmpi.",     "libmpi_",     "libmpich",    "libmpifort", "libmpicxx",
    "libopen-pal", "libopen-rte", "libopen_mpi", "mca_",
};

struct library {
    const char *name;
    const char *strings;
    ElfW(Dyn) * dynamic;
    bool is_mpi;
    bool serves_mpi;
    bool serves_program;
};

struct libraries {
    struct library *items;
    size_t count;
};

static ElfW(Dyn) * find_entry(ElfW(Dyn) * entry, ElfW(Sxword) tag)
{
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry && entry->d_tag == tag ? entry : NULL;
}

static int add_library(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct library library = {.name = basename(object->dlpi_name)};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC) {
            library.dynamic = (ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        }
    }
    const ElfW(Dyn) *strings = find_entry(library.dynamic, DT_STRTAB);
    const ElfW(Dyn) *soname = find_entry(library.dynamic, DT_SONAME);
    if (strings) {
        /* The loader has relocated it, unless the section is read-only, as the vDSO's is. */
        uintptr_t address = strings->d_un.d_ptr;
        library.strings =
            (const char *)(address < object->dlpi_addr ? address + object->dlpi_addr : address);
        library.name = soname ? library.strings + soname->d_un.d_val : library.name;
    }
    struct libraries *libraries = context;
    if (!TRY_GROW(libraries->items, libraries->count + 1)) {
        return 1;
    }
    libraries->items[libraries->count++] = library;
    return 0;
}

static int count_library(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)object;
    (void)size;
    ++*(size_t *)count;
    return 0;
}

size_t libraries_count(void)
{
    size_t count = 0;
    dl_iterate_phdr(count_library, &count);
    return count;
}

/* The extent starts as one address, and becomes that of the library which holds it. */
static int widen_to_library(struct dl_phdr_info *object, size_t size, void *pointer)
{
    (void)size;
    struct library_extent *sought = pointer;
    struct library_extent extent = {UINTPTR_MAX, 0};
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD) {
            uintptr_t start = object->dlpi_addr + segment->p_vaddr;
            extent.start = MIN(extent.start, start);
            extent.end = MAX(extent.end, start + segment->p_memsz);
        }
    }
    bool holds_it = sought->start >= extent.start && sought->start < extent.end;
    if (holds_it) {
        *sought = extent;
    }
    return holds_it;
}

struct library_extent libraries_extent_of(const void *address)
{
    struct library_extent extent = {(uintptr_t)address, (uintptr_t)address};
    dl_iterate_phdr(widen_to_library, &extent);
    return extent;
}

static bool has_mpi_name(const struct library *library)
{
    for (size_t i = 0; i < COUNT_OF(mpi_prefixes); i++) {
        if (strncmp(library->name, mpi_prefixes[i], strlen(mpi_prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* Marks a library and all that it needs. The program's marks stop at the MPI. */
static void mark(const struct libraries *libraries, struct library *library, bool for_program)
{
    bool *serves = for_program ? &library->serves_program : &library->serves_mpi;
    if (*serves || (for_program && library->is_mpi)) {
        return;
    }
    *serves = true;
    for (ElfW(Dyn) *needed = find_entry(library->dynamic, DT_NEEDED); needed && library->strings;
         needed = find_entry(needed + 1, DT_NEEDED)) {
        const char *name = basename(library->strings + needed->d_un.d_val);
        for (size_t i = 0; i < libraries->count; i++) {
            if (strcmp(libraries->items[i].name, name) == 0) {
                mark(libraries, &libraries->items[i], for_program);
            }
        }
    }
}

/* The loader reads the size of the array of destructors only as the process exits. */
static void silence(const struct library *library)
{
    ElfW(Dyn) *size = find_entry(library->dynamic, DT_FINI_ARRAYSZ);
    if (!size) {
        return;
    }
    uintptr_t page = (uintptr_t)&size->d_un & ~(machine_page_bytes() - 1);
    if (mprotect((void *)page, machine_page_bytes(), PROT_READ | PROT_WRITE) == 0) {
        size->d_un.d_val = 0;
    }
}

void libraries_silence_mpi(size_t first, size_t end)
{
    struct libraries libraries = {0};
    if (dl_iterate_phdr(add_library, &libraries) != 0) {
        tell_user(
            "warning: there is no memory to disable the first MPI, which may fail at the exit");
        libraries.count = 0;
    }
    struct library *items = libraries.items;
    for (size_t i = 0; i < libraries.count; i++) {
        items[i].is_mpi = has_mpi_name(&items[i]);
        if (items[i].is_mpi || (i >= first && i < end)) {
            mark(&libraries, &items[i], false);
        }
    }
    for (size_t i = 0; i < libraries.count; i++) {
        if (!items[i].serves_mpi) {
            mark(&libraries, &items[i], true);
        }
    }
    for (size_t i = 0; i < libraries.count; i++) {
        if (!items[i].serves_program) {
            silence(&items[i]);
        }
    }
    free(items);
}

/* A call from outside any library counts as the program's. */
void libraries_pin_origin(void)
{
    machine_call_from_nowhere(dlopen, "$ORIGIN/ckptd-no-such-library", RTLD_LAZY | RTLD_NOLOAD);
    dlerror();
}
