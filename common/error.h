/*
 * The one error convention. A function that can fail returns 0, or a negative errno value after
 * describing the failure in the caller's `struct error`. The text is for the user: it names the
 * thing, the cause and, where there is one, the remedy. Nothing here allocates.
 */
#pragma once

#include <errno.h>

struct error {
    char text[1024];
};

void error_format(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Like error_format(), followed by ": " and the description of errno. Returns errno negated. */
int error_from_errno(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Puts "CONTEXT: " in front of the text that is there. */
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For `return FAIL(error, EINVAL, "...")`. A macro, so that static analysis sees the result. */
#define FAIL(error, code, ...) (error_format((error), __VA_ARGS__), -(code))
