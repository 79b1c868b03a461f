/* The addresses at which this host takes links, and those to which it may make one. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "daemon/config/config.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Fills in the addresses of the interface or, if its name is empty, of all. */
int addresses_of_host(const char *interface, struct rendezvous *rendezvous, struct error *error);

/* Whether a connection that was accepted came to an address of the interface. */
bool addresses_admit(const char *interface, int fd);

/* A rank names the address, so this refuses whatever no coordinator would have announced. */
int address_for_dialing(const char *text, uint16_t port, struct port_range allowed,
                        union address *address, struct error *error);
