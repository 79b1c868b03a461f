/*
 * Before Linux 5.12, a page that a network card has pinned is shared by a fork like any other. The
 * program's next write then moves it to a copy that the card knows nothing of.
 */
#pragma once

#include <stdbool.h>

/* Whether the kernel is a later one. */
bool pinned_pages_are_copied(void);

/* While the threads still run, since it may ask the loader. */
void pinned_prepare(void);

bool pinned_pages_forbid_fork(void);
