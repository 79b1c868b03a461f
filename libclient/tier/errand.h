/* Has ckpt-mover carry out one task. It is a process of its own, which may outlive its errand. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "proto/mover.pb-c.h"

#define ERRAND_FD 3
#define ERRAND_MESSAGE_BYTES ((size_t)64 << 10)

/* Whether this installation has the mover. */
bool errand_is_possible(void);

/* Returns a descriptor that is readable once there is an answer. Closing it calls the task off. */
int errand_start(const Mover__Task *task, struct error *error);
/* Gives 1 for success, 0 if there is no answer yet, or an error. A warning may come with success.
 */
int errand_poll(int fd, struct error *warning, struct error *error);

/* Both, with the wait between them. */
int errand_run(const Mover__Task *task, struct error *error);
