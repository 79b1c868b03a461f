/* Connections to the Unix socket: asks the kernel who each one is, and joins it to the core. */
#pragma once

#include "daemon/io/host.h"

/* An accept_handler. */
void clients_accept(struct host *host, int fd, const char *refusal);
/* Closes them all, and tells the core of no death. */
void clients_shut_down(struct host *host);

/* The core's actions. */
void clients_send(void *handle, const Wire__Message *message);
size_t clients_backlog(void *handle);
void clients_close(void *handle);
