/* The TCP ports on which links are taken. Jobs share one, which is open only while any needs it. */
#pragma once

#include "daemon/io/host.h"

/* The core's `listen` and `stop_listening` actions. */
int ports_listen(void *world, struct rendezvous *rendezvous, struct error *error);
void ports_release(void *world, uint16_t number);

void ports_shut_down(struct host *host);
