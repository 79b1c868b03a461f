#include "tools/ckptctl/system/linkage.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/memory.h"
#include "common/must.h"
#include "common/text.h"
#include "libclient/platform/io.h"

struct elf_file {
    char *bytes; /* NULL if it is no such file */
    size_t size;
    const ElfW(Shdr) * sections;
    size_t section_count;
};

static void elf_close(struct elf_file *file)
{
    if (file->bytes) {
        munmap(file->bytes, file->size);
    }
}

static bool has_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return offset <= file->size && size <= file->size - offset;
}

static struct elf_file elf_open(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(ElfW(Ehdr))) {
        return (struct elf_file){0};
    }
    struct elf_file file = {.size = (size_t)status.st_size};
    file.bytes = mmap(NULL, file.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (file.bytes == MAP_FAILED) {
        return (struct elf_file){0};
    }
    const ElfW(Ehdr) *header = (const void *)file.bytes;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 &&
        header->e_shentsize == sizeof(ElfW(Shdr)) &&
        has_range(&file, header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)))) {
        file.sections = (const void *)(file.bytes + header->e_shoff);
        file.section_count = header->e_shnum;
    }
    return file;
}

/* "" if there is none. */
static const char *string_at(const struct elf_file *file, size_t table, size_t index)
{
    const ElfW(Shdr) *section = table < file->section_count ? &file->sections[table] : NULL;
    if (!section || !has_range(file, section->sh_offset, section->sh_size) ||
        index >= section->sh_size) {
        return "";
    }
    const char *text = file->bytes + section->sh_offset + index;
    return memchr(text, '\0', section->sh_size - index) ? text : "";
}

static bool runs_others(const char *function)
{
    static const char *const names[] = {"dlopen", "dlmopen",     "execl",       "execle",
                                        "execlp", "execv",       "execve",      "execveat",
                                        "execvp", "execvpe",     "fexecve",     "popen",
                                        "system", "posix_spawn", "posix_spawnp"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(function, names[i]) == 0) {
            return true;
        }
    }
    return text_starts_with(function, "_gfortran_execute_command_line") ||
           text_starts_with(function, "_gfortran_system_sub");
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

struct symbols linkage_list_symbols(const char *path, enum symbol_kind kind)
{
    struct elf_file file __attribute__((cleanup(elf_close))) = elf_open(path);
    for (size_t i = 0; i < file.section_count; i++) {
        const ElfW(Shdr) *section = &file.sections[i];
        if (section->sh_type != SHT_DYNSYM ||
            !has_range(&file, section->sh_offset, section->sh_size)) {
            continue;
        }
        const ElfW(Sym) *entries = (const void *)(file.bytes + section->sh_offset);
        size_t count = section->sh_size / sizeof *entries;
        struct symbols symbols = {.names = must_alloc(count, sizeof *symbols.names)};
        for (size_t j = 0; j < count; j++) {
            if ((entries[j].st_shndx == SHN_UNDEF) == (kind == SYMBOLS_UNDEFINED)) {
                const char *name = string_at(&file, section->sh_link, entries[j].st_name);
                symbols.names[symbols.count++] = must_copy_text(name);
            }
        }
        qsort(symbols.names, symbols.count, sizeof *symbols.names, compare_names);
        return symbols;
    }
    return (struct symbols){0};
}

bool symbols_have(const struct symbols *symbols, const char *name)
{
    return symbols->count > 0 &&
           bsearch(&name, symbols->names, symbols->count, sizeof *symbols->names, compare_names);
}

void symbols_clear(struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->count; i++) {
        free(symbols->names[i]);
    }
    free(symbols->names);
    *symbols = (struct symbols){0};
}

bool linkage_may_run_others(const char *path)
{
    AUTO_SYMBOLS struct symbols imports = linkage_list_symbols(path, SYMBOLS_UNDEFINED);
    for (size_t i = 0; i < imports.count; i++) {
        if (runs_others(imports.names[i])) {
            return true;
        }
    }
    return imports.count == 0;
}

/* By strings of each MPI's own, which outlast strip. */
bool linkage_contains_mpi(const char *path)
{
    static const char *const marks[] = {"MPIR_Init_thread", "MPIR_CVAR_ERROR_CHECKING",
                                        "ompi_mpi_init: "};
    struct elf_file file __attribute__((cleanup(elf_close))) = elf_open(path);
    const ElfW(Ehdr) *header = (const void *)file.bytes;
    for (size_t i = 0; i < file.section_count; i++) {
        const ElfW(Shdr) *section = &file.sections[i];
        if (strcmp(string_at(&file, header->e_shstrndx, section->sh_name), ".rodata") != 0 ||
            !has_range(&file, section->sh_offset, section->sh_size)) {
            continue;
        }
        size_t found = 0;
        for (size_t j = 0; j < COUNT_OF(marks); j++) {
            found += memmem(file.bytes + section->sh_offset, section->sh_size, marks[j],
                            strlen(marks[j])) != NULL;
        }
        /* This very file has all of them. */
        return found > 0 && found < COUNT_OF(marks);
    }
    return false;
}
