#include "libclient/tier/errand.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/memory.h"
#include "config.h"
#include "libclient/platform/io.h"
#include "libclient/platform/spawn.h"

#define MOVER_PROGRAM CKPTD_PRIVATE_DIR "/ckpt-mover"

bool errand_is_possible(void)
{
    return access(MOVER_PROGRAM, X_OK) == 0;
}

int errand_start(const Mover__Task *task, struct error *error)
{
    size_t size = mover__task__get_packed_size(task);
    AUTO_FREE uint8_t *bytes = size <= ERRAND_MESSAGE_BYTES ? try_alloc(size, 1) : NULL;
    if (!bytes) {
        return NO_MEMORY(error, "to start " MOVER_PROGRAM);
    }
    mover__task__pack(task, bytes);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(error, "cannot start " MOVER_PROGRAM);
    }
    const char *const arguments[] = {(MOVER_PROGRAM), NULL};
    int result = send(ends[0], bytes, size, MSG_NOSIGNAL) < 0
                     ? error_from_errno(error, "cannot start " MOVER_PROGRAM)
                     : spawn_detached(arguments, ends[1], error);
    close(ends[1]);
    if (result < 0) {
        close(ends[0]);
        return result;
    }
    return ends[0];
}

int errand_poll(int fd, struct error *warning, struct error *error)
{
    uint8_t bytes[3 * sizeof error->text];
    ssize_t size = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
        return 0;
    }
    /* An answer begins with a byte that stands for nothing, so that it is never empty. */
    Mover__Answer *answer =
        size > 0 ? mover__answer__unpack(NULL, (size_t)size - 1, bytes + 1) : NULL;
    if (!answer) {
        return UNAVAILABLE(error, EIO, "ckpt-mover has ended before its work was done");
    }
    error_format(warning, "%s", answer->warning);
    error_set(error, (enum error_class)answer->error_class, "%s", answer->error);
    mover__answer__free_unpacked(answer, NULL);
    return *error->text ? -EIO : 1;
}

int errand_run(const Mover__Task *task, struct error *error)
{
    AUTO_CLOSE int fd = errand_start(task, error);
    int result = fd < 0 ? fd : 0;
    while (result == 0) {
        struct error warning;
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
        result = errand_poll(fd, &warning, error);
    }
    return result < 0 ? result : 0;
}
