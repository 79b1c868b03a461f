/*
 * What this daemon's clients have asked about a job. A Wait is answered here. The rest go to the
 * coordinator, as soon as there is a link, and are answered here only if it is out of reach.
 */
#pragma once

#include "daemon/core/node/node.h"

/* Takes an Inspect, a Trigger, a Resume, a Wait, an Abort or a Warn. */
void requests_add(struct node *node, struct client *client, const Wire__Message *message);
void requests_take_answer(struct node *node, uint64_t id, const Wire__Message *answer);
/* How many have yet to be answered. */
size_t requests_pending(const struct client *client);

/* Moves each request on, after a change in the job's state, its link or the time. */
void requests_review(struct node *node);
uint64_t requests_next_deadline(const struct node *node);
/* The coordinator will not answer what it was asked. */
void requests_lose_link(struct node *node);

/* Withdraws one of the client's requests, and returns its job; or NULL if there is none. */
struct job *requests_hang_up_one(struct client *client);
/* These two take no action. */
void requests_forget_client(struct client *client);
void requests_forget_all(struct node *node);
