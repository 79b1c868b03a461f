/* Stands in for Caliper, which no distribution has. It checks the nesting, and counts regions. */
#include "tests/telemetry/programs/caliper_double.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEEPEST = 16
};

static _Thread_local const char *stack[DEEPEST];
static _Thread_local int depth;
static _Atomic long pauses;
static _Atomic long regions;

void cali_begin_region(const char *name)
{
    if (depth == DEEPEST) {
        abort();
    }
    stack[depth++] = name;
}

void cali_end_region(const char *name)
{
    if (depth == 0 || strcmp(stack[--depth], name) != 0) {
        fprintf(stderr, "the region %s does not nest\n", name);
        abort();
    }
    (*(strcmp(name, "ckptd.pause") == 0 ? &pauses : &regions))++;
}

__attribute__((destructor)) static void report(void)
{
    printf("Caliper saw %ld regions and %ld pauses\n", regions, pauses);
}
