/* Starts a program that neither the rank's own program nor its launcher can notice. */
#pragma once

#include "common/error.h"

/*
 * The program gets a session of its own, /dev/null for its streams, `passed_fd` as descriptor 3 and
 * no other; a negative one passes none. It is not the caller's child, so it shows in neither wait()
 * nor SIGCHLD.
 */
int spawn_detached(const char *const arguments[], int passed_fd, struct error *error);
