/* Words a round's current step for each node, and sends it. */
#pragma once

#include "daemon/core/coordinator/round.h"

/* A hold is renewed several times within each lease. */
#define HOLD_LEASE_NS (10 * NS_PER_S)
#define HOLD_RENEWAL_NS (2 * NS_PER_S)

/* Sends `round->step` under a new serial, and sets who owes a report. */
void orders_send(struct round *round);
