/* The listening Unix socket: made here, or handed down by systemd or by a rank. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

struct local_socket {
    int fd;
    char *path; /* NULL if the file is not the daemon's to remove */
    dev_t device;
    ino_t inode;
};

/* Takes systemd's socket if there is one. Replaces a file that a dead daemon has left. */
int local_socket_open(struct local_socket *local, const char *path, struct error *error);
/* Takes descriptor 3, which a rank has bound to `path`. */
int local_socket_inherit(struct local_socket *local, const char *path, struct error *error);

/* Removes the file, unless another daemon has taken its place. Leaves the descriptor open. */
void local_socket_withdraw(struct local_socket *local);
