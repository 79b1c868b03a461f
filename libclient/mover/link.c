#include "libclient/mover/link.h"

#include <endian.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/must.h"
#include "libclient/platform/io.h"

#define MOST_ADDRESSES 16
#define CONNECT_S 3
/* A peer's disk may be slow. The round's own timeout is the real limit. */
#define SILENCE_S 600
#define RANDOM_BYTES 32
#define TAG_BYTES crypto_aead_chacha20poly1305_ietf_ABYTES

static void set_timeout(int fd, time_t seconds)
{
    struct timeval timeout = {.tv_sec = seconds};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

static socklen_t size_of(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

static bool reaches_other_hosts(const struct ifaddrs *entry, int family)
{
    const struct sockaddr *address = entry->ifa_addr;
    if (!address || !(entry->ifa_flags & IFF_UP) || (entry->ifa_flags & IFF_LOOPBACK)) {
        return false;
    }
    return address->sa_family == AF_INET ||
           (address->sa_family == AF_INET6 && family == AF_INET6 &&
            !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr));
}

static void add_addresses(Mover__Post *post, const struct ifaddrs *all, int family, bool fast_ones)
{
    for (; all && post->n_addresses < MOST_ADDRESSES; all = all->ifa_next) {
        /* As InfiniBand's and Slingshot's interfaces are called. */
        bool is_fast =
            strncmp(all->ifa_name, "ib", 2) == 0 || strncmp(all->ifa_name, "hsn", 3) == 0;
        char text[NI_MAXHOST];
        if (is_fast == fast_ones && reaches_other_hosts(all, family) &&
            getnameinfo(all->ifa_addr, size_of(all->ifa_addr), text, sizeof text, NULL, 0,
                        NI_NUMERICHOST) == 0) {
            post->addresses[post->n_addresses++] = must_copy_text(text);
        }
    }
}

int link_listen(Mover__Post *post, struct error *error)
{
    int family = AF_INET6;
    int fd = socket(family, SOCK_STREAM, 0);
    if (fd < 0) {
        family = AF_INET;
        fd = socket(family, SOCK_STREAM, 0);
    } else {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    }
    /* The port has the same place in both kinds of address. */
    struct sockaddr_in6 own = {0};
    struct ifaddrs *all = NULL;
    if (fd < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0 ||
        getifaddrs(&all) < 0) {
        int result = error_from_errno(error, "cannot listen for the other nodes");
        close_indirect(&fd);
        return result;
    }
    post->port = ntohs(own.sin6_port);
    post->addresses = must_alloc(MOST_ADDRESSES, sizeof *post->addresses);
    add_addresses(post, all, family, true);
    add_addresses(post, all, family, false);
    freeifaddrs(all);
    if (post->n_addresses == 0) {
        close(fd);
        return FAIL(error, EADDRNOTAVAIL, "this node has no address for the others to reach");
    }
    return fd;
}

static bool send_all(int fd, const void *bytes, size_t size, int flags)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = send(fd, (const char *)bytes + done, size - done, flags | MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool receive_all(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(fd, (char *)bytes + done, size - done, MSG_WAITALL);
        errno = count == 0 ? ECONNRESET : errno;
        if (count <= 0 && errno != EINTR) {
            return false;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

struct nonce {
    unsigned char bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce next_nonce(struct link_direction *direction)
{
    struct nonce nonce = {0};
    uint64_t count = htole64(direction->count++);
    memcpy(nonce.bytes, &count, sizeof count);
    return nonce;
}

bool link_send(struct link *link, void *bytes, size_t size)
{
    unsigned char tag[TAG_BYTES];
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(bytes, tag, NULL, bytes, size, NULL, 0, NULL,
                                                       next_nonce(&link->out).bytes, link->out.key);
    return send_all(link->fd, bytes, size, MSG_MORE) && send_all(link->fd, tag, sizeof tag, 0);
}

bool link_receive(struct link *link, void *bytes, size_t size)
{
    unsigned char tag[TAG_BYTES];
    if (!receive_all(link->fd, bytes, size) || !receive_all(link->fd, tag, sizeof tag)) {
        return false;
    }
    errno = EBADMSG;
    return crypto_aead_chacha20poly1305_ietf_decrypt_detached(bytes, NULL, bytes, size, tag, NULL,
                                                              0, next_nonce(&link->in).bytes,
                                                              link->in.key) == 0;
}

static bool shake_hands(struct link *link, const Mover__Task *task, uint32_t dialled_node,
                        bool has_dialled)
{
    struct {
        char purpose[16];
        uint64_t snapshot;
        uint64_t dialled_node;
        unsigned char random[2][RANDOM_BYTES];
    } seed = {"ckpt-mover link", htole64(task->snapshot), htole64(dialled_node), {{0}}};
    set_timeout(link->fd, LINK_HANDSHAKE_S);
    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    randombytes_buf(seed.random[has_dialled], RANDOM_BYTES);
    if (!send_all(link->fd, seed.random[has_dialled], RANDOM_BYTES, 0) ||
        !receive_all(link->fd, seed.random[!has_dialled], RANDOM_BYTES)) {
        return false;
    }
    unsigned char keys[2][sizeof link->out.key];
    crypto_generichash((unsigned char *)keys, sizeof keys, (const unsigned char *)&seed,
                       sizeof seed, task->key.data, task->key.len);
    memcpy(link->out.key, keys[has_dialled], sizeof link->out.key);
    memcpy(link->in.key, keys[!has_dialled], sizeof link->in.key);
    char proof = 0;
    bool is_proven = link_send(link, &proof, 1) && link_receive(link, &proof, 1);
    set_timeout(link->fd, SILENCE_S);
    return is_proven;
}

static bool connect_to(struct link *link, const char *address, uint32_t port)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *found = NULL;
    if (getaddrinfo(address, service, &hints, &found) != 0) {
        errno = EINVAL;
        return false;
    }
    link->fd = socket(found->ai_family, SOCK_STREAM, 0);
    set_timeout(link->fd, CONNECT_S);
    bool is_connected = link->fd >= 0 && connect(link->fd, found->ai_addr, found->ai_addrlen) == 0;
    errno = errno == EINPROGRESS ? ETIMEDOUT : errno;
    freeaddrinfo(found);
    return is_connected;
}

/* An address such as a container bridge's may lead elsewhere, which the handshake finds out. */
int link_dial(struct link *link, const Mover__Task *task, uint32_t node, const Mover__Post *post,
              struct error *error)
{
    int result = FAIL(error, EHOSTUNREACH, "another node of its group cannot take part");
    for (size_t i = 0; i < post->n_addresses; i++) {
        *link = (struct link){.fd = -1};
        if (connect_to(link, post->addresses[i], post->port) &&
            shake_hands(link, task, node, true)) {
            return 0;
        }
        if (i == 0) {
            result = error_from_errno(error, "cannot reach the node at %s, port %u",
                                      post->addresses[i], post->port);
        }
        link_close(link);
    }
    return result;
}

bool link_accept(struct link *link, const Mover__Task *task, int fd)
{
    *link = (struct link){.fd = fd};
    return shake_hands(link, task, task->node, false);
}

void link_close(struct link *link)
{
    close_indirect(&link->fd);
    link->fd = -1;
}
