/*
 * A socket that carries frames and never blocks. Its descriptor and its buffers are charged to a
 * user, so that nobody can take the daemon's memory or descriptors from the others.
 */
#pragma once

#include "daemon/io/host.h"

struct stream;

/* These come from the loop, never from within a call to the stream. */
struct stream_events {
    size_t (*frame_limit)(void *owner);
    /* The owner may change the frame's bytes. */
    void (*frame)(void *owner, struct frame frame);
    /* The owner must close the stream. `result` is -EMSGSIZE for a frame past the limit. */
    void (*broken)(void *owner, int result, const char *reason);
};

/* Takes over the descriptor, which may still be connecting. */
struct stream *stream_open(struct host *host, int fd, const struct stream_events *events,
                           void *owner);

/* Fails with -EDQUOT if the user has too many connections. */
int stream_check_room(const struct host *host, uid_t uid, struct error *error);
void stream_charge_to(struct stream *stream, uid_t uid);

void stream_send(struct stream *stream, const uint8_t *bytes, size_t size);
/* The bytes that the peer has yet to make room for. */
size_t stream_backlog(const struct stream *stream);
/* Whether any byte has come since the last call. */
bool stream_take_sign_of_life(struct stream *stream);

/* Drops the buffers. The `broken` event follows. */
void stream_break(struct stream *stream, const char *reason);

/* No event follows either of these. The first goes on sending its backlog for a short while. */
void stream_close(struct stream *stream);
void stream_discard(struct stream *stream);
