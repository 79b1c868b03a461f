/* Info objects, which are recreated from a copy of their keys and values. */
#pragma once

#include "libclient/mpi/core/object.h"

/* A zeroed one is empty. */
struct hints {
    int count;
    char **keys;
    char **values;
};

/* Adds the contents of a real info object, which may be null. Its values win. */
void hints_merge(struct hints *hints, MPI_Info real);
int hints_make_info(const struct hints *hints, MPI_Info *real);
void hints_clear(struct hints *hints);

MPI_Info info_adopt(MPI_Info real);
/* After a call that has changed it. */
void info_note_change(MPI_Info handle);
int info_free(MPI_Info *handle);
