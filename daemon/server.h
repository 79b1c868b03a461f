/* The daemon's life: it joins the core to the I/O, runs the loop, reloads and stops. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct server_options {
    const char *config_path; /* NULL for the default */
    const char *socket_path; /* NULL for the configuration's */
    bool is_private;
};

/* Returns when a signal stops the daemon, or a private one's job is over. */
int server_run(const struct server_options *options, struct error *error);
