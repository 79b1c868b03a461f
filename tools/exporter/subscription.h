/* One connection to a daemon, over which it sends its telemetry. */
#pragma once

#include <event2/event.h>

#include "common/error.h"
#include "proto/telemetry.pb-c.h"

/* These come from the loop. */
struct subscription_events {
    void (*news)(void *owner, const Wire__Telemetry *news);
    /* The owner must close it. `result` is -ECONNRESET if the daemon has simply gone. */
    void (*end)(void *owner, int result, const struct error *reason);
    void *owner;
};

struct subscription;

/* Takes over a socket that has just connected. Events from before `since_ns` come as history. */
struct subscription *subscription_open(struct event_base *loop, int fd, uint64_t since_ns,
                                       struct subscription_events events);
/* Accepts NULL. */
void subscription_close(struct subscription *subscription);
