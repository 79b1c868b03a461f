/* Keeps a rank's transcript in memory until the program ends. */
#include "tests/programs/support/transcript.h"

#include "tests/programs/support/check.h"
#include "tests/programs/support/features.h"
#include "tests/programs/support/pause.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static FILE *stream;
static char *text;
static size_t length;

void record(const char *format, ...)
{
    if (stream == NULL) {
        stream = open_memstream(&text, &length);
        CHECK(stream != NULL);
    }
    fprintf(stream, "%s: ", test_subject());
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stream, format, arguments);
    va_end(arguments);
    fputc('\n', stream);
}

void record_status(const char *what, const MPI_Status *status, MPI_Datatype type)
{
    int count = 0;
    int elements = 0;
    int cancelled = 0;
    MPI_Get_count(status, type, &count);
    MPI_Get_elements(status, type, &elements);
    MPI_Test_cancelled(status, &cancelled);
    record("%s: source %d, tag %d, count %d, elements %d, cancelled %d", what, status->MPI_SOURCE,
           status->MPI_TAG, count, elements, cancelled);
}

int record_error(const char *what, int code)
{
    int error_class = MPI_SUCCESS;
    MPI_Error_class(code, &error_class);
    record("%s: error class %d", what, error_class);
    return error_class;
}

void transcript_write(void)
{
    record("end");
    CHECK(fclose(stream) == 0);
    stream = NULL;
    if (getenv("TEST_DIRECTORY") == NULL) {
        fputs(text, stdout);
    } else {
        char name[64];
        char path[PATH_MAX];
        snprintf(name, sizeof(name), "transcript.%d", world_rank);
        test_path(path, sizeof(path), name);
        FILE *file = fopen(path, "w");
        CHECK(file != NULL);
        fputs(text, file);
        CHECK(fclose(file) == 0);
    }
    free(text);
}

int unforgotten(int returned, int handled)
{
    return returned == MPI_SUCCESS && HAVE_MPI_4_1 && !ON_OPEN_MPI ? handled : returned;
}
