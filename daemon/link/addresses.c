#include "daemon/link/addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <string.h>

/* Link-local addresses mean something else on each host, and the rest name no one host. */
static bool is_usable(const union address *address)
{
    if (address->any.sa_family == AF_INET) {
        uint32_t bits = ntohl(address->v4.sin_addr.s_addr);
        bool is_link_local = bits >> 16 == (169 << 8 | 254);
        return bits != INADDR_ANY && !is_link_local && !IN_MULTICAST(bits) && !IN_BADCLASS(bits);
    }
    const struct in6_addr *bits = &address->v6.sin6_addr;
    return address->any.sa_family == AF_INET6 && !IN6_IS_ADDR_UNSPECIFIED(bits) &&
           !IN6_IS_ADDR_LINKLOCAL(bits) && !IN6_IS_ADDR_MULTICAST(bits) &&
           !IN6_IS_ADDR_V4MAPPED(bits);
}

static void format(const union address *address, char text[ADDRESS_TEXT_SIZE])
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, text, ADDRESS_TEXT_SIZE);
    } else if (IN6_IS_ADDR_V4MAPPED(v6)) {
        inet_ntop(AF_INET, &v6->s6_addr32[3], text, ADDRESS_TEXT_SIZE);
    } else {
        inet_ntop(AF_INET6, v6, text, ADDRESS_TEXT_SIZE);
    }
}

/* getifaddrs() lists IPv4 first, which is the order in which other nodes try them. */
static void collect(const struct ifaddrs *all, const char *interface, bool loopback,
                    struct rendezvous *rendezvous)
{
    for (; all && rendezvous->address_count < RENDEZVOUS_ADDRESS_LIMIT; all = all->ifa_next) {
        const union address *address = (const union address *)all->ifa_addr;
        bool is_wanted = *interface ? strcmp(all->ifa_name, interface) == 0
                                    : loopback == ((all->ifa_flags & IFF_LOOPBACK) != 0);
        if (is_wanted && address && (all->ifa_flags & IFF_UP) && is_usable(address)) {
            format(address, rendezvous->addresses[rendezvous->address_count++]);
        }
    }
}

int addresses_of_host(const char *interface, struct rendezvous *rendezvous, struct error *error)
{
    struct ifaddrs *all = NULL;
    if (getifaddrs(&all) < 0) {
        return error_from_errno(error, "cannot list this host's addresses");
    }
    rendezvous->address_count = 0;
    collect(all, interface, false, rendezvous);
    if (rendezvous->address_count == 0) {
        collect(all, interface, true, rendezvous);
    }
    freeifaddrs(all);
    if (rendezvous->address_count > 0) {
        return 0;
    }
    if (*interface) {
        return FAIL(error, EADDRNOTAVAIL,
                    "the interface %s, which the daemon's configuration names, is absent, down or "
                    "without an address",
                    interface);
    }
    return FAIL(error, EADDRNOTAVAIL, "this host has no address at which to take links");
}

bool addresses_admit(const char *interface, int fd)
{
    if (!*interface) {
        return true;
    }
    union address own = {0};
    socklen_t size = sizeof own;
    struct rendezvous allowed = {0};
    struct error ignored;
    if (getsockname(fd, &own.any, &size) < 0 ||
        addresses_of_host(interface, &allowed, &ignored) < 0) {
        return false;
    }
    char text[ADDRESS_TEXT_SIZE];
    format(&own, text);
    for (size_t i = 0; i < allowed.address_count; i++) {
        if (strcmp(allowed.addresses[i], text) == 0) {
            return true;
        }
    }
    return false;
}

int address_for_dialing(const char *text, uint16_t port, struct port_range allowed,
                        union address *address, struct error *error)
{
    if (port < allowed.first || port > allowed.last) {
        return FAIL(error, EPERM,
                    "the port is outside this daemon's range of %u-%u; give every node the same "
                    "`ports`",
                    allowed.first, allowed.last);
    }
    memset(address, 0, sizeof *address);
    if (inet_pton(AF_INET, text, &address->v4.sin_addr) == 1) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons(port);
    } else if (inet_pton(AF_INET6, text, &address->v6.sin6_addr) == 1) {
        address->v6.sin6_family = AF_INET6;
        address->v6.sin6_port = htons(port);
    }
    return is_usable(address) ? 0 : FAIL(error, EINVAL, "that is not the address of a host");
}
