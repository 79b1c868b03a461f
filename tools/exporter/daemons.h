/*
 * Finds this host's daemons, private ones too as they start, and keeps a subscription to each.
 * Nothing here blocks, whatever a daemon does.
 */
#pragma once

#include <event2/event.h>

#include "proto/telemetry.pb-c.h"

/* `source` is a number for one subscription, which is never used again. */
struct daemon_events {
    void (*heard)(void *context, uint64_t source, const Wire__Telemetry *news);
    void (*lost)(void *context, uint64_t source);
    void *context;
};

struct daemons;

/* With a `socket`, which it keeps, it looks nowhere else. */
struct daemons *daemons_start(struct event_base *loop, const char *socket,
                              struct daemon_events events);
void daemons_stop(struct daemons *daemons);

/* Those that have accepted the subscription. */
size_t daemons_count(const struct daemons *daemons);
