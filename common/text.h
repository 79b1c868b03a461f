/* Text from users and peers, which may hold any bytes, made safe to show. */
#pragma once

#include <stddef.h>

/*
 * Keeps printable UTF-8 of any script. Writes control characters, invalid bytes and the characters
 * that reorder or break a line as \n, \x1b or \u202e. The caller frees the result.
 */
char *text_escape(const char *text);

/* Only makes it valid UTF-8, with each invalid byte as \xff. The caller frees the result. */
char *text_make_valid(const char *text);

/* The columns that escaped text takes on a terminal, whatever the locale. */
size_t text_width(const char *text);

/* The name that `word` is most likely a misspelling of, or NULL if none is close. */
const char *text_nearest(const char *word, const char *const *names, size_t count);
