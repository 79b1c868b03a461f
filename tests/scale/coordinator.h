/*
 * The daemon that is measured. All that it is given is written to a tape. The core is
 * deterministic, so a process that plays the tape does the coordinator's work, and nothing else.
 */
#pragma once

#include <stdio.h>

#include "daemon/core/core.h"

enum input_kind {
    INPUT_CLIENT_OPENS,
    INPUT_CLIENT_FRAME,
    INPUT_LINK_OPENS,
    INPUT_LINK_FRAME,
    INPUT_TICK,
    INPUT_MARK, /* the job has joined, and its round comes next */
};

struct input {
    enum input_kind kind;
    uint32_t peer; /* the number of a client or of a node */
    uint64_t now_ns;
    size_t size; /* of the frame that follows on the tape */
};

struct coordinator_sink {
    void (*to_client)(uint32_t client, const Wire__Message *message);
    void (*to_node)(uint32_t node, const Wire__LinkMessage *message);
};

struct cost {
    double join_seconds;
    double round_seconds;
    uint64_t peak_bytes;
    uint64_t link_messages; /* of the round, in both directions */
    uint64_t link_bytes;
    uint64_t largest_frame;
};

extern const struct core_settings scale_settings;
extern uint8_t scale_key[JOB_KEY_SIZE];

/* Actions that every daemon of the benchmark has in common. */
struct core_actions scale_actions(void);

void coordinator_start(FILE *tape, const struct coordinator_sink *sink, size_t peers);
/* `message` is NULL for an input that is no frame. */
void coordinator_give(struct input input, const void *message);
uint64_t coordinator_deadline_ns(void);

struct cost coordinator_replay(FILE *tape, size_t peers);
