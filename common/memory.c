#include "common/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *block)
{
    if (!block) {
        fputs("ckptd: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *must_alloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *must_resize(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, count ? count : 1, size));
}

void *must_copy(const void *source, size_t count, size_t size)
{
    void *copy = must_alloc(count, size);
    if (count > 0) {
        memcpy(copy, source, count * size);
    }
    return copy;
}

char *must_copy_text(const char *text)
{
    return checked(strdup(text));
}

char *must_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return checked(length < 0 ? NULL : text);
}

void free_indirect(void *pointer_to_pointer)
{
    free(*(void **)pointer_to_pointer);
}
