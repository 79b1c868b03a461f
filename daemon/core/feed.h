/*
 * Passes events and the ranks' profiles on to subscribers, such as ckpt-exporter. It never waits
 * for one: what a slow subscriber has no room for is counted, and dropped.
 */
#pragma once

#include "daemon/core/node/node.h"
#include "daemon/core/registry.h"

struct feed {
    struct list subscribers;
};

/* Tells the client of the jobs and the events so far. */
void feed_subscribe(struct client *client, const Wire__Subscribe *request,
                    const struct registry *registry);
void feed_forget_client(struct client *client);
size_t feed_subscriber_count(const struct feed *feed);

void feed_take_event(struct job *job, Wire__Event *event);
void feed_take_profile(const struct rank *rank, Wire__Profile *profile);
