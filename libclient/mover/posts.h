/* A group's movers find each other through small files in the partial snapshot. */
#pragma once

#include "common/error.h"
#include "proto/mover.pb-c.h"

int posts_write(const Mover__Task *task, const Mover__Post *post, struct error *error);

/* Waits until that node's is there. The post is never freed. */
int posts_await(const Mover__Task *task, uint32_t node, Mover__Post **post, struct error *error);

/* Sleeps a little longer each time, for a wait that asks a file server. Start it at zero. */
void posts_back_off(unsigned *pause_us);
