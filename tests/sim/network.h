/*
 * The real daemon cores, and the sockets and links between them and their clients. Every message is
 * encoded, delayed and decoded. A connection keeps its order, and nothing else does.
 */
#pragma once

#include "daemon/core/core.h"
#include "tests/sim/world.h"

#define LINK_TIMEOUT_NS NS_PER_S

enum {
    SIMULATED_PORT = 27400
};

struct socket;

struct socket_events {
    void (*message)(void *owner, const Wire__Message *message);
    void (*closed)(void *owner);
};

void network_start(void);
/* Checks that the daemons have let go of everything. */
void network_end(void);

/* Connects and sends a Hello. Returns NULL if the node's daemon is down. */
struct socket *socket_open(unsigned node, pid_t pid, const struct socket_events *events,
                           void *owner, const uint64_t *frozen_until_ns);
void socket_send(struct socket *socket, const Wire__Message *message);
/* No event follows. Accepts NULL. */
void socket_close(struct socket *socket);

void daemon_crash(unsigned node, uint64_t for_ns);
void daemon_freeze(unsigned node, uint64_t for_ns);
/* The node's links fall silent, and no new one can be made. */
void network_partition(unsigned node, uint64_t for_ns);
