/*
 * Where daemons listen, and how a client reaches one. The order of preference is the socket named
 * by CKPTD_SOCKET, then the system's, then a private daemon's in the runtime directory.
 */
#pragma once

#include <sys/un.h>

#include "common/error.h"

#define ENDPOINT_SYSTEM_SOCKET "/run/ckptd/ckptd.sock"
#define ENDPOINT_PRIVATE_SUFFIX ".sock"

/* `configured` is the value of CKPTD_RUNTIME_DIR, or NULL. The caller frees the result. */
char *endpoint_runtime_dir(const char *configured);

/* Fails with -ENOENT if it is absent, and -EPERM if someone else owns it or can write to it. */
int endpoint_check_runtime_dir(const char *directory, struct error *error);

/*
 * Hosts may share the runtime directory, so a private daemon's socket is named by this prefix,
 * which stands for the host, then a tag for its job, then the suffix. The caller frees it.
 */
char *endpoint_private_prefix(void);

int endpoint_address(const char *path, struct sockaddr_un *address, struct error *error);

/*
 * Returns a nonblocking, close-on-exec socket. The listener must be root, the caller, or the owner
 * of a socket directory that nobody else can write, which is how the system's daemon runs.
 * -ENOENT and -ECONNREFUSED mean that no daemon is there.
 */
int endpoint_connect(const char *path, struct error *error);
