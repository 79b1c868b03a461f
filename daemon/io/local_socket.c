#include "daemon/io/local_socket.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"
#include "daemon/io/systemd.h"
#include "proto/endpoint.h"

static void note_file(struct local_socket *local, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        local->path = realpath(path, NULL);
        local->device = status.st_dev;
        local->inode = status.st_ino;
    }
}

static bool has_option(int fd, int option, int wanted)
{
    int value = 0;
    return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value}) == 0 &&
           value == wanted;
}

static int take_passed_socket(struct local_socket *local, struct error *error)
{
    int fd = SD_LISTEN_FDS_START;
    if (!has_option(fd, SO_DOMAIN, AF_UNIX) || !has_option(fd, SO_TYPE, SOCK_STREAM) ||
        !has_option(fd, SO_ACCEPTCONN, 1)) {
        return FAIL(error, ENOTSOCK, "descriptor %d is not a listening Unix stream socket",
                    SD_LISTEN_FDS_START);
    }
    *local = (struct local_socket){.fd = SD_LISTEN_FDS_START};
    return 0;
}

int local_socket_inherit(struct local_socket *local, const char *path, struct error *error)
{
    int result = take_passed_socket(local, error);
    if (result == 0) {
        note_file(local, path);
    }
    return result;
}

static int clear_path(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0) {
        AUTO_FREE char *copy = must_copy_text(path);
        mkdir(dirname(copy), 0755); /* if that was needed and failed, bind() says so */
        return 0;
    }
    if (!S_ISSOCK(status.st_mode)) {
        return FAIL(error, EEXIST, "%s exists, and is not a socket", path);
    }
    int fd = endpoint_connect(path, error);
    if (fd >= 0) {
        close(fd);
        return FAIL(error, EADDRINUSE, "a daemon already listens at %s", path);
    }
    if (fd != -ECONNREFUSED) {
        return fd;
    }
    return unlink(path) < 0 ? error_from_errno(error, "cannot remove the old socket %s", path) : 0;
}

static int listen_at(int fd, const char *path, struct error *error)
{
    struct sockaddr_un address;
    int result = endpoint_address(path, &address, error);
    if (result == 0) {
        result = clear_path(path, error);
    }
    if (result < 0) {
        return result;
    }
    /* Anyone may connect. What each may then do goes by the identity that the kernel gives. */
    mode_t mask = umask(0111);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0) {
        result = error_from_errno(error, "cannot listen at %s", path);
    }
    umask(mask);
    return result;
}

int local_socket_open(struct local_socket *local, const char *path, struct error *error)
{
    int passed = sd_listen_fds(1);
    if (passed > 1) {
        return FAIL(error, EINVAL, "the socket unit passes %d sockets, and must pass one", passed);
    }
    if (passed == 1) {
        return take_passed_socket(local, error);
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return error_from_errno(error, "cannot make a socket");
    }
    int result = listen_at(fd, path, error);
    if (result < 0) {
        close(fd);
        return result;
    }
    *local = (struct local_socket){.fd = fd};
    note_file(local, path);
    return 0;
}

void local_socket_withdraw(struct local_socket *local)
{
    struct stat status;
    if (local->path && stat(local->path, &status) == 0 && status.st_dev == local->device &&
        status.st_ino == local->inode) {
        unlink(local->path);
    }
    free(local->path);
    local->path = NULL;
}
