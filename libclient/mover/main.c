/*
 * ckpt-mover: moves the data of the local tier, as the job's user. It takes one task on descriptor
 * 3, and answers there: see tier/errand.h. It is a process of its own, so that the rank's image
 * holds none of this, and a disk or a peer that hangs holds up nobody else.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/text.h"
#include "libclient/mover/flush.h"
#include "libclient/mover/protect.h"
#include "libclient/mover/rebuild.h"
#include "libclient/platform/io.h"
#include "libclient/store/manifest.h"
#include "libclient/tier/errand.h"

/* Whoever is first: the answer, or the end of the one who asked. */
static atomic_flag is_settled = ATOMIC_FLAG_INIT;

/* A snapshot that this node has not vouched for is never committed. */
static void *watch_asker(void *pointer)
{
    const Mover__Task *task = pointer;
    while (poll(&(struct pollfd){.fd = ERRAND_FD}, 1, -1) < 0 && errno == EINTR) {
    }
    if (atomic_flag_test_and_set(&is_settled)) {
        return NULL;
    }
    if (task->duty == MOVER__DUTY__DUTY_PROTECT) {
        io_remove_folder(task->folder);
    }
    _exit(EXIT_FAILURE);
}

static int work_on_committed(const Mover__Task *task, struct error *error)
{
    bool rebuilds = task->duty == MOVER__DUTY__DUTY_REBUILD;
    Store__Manifest *manifest = NULL;
    int result = rebuilds ? store_read_manifest(task->directory, task->snapshot, &manifest, error)
                          : store_read_head(task->directory, task->snapshot, &manifest, error);
    if (result == 0) {
        result = rebuilds ? rebuild_part(task->directory, manifest, task->rank, error)
                          : flush_parts(task, SNAPSHOT_COMMITTED, manifest, error);
    }
    manifest_free(manifest);
    return result;
}

static int work(const Mover__Task *task, struct error *warning, struct error *error)
{
    switch (task->duty) {
    case MOVER__DUTY__DUTY_PROTECT:
        return protect_node(task, warning, error);
    case MOVER__DUTY__DUTY_FLUSH_PARITY:
        return flush_parity(task, error);
    case MOVER__DUTY__DUTY_FLUSH_PARTS:
    case MOVER__DUTY__DUTY_REBUILD:
        return work_on_committed(task, error);
    default:
        return REFUSE(error, ENOTSUP, "ckpt-mover is older than the library that has started it");
    }
}

static void answer(int result, struct error *warning, struct error *error)
{
    static uint8_t bytes[ERRAND_MESSAGE_BYTES];
    Mover__Answer message = MOVER__ANSWER__INIT;
    message.warning = warning->text;
    if (result < 0) {
        message.error = error->text;
        message.error_class = error->class;
    }
    send(ERRAND_FD, bytes, 1 + mover__answer__pack(&message, bytes + 1), MSG_NOSIGNAL);
}

int main(void)
{
    static uint8_t bytes[ERRAND_MESSAGE_BYTES];
    ssize_t size = recv(ERRAND_FD, bytes, sizeof bytes, MSG_DONTWAIT);
    Mover__Task *task = size > 0 ? mover__task__unpack(NULL, (size_t)size, bytes) : NULL;
    if (!task || sodium_init() < 0) {
        tell_user("ckpt-mover is for 'ckptctl exec --local-dir' to run");
        return 2;
    }
    /* A batch system's warning goes to every process, and a flush is then wanted most. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);

    struct error warning = {0};
    struct error error = {0};
    pthread_t watcher;
    int result = pthread_create(&watcher, NULL, watch_asker, task) == 0
                     ? work(task, &warning, &error)
                     : UNAVAILABLE(&error, EAGAIN, "ckpt-mover cannot start a thread");
    if (atomic_flag_test_and_set(&is_settled)) {
        pthread_join(watcher, NULL);
    }
    answer(result, &warning, &error);
    if (task->duty == MOVER__DUTY__DUTY_PROTECT && result == 0) {
        protect_follow_up(task);
    } else if (task->duty == MOVER__DUTY__DUTY_PROTECT) {
        io_remove_folder(task->folder);
    }
    return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
