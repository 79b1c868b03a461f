#include "libclient/mover/posts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/must.h"
#include "libclient/platform/io.h"
#include "libclient/store/catalog.h"
#include "libclient/store/spool.h"

#define FIRST_PAUSE_US 2000U
#define LONGEST_PAUSE_US 500000U
#define POST_BYTES 4096

void posts_back_off(unsigned *pause_us)
{
    *pause_us = *pause_us == 0 ? FIRST_PAUSE_US : *pause_us + *pause_us / 4;
    *pause_us = *pause_us < LONGEST_PAUSE_US ? *pause_us : LONGEST_PAUSE_US;
    usleep(*pause_us);
}

static struct path post_path(const Mover__Task *task, uint32_t node)
{
    struct path snapshot = store_snapshot_path(task->directory, task->snapshot, SNAPSHOT_PARTIAL);
    return path_format("%s/" POST_PREFIX "%06" PRIu32, snapshot.text, node);
}

int posts_write(const Mover__Task *task, const Mover__Post *post, struct error *error)
{
    size_t size = mover__post__get_packed_size(post);
    AUTO_FREE uint8_t *bytes = must_alloc(size + 1, 1);
    mover__post__pack(post, bytes);
    struct path path = post_path(task, task->node);
    struct path draft = path_format("%s" SPOOL_DRAFT_SUFFIX, path.text);
    AUTO_CLOSE int fd = open(draft.text, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || io_write_at(fd, bytes, size, 0) < 0 || fsync(fd) < 0 ||
        rename(draft.text, path.text) < 0) {
        return error_from_errno(error, "cannot write %s", path.text);
    }
    return 0;
}

int posts_await(const Mover__Task *task, uint32_t node, Mover__Post **post, struct error *error)
{
    struct path path = post_path(task, node);
    AUTO_CLOSE int fd = store_open(path.text);
    for (unsigned pause_us = 0; fd < 0 && errno == ENOENT; fd = store_open(path.text)) {
        posts_back_off(&pause_us);
    }
    uint8_t bytes[POST_BYTES];
    ssize_t size = fd < 0 ? -1 : io_read_at(fd, bytes, sizeof bytes, 0);
    if (size < 0) {
        return error_from_errno(error, "cannot read %s", path.text);
    }
    *post = mover__post__unpack(NULL, (size_t)size, bytes);
    return *post ? 0 : FAIL(error, EPROTO, "%s makes no sense", path.text);
}
