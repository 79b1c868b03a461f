/* One rank's calls for one point-to-point message. transfers.c decides when they are made. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_MESSAGE_INTS = 40000,
    MESSAGE_SEEDS = 1 << 14,
    MAX_SPARE_INTS = 3
};

enum send_mode {
    MODE_STANDARD,
    MODE_SYNCHRONOUS,
    MODE_BUFFERED,
    MODE_READY,
    MODE_COUNT
};

enum call_style {
    STYLE_NONBLOCKING,
    STYLE_PERSISTENT,
    STYLE_BLOCKING
};

/* What comes before the receive. */
enum lookout {
    LOOK_NOT,
    LOOK_PROBE,
    LOOK_IPROBE,
    LOOK_MPROBE,
    LOOK_IMPROBE,
    LOOKOUT_COUNT
};

enum layout {
    LAYOUT_PLAIN,
    LAYOUT_VECTOR,
    LAYOUT_RESIZED,
    LAYOUT_REVERSED,
    LAYOUT_COUNT
};

struct message {
    MPI_Comm comm;
    int source; /* both as `comm` numbers them */
    int destination;
    int tag;
    int seed;
    int count;

    enum send_mode mode;
    enum call_style send_style;
    bool derived_send_type;
    MPI_Request send_request;

    bool any_source;
    bool any_tag;
    enum call_style receive_style;
    enum layout layout;
    int spare; /* room beyond `count` */
    MPI_Message match;
    MPI_Request receive_request;
    int *values;
};

/* Call once, before any send. */
void messages_prepare(void);

void message_send(struct message *message);

/* Waits for the message and checks what the probe says. A matched probe keeps it in `match`. */
void message_look(struct message *message, enum lookout lookout);

/* Starts the receive, or with STYLE_BLOCKING makes it and fills in the status. */
void message_receive(struct message *message, MPI_Status *status);

/* Checks the status and the whole buffer, frees that, and returns a hash of what came. */
uint64_t message_verify(struct message *message, const MPI_Status *status);
