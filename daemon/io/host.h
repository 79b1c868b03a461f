/* What the parts of the daemon's I/O share. It is the `world` of the core's actions. */
#pragma once

#include <uv.h>

#include "common/list.h"
#include "common/map.h"
#include "daemon/config/config.h"
#include "daemon/core/core.h"

struct host {
    uv_loop_t *loop;
    struct config config;
    struct core *core;

    struct map accounts; /* by user */
    struct list clients;
    struct list ports;
    struct list arrivals; /* links that have yet to prove themselves, oldest first */
    size_t arrival_count;
    struct list links;

    /* If not NULL, every client is told this and turned away. */
    const char *refusal;
};

/* For uv_close(), where the handle's `data` is the block that holds it. */
void free_handle_data(uv_handle_t *handle);
