/* Takes the connections that come to a listening socket, and survives running out of descriptors.
 */
#pragma once

#include "daemon/io/host.h"

struct acceptor;

/*
 * Takes over the descriptor. If `refusal` is not NULL, it must tell the peer that if it can, and
 * close the descriptor before it returns.
 */
typedef void accept_handler(struct host *host, int fd, const char *refusal);

/* Takes over the descriptor. */
struct acceptor *acceptor_open(struct host *host, int fd, accept_handler *handler);
void acceptor_close(struct acceptor *acceptor);
