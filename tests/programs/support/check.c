/* Start-up and checks for the MPI test programs. */
#include "tests/programs/support/check.h"

#include <errno.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int world_rank = -1;
int world_size;

static const char *current_subject = "main";

void test_init(int *argc, char ***argv, int thread_level)
{
    if (thread_level == MPI_THREAD_SINGLE) {
        MPI_Init(argc, argv);
    } else {
        int provided = MPI_THREAD_SINGLE;
        MPI_Init_thread(argc, argv, thread_level, &provided);
        CHECK(provided >= thread_level);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
}

void test_set_subject(const char *subject)
{
    current_subject = subject;
}

const char *test_subject(void)
{
    return current_subject;
}

void *test_allocate(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    CHECK(memory != NULL);
    return memory;
}

long test_number(const char *text)
{
    char *end = NULL;
    errno = 0;
    long number = strtol(text, &end, 10);
    if (errno != 0 || end == text || *end != '\0') {
        CHECK_FAIL("\"%s\" is not a number", text);
    }
    return number;
}

void check_fail(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    fprintf(stderr, "CHECK FAILED on rank %d in %s, %s:%d: %s\n", world_rank, current_subject, file,
            line, text);
    _exit(1);
}

void check_equal(const char *file, int line, const char *expression, long long actual,
                 long long expected)
{
    if (actual != expected) {
        check_fail(file, line, "%s is %lld, not %lld", expression, actual, expected);
    }
}
