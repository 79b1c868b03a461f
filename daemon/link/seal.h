/*
 * A link's handshake and the sealing of its frames, with no I/O. Each direction has a key of its
 * own, derived from the job's key and both greetings, and counts its frames. So a frame opens only
 * on the link, in the direction and at the place for which it was made.
 */
#pragma once

#include <sodium.h>
#include <stdbool.h>

#include "proto/frame.h"
#include "proto/link.pb-c.h"

enum {
    SEAL_OVERHEAD = crypto_aead_chacha20poly1305_ietf_ABYTES,
    GREETING_NONCE_SIZE = 32,
};

/* A whole frame that holds a LinkHello. */
struct greeting {
    uint8_t bytes[FRAME_HEADER_SIZE + FRAME_HELLO_LIMIT];
    size_t size;
};

struct greeting greeting_of_node(uid_t uid, const char *job_id);
/* `refusal` is NULL if the link is welcome. */
struct greeting greeting_of_coordinator(const char *refusal);
struct frame greeting_payload(const struct greeting *greeting);

/* Fails for a refusal or a version that does not fit too. Free it with message_discard(). */
int greeting_read(struct frame frame, Wire__LinkHello **hello, struct error *error);

struct seal_direction {
    uint8_t key[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
    uint64_t frames;
};

struct seal {
    struct seal_direction out;
    struct seal_direction in;
};

void seal_init(struct seal *seal, const uint8_t job_key[JOB_KEY_SIZE], struct frame from_node,
               struct frame from_coordinator, bool is_coordinator);

/* Makes a whole frame, which the caller frees. A `message` of NULL makes a heartbeat. */
int seal_wrap(struct seal *seal, const Wire__LinkMessage *message, uint8_t **bytes, size_t *size,
              struct error *error);
/* Opens the frame in place. After a failure the link is good only for closing. */
int seal_open(struct seal *seal, struct frame *frame, struct error *error);
