/* What the symbols and strings of a program or a library give away. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A file's dynamic symbols, in order. None if it cannot be read. */
struct symbols {
    char **names;
    size_t count;
};

enum symbol_kind {
    SYMBOLS_DEFINED,
    SYMBOLS_UNDEFINED,
};

#define AUTO_SYMBOLS __attribute__((cleanup(symbols_clear)))
struct symbols linkage_list_symbols(const char *path, enum symbol_kind kind);
bool symbols_have(const struct symbols *symbols, const char *name);
void symbols_clear(struct symbols *symbols);

/* Whether it calls anything that starts a program or loads a library. True if that is unknown. */
bool linkage_may_run_others(const char *path);

/* Whether an MPI is linked into the file itself. */
bool linkage_contains_mpi(const char *path);
