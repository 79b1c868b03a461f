/* The layer's part in a round, once the rank has stopped. These implement `struct transport`. */
#pragma once

#include "libclient/rank/gate/transport.h"

/* In each run, a restored one too. A bad CKPTD_STASH_LIMIT is reported, and fails every drain. */
void drain_open(void);

bool drain_is_needless(const struct delegated_task *task);
bool drain_allows_stand_in(void);
enum task_state drain_advance(struct delegated_task *task);
void drain_conclude(void);
