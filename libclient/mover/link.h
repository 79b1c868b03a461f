/*
 * A connection between two movers. Whatever crosses it is sealed with keys that come from the
 * job's, from the snapshot and the node that was dialled, and from both sides' random numbers.
 */
#pragma once

#include <sodium.h>
#include <stdbool.h>

#include "common/error.h"
#include "proto/mover.pb-c.h"

/* How long a peer may take to answer at all. */
#define LINK_HANDSHAKE_S 10

struct link {
    int fd; /* -1 when closed */
    struct link_direction {
        unsigned char key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
        uint64_t count;
    } out, in;
};

/* Returns a listening socket, and fills in where it is. The post's strings are never freed. */
int link_listen(Mover__Post *post, struct error *error);

/* Both prove that the other side has the key. Close the link whatever the result. */
int link_dial(struct link *link, const Mover__Task *task, uint32_t node, const Mover__Post *post,
              struct error *error);
bool link_accept(struct link *link, const Mover__Task *task, int fd);

/* Both sides know each message's size. Sending leaves garbage in its place. */
bool link_send(struct link *link, void *bytes, size_t size);
bool link_receive(struct link *link, void *bytes, size_t size);

void link_close(struct link *link);
