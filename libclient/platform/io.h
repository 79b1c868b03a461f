/* Whole reads and writes, and what a file is and who could have written it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "common/error.h"

/* Closes the descriptor, unless it is negative, when it leaves its scope. */
#define AUTO_CLOSE __attribute__((cleanup(close_indirect)))
void close_indirect(const int *fd);

/* Returns the count read, which is short only at the end of the file, or -1 with errno set. */
ssize_t io_read_at(int fd, void *bytes, size_t size, uint64_t offset);
/* Returns 0, or -1 with errno set. */
int io_write_at(int fd, const void *bytes, size_t size, uint64_t offset);

int io_sync_directory(const char *path, struct error *error);
/* Like mkdir -p. Only the last directory gets `mode`. */
int io_make_directories(const char *path, mode_t mode, struct error *error);

/* As much as it can of a folder that holds only files. */
void io_remove_folder(const char *folder);
/* As much as it can of a whole tree, within its file system. It allocates. */
void io_remove_tree(const char *path);

/* Restoring a snapshot runs its code, so this refuses one that another user could have changed. */
int io_check_private(const char *path, struct error *error);

/* Stands for the file that `fd` refers to, on this node. Zero only if it is closed. */
uint64_t io_identity(int fd);
uint64_t io_identity_of(dev_t device, ino_t inode);
/* The S_IFMT bits, or zero. No file server is asked. */
mode_t io_cached_type(int fd);

/*
 * A network file system remembers for a while that a name was absent. These make this node ask
 * again: about the last component, and about each.
 */
void io_refresh_name(const char *path);
void io_refresh_path(const char *path);

/* null, zero, full, random and urandom, which are as good when opened again. */
bool is_stateless_device(const struct stat *status);

/* Of a pipe or a socket. */
size_t io_unread_bytes(int fd);
/* Of a pipe: nobody holds it any more. */
bool io_has_lost_other_end(int fd);

/* Whether the file is on a local disk. Over a network, O_DIRECT waits for a round trip each time.
 */
bool io_suits_direct(int fd);
#define DIRECT_ALIGNMENT ((size_t)4096)
