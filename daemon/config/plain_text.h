/* Undoes what editors, other systems and pasting from a web page do to a text file. */
#pragma once

#include <stddef.h>

#include "common/error.h"

/*
 * Takes UTF-8 or UTF-16 with any line ending. Gives UTF-8 with newlines, no byte-order mark, and
 * ASCII's spaces, dashes and quotes. The caller frees it.
 */
int plain_text_from(const char *bytes, size_t size, char **text, struct error *error);
