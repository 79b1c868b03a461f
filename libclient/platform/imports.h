/* Which functions a loaded library calls, by its global offset table, and changes to that. */
#pragma once

#include <stdbool.h>

struct link_map;

/* `pattern` is one of the shell's. */
bool imports_have(const struct link_map *library, const char *pattern);

/* The function that a name is to stand for, or NULL to leave it as it is. */
typedef void *import_resolver(const char *name);

/* Of the library that holds `address`. Returns false if any import could not be changed. */
bool imports_rebind(const void *address, import_resolver *resolve);
