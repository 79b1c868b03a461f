#include "libclient/platform/imports.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Zero if there is none. The loader has relocated those that are addresses. */
static uintptr_t dynamic_value(const struct link_map *library, ElfW(Sxword) tag)
{
    const ElfW(Dyn) *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) {
        entry++;
    }
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

struct table {
    const ElfW(Rela) * relocations;
    size_t count;
    const ElfW(Sym) * symbols;
    const char *strings;
};

static struct table find_table(const struct link_map *library, ElfW(Sxword) table_tag,
                               ElfW(Sxword) size_tag)
{
    struct table table = {
        .relocations = (const ElfW(Rela) *)dynamic_value(library, table_tag),
        .count = dynamic_value(library, size_tag) / sizeof *table.relocations,
        .symbols = (const ElfW(Sym) *)dynamic_value(library, DT_SYMTAB),
        .strings = (const char *)dynamic_value(library, DT_STRTAB),
    };
    return table.relocations && table.symbols && table.strings ? table : (struct table){0};
}

/* NULL if that relocation is no import. */
static const char *imported_name(const struct table *table, size_t index)
{
    const ElfW(Rela) *relocation = &table->relocations[index];
    const ElfW(Sym) *symbol = &table->symbols[ELF64_R_SYM(relocation->r_info)];
    bool is_import = symbol->st_shndx == SHN_UNDEF && relocation->r_addend == 0;
    return is_import ? table->strings + symbol->st_name : NULL;
}

static bool table_has(struct table table, const char *pattern)
{
    for (size_t i = 0; i < table.count; i++) {
        const char *name = imported_name(&table, i);
        if (name && fnmatch(pattern, name, 0) == 0) {
            return true;
        }
    }
    return false;
}

bool imports_have(const struct link_map *library, const char *pattern)
{
    return table_has(find_table(library, DT_JMPREL, DT_PLTRELSZ), pattern) ||
           table_has(find_table(library, DT_RELA, DT_RELASZ), pattern);
}

/* The page stays writable, since it may hold other data that is. */
static bool store(void **slot, void *function)
{
    size_t page_bytes = (size_t)getpagesize();
    char *page = (char *)slot - (uintptr_t)slot % page_bytes;
    if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) < 0) {
        return false;
    }
    *slot = function;
    return true;
}

static bool rebind_table(const struct link_map *library, struct table table,
                         import_resolver *resolve)
{
    bool is_whole = true;
    for (size_t i = 0; i < table.count; i++) {
        const char *name = imported_name(&table, i);
        void *function = name ? resolve(name) : NULL;
        void **slot = (void **)(library->l_addr + table.relocations[i].r_offset);
        if (function && *slot != function && !store(slot, function)) {
            is_whole = false;
        }
    }
    return is_whole;
}

bool imports_rebind(const void *address, import_resolver *resolve)
{
    Dl_info place;
    struct link_map *library = NULL;
    if (!dladdr1(address, &place, (void **)&library, RTLD_DL_LINKMAP) || !library) {
        return false;
    }
    bool has_calls = rebind_table(library, find_table(library, DT_JMPREL, DT_PLTRELSZ), resolve);
    return rebind_table(library, find_table(library, DT_RELA, DT_RELASZ), resolve) && has_calls;
}
