/* The coordinator's side of making a link. Until the peer proves the job's key, it is a stranger.
 */
#pragma once

#include "daemon/io/host.h"

/* An accept_handler. */
void arrivals_accept(struct host *host, int fd, const char *refusal);
void arrivals_shut_down(struct host *host);
