/*
 * Checks for the MPI test programs. A failed one prints the rank, the place and the subject, and
 * ends the process without calling MPI, which may be the very thing that is broken.
 */
#pragma once

#include <stddef.h>

/* Set by test_init(). */
extern int world_rank;
extern int world_size;

/* MPI_Init(), or MPI_Init_thread() for any level above MPI_THREAD_SINGLE, which it must get. */
void test_init(int *argc, char ***argv, int thread_level);

/* What the program is doing, such as the name of a case. The string must outlive its use. */
void test_set_subject(const char *subject);
const char *test_subject(void);

/* Zeroed memory, for free(). Never NULL. */
void *test_allocate(size_t count, size_t size) __attribute__((returns_nonnull));

/* A whole decimal number from the command line. */
long test_number(const char *text);

_Noreturn void check_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void check_equal(const char *file, int line, const char *expression, long long actual,
                 long long expected);

#define CHECK_FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : CHECK_FAIL("%s is false", #condition))
#define CHECK_EQUAL(actual, expected) \
    check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
