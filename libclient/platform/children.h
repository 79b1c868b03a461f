/*
 * The process's children. Not counted are a snapshot's writer, and ckptd's own programs, which come
 * back to a rank that is process 1 of a container or a subreaper. Nothing here allocates.
 */
#pragma once

#include <stdbool.h>

#include "common/clock.h"
#include "common/error.h"

/* Up to this age a child may be a passing one, as of system(), and a round waits for it. */
#define CHILD_YOUTH_NS (5 * NS_PER_S)

/* Calls `visit` with each, until it returns non-zero. Where the kernel cannot name them, with 0. */
int children_each(int (*visit)(int pid, void *context), void *context, struct error *error);

/* Also true of one whose age cannot be told. */
bool child_is_young(int pid);

/* Whether a process of this name is one that ckptd starts beside a job. */
bool child_is_helper(const char *name);
