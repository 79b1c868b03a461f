/*
 * The libraries beneath an MPI start threads and open sockets as they are loaded, before any call
 * of the MPI's shows whose they are. So until our own library is initialised, which is after them,
 * the caller's place tells. Later it would not, since the program may use those libraries itself.
 */
#pragma once

#include <stdbool.h>

bool load_time_code_is_mpis(const void *address);
