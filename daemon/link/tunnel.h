/*
 * A TCP connection between two daemons. arrival.c and dial.c each take one through their side of
 * the handshake, and from then on it carries one of the core's links.
 */
#pragma once

#include "daemon/io/stream.h"
#include "daemon/link/seal.h"

struct tunnel;

/* For the time before the peer has proved itself. */
struct handshake_events {
    /* The first frame. On success the seal has been initialised. */
    int (*greeted)(struct tunnel *tunnel, struct frame greeting, struct error *error);
    /* The second frame has opened. On success the tunnel has been established. */
    int (*proven)(struct tunnel *tunnel, struct error *error);
    /* It must close the tunnel. */
    void (*failed)(struct tunnel *tunnel, const char *reason);
};

/* The core's handle for a link. It is in the host's list of links until it is closed. */
struct link_end {
    struct list entry;
    struct link *link;
    struct tunnel *tunnel; /* NULL while it is being dialled */
    void (*cancel_dial)(void *dial);
    void *dial;
};

struct tunnel {
    uv_timer_t timer;
    struct host *host;
    struct stream *stream;
    struct seal seal;
    bool is_greeted;
    unsigned silent_beats;

    const struct handshake_events *handshake;
    void *shaker;
    struct link_end *end; /* NULL until it is established */
};

/* Takes over the descriptor. A handshake that takes too long fails. */
struct tunnel *tunnel_open(struct host *host, int fd, const struct handshake_events *events,
                           void *shaker);
void tunnel_establish(struct tunnel *tunnel, struct link_end *end);
/* For one that is not established. */
void tunnel_discard(struct tunnel *tunnel);

void tunnel_send_greeting(struct tunnel *tunnel, const struct greeting *greeting);
/* A `message` of NULL is a heartbeat, which also serves as each side's proof. */
void tunnel_send(struct tunnel *tunnel, const Wire__LinkMessage *message);

struct link_end *link_end_create(struct host *host);
/* Closes it, and tells the core. */
void link_end_fail(struct link_end *end, const char *reason);
/* The core's actions. */
void link_end_send(void *handle, const Wire__LinkMessage *message);
void link_end_close(void *handle);
