/*
 * One flat JSON object, written so that it is also a sound row of CSV. LDMS's stream_csv_store puts
 * a string between quotes as it came, escapes and all, and a row over 8,192 bytes crashes it. No
 * JSON library lets its caller choose the escapes, or cut a string by its escaped length.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    ROW_LIMIT = 8000
};

/* Set `length` to zero to begin. The caller's limits on its texts must keep it within ROW_LIMIT. */
struct row {
    size_t length;
    char text[ROW_LIMIT];
};

/* Saturates at what a signed 64-bit reader takes. */
void row_add_count(struct row *row, const char *key, uint64_t count);
void row_add_integer(struct row *row, const char *key, int64_t value);

/*
 * Takes any bytes. A text that needs more than `limit` bytes once it is escaped is cut between two
 * characters, and ends in "...".
 */
void row_add_text(struct row *row, const char *key, const char *text, size_t limit);

/* Closes the object, and ends the text with a NUL that `length` does not count. */
void row_finish(struct row *row);
