#include "libclient/checkpoint/image/writer.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "libclient/platform/io.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/thread.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/resources.h"
#include "libclient/store/lock.h"

#define WRITER_NAME "ckptd-writer"
#define STACK_BYTES ((size_t)512 << 10)
#define FIRST_THREAD_STACK_BYTES ((size_t)32 << 10)
/* How long the program is kept frozen for a writer that gets nowhere. */
#define STALL_NS (120 * NS_PER_S)
#define DEATH_NS (5 * NS_PER_S)

enum {
    /* Beside these, a result is a negative errno value. */
    RESULT_PENDING = 0,
    RESULT_DURABLE = 1,
    RESULT_INCOMPLETE_COPY = 2,

    READ_END = 0,
    WRITE_END = 1,
};

static uint64_t count_mapped_pages(void)
{
    char text[256];
    procfs_read("/proc/self/statm", text, sizeof text);
    return strtoull(text, NULL, 10);
}

/* If memory runs out, the round should fail rather than the job. */
static void offer_to_die_first(void)
{
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    io_write_at(fd, "1000", 4, 0);
}

static int open_file(struct writer *writer, struct part_writer *file)
{
    struct scan *scan = &writer->scan;
    int result = lock_share(writer->lock_fd, writer->directory, scan->error);
    if (result == 0) {
        result = part_writer_open(file, scan->arena, writer->place, scan->error);
    }
    if (result < 0) {
        return result;
    }
    file->index.snapshot = writer->snapshot;
    file->index.rank = writer->rank;
    file->index.image = &scan->image;
    if (writer->previous_path) {
        file->reuse = reuse_create(scan->arena, writer->previous_path, &writer->previous_part,
                                   writer->place.path);
    }
    return writer->compresses ? part_writer_compress(file, scan->error) : 0;
}

static int close_unless_needed(int fd, void *pointer)
{
    const int *needed = pointer;
    while (*needed >= 0 && *needed != fd) {
        needed++;
    }
    if (*needed < 0) {
        close(fd);
    }
    return 0;
}

/* The rank's descriptors go first: the daemon's socket, for one, would hide the rank's death. */
static int let_rank_go(struct writer *writer, const struct part_writer *file)
{
    struct error *error = writer->scan.error;
    int needed[] = {file->spool.fd, writer->lock_fd, writer->news_fds[WRITE_END], -1};
    int result = procfs_each_number("/proc/thread-self/fd", close_unless_needed, needed, error);
    if (result == 0 && !writer->is_in_place && write(writer->news_fds[WRITE_END], "", 1) < 0) {
        return error_from_errno(error, "the writer has lost its rank");
    }
    return result;
}

static int write_file(struct writer *writer)
{
    struct scan *scan = &writer->scan;
    struct part_writer file;
    struct save save = {
        .scan = scan,
        .snapshot = writer->snapshot,
        .writer = &file,
        .progress_bytes = &writer->progress_bytes,
        /* To let go of a part of a huge page would split it for the rank too. */
        .is_a_copy = !writer->is_in_place && writer->precopy.count == 0,
    };
    int result = open_file(writer, &file);
    if (result == 0) {
        result = resources_save_paused(&save);
    }
    if (result == 0) {
        result = let_rank_go(writer, &file);
    }
    if (result == 0) {
        result = resources_save(&save);
    }
    return result < 0 ? result : part_writer_finish(&file, &writer->part, scan->error);
}

static int run(void *pointer)
{
    struct writer *writer = pointer;
    precopy_adopt(&writer->precopy);
    prctl(PR_SET_NAME, WRITER_NAME);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != writer->parent) {
        return 1;
    }
    /* Ranges marked MADV_DONTFORK, as RDMA buffers are, may have been left behind. */
    if (!writer->is_in_place && count_mapped_pages() != writer->mapped_pages) {
        writer->result = RESULT_INCOMPLETE_COPY;
        return 0;
    }
    if (!writer->is_in_place) {
        arena_detach(writer->scan.arena);
        offer_to_die_first();
    }
    int result = write_file(writer);
    writer->cpu_ns = thread_cpu_ns();
    writer->result = result < 0 ? result : RESULT_DURABLE;
    /* Now, since giving up its memory takes a while. */
    close(writer->news_fds[WRITE_END]);
    return 0;
}

/*
 * A batch system that adds up a job's processes would count the shared memory twice. It looks at
 * each one's first thread, so that one ends, and leaves the work to a second.
 */
static int run_in_second_thread(void *pointer)
{
    enum {
        FLAGS = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM
    };
    prctl(PR_SET_NAME, WRITER_NAME);
    char *stack = (char *)__builtin_frame_address(0) - FIRST_THREAD_STACK_BYTES;
    return clone(run, stack, FLAGS, pointer) < 0 ? run(pointer) : 0;
}

/* Returns 1 for news, 0 for the writer's end, and -1 for silence. */
static int wait_for_news(const struct writer *writer, int timeout_ms)
{
    struct pollfd watched = {.fd = writer->news_fds[READ_END], .events = POLLIN};
    char news = 0;
    return poll(&watched, 1, timeout_ms) > 0 ? (int)read(watched.fd, &news, 1) : -1;
}

static uint64_t count_oom_kills(void)
{
    static char text[16 << 10];
    procfs_read("/proc/vmstat", text, sizeof text);
    return procfs_field(text, "oom_kill ", 0);
}

/* For one that has ended without a word. It is left for writer_end() to reap. */
static int explain_death(const struct writer *writer)
{
    siginfo_t death = {0};
    waitid(P_PID, (id_t)writer->pid, &death, WEXITED | WNOWAIT | (int)__WCLONE);
    int number = death.si_code == CLD_EXITED ? 0 : death.si_status;
    struct error *error = writer->scan.error;
    if (number == SIGKILL && count_oom_kills() > writer->oom_kills) {
        return FAIL(
            error, ENOMEM,
            "the process that was writing %s was killed as memory ran out; --sync needs less",
            writer->place.path);
    }
    const char *name = sigabbrev_np(number);
    return name ? FAIL(error, EIO, "the process that was writing %s was killed by SIG%s",
                       writer->place.path, name)
                : FAIL(error, EIO, "the process that was writing %s has ended early",
                       writer->place.path);
}

static int explain_end(struct writer *writer)
{
    if (writer->result == RESULT_PENDING) {
        writer->result = explain_death(writer);
    }
    return writer->result;
}

static int give_up_on(struct writer *writer, const char *complaint)
{
    kill(writer->pid, SIGKILL);
    return FAIL(writer->scan.error, ETIMEDOUT,
                "writing %s %s; a file system that it or the program uses may be hanging",
                writer->place.path, complaint);
}

static int wait_for_release(struct writer *writer, uint64_t deadline_ns)
{
    for (;;) {
        uint64_t progress_bytes = writer->progress_bytes;
        uint64_t stall_ns = clock_now_ns() + STALL_NS;
        int news = wait_for_news(writer,
                                 deadline_poll_ms(stall_ns < deadline_ns ? stall_ns : deadline_ns));
        if (news >= 0) {
            return news > 0 ? 0 : explain_end(writer);
        }
        if (clock_now_ns() >= deadline_ns) {
            return give_up_on(writer, "has kept the job paused past its deadline");
        }
        if (writer->progress_bytes == progress_bytes) {
            return give_up_on(writer, "has got nowhere for two minutes");
        }
    }
}

static pid_t clone_writer(struct writer *writer, char *stack)
{
    const struct precopy *precopy = &writer->precopy;
    uint64_t left_behind = precopy->omitted_bytes + precopy->staging.size;
    writer->mapped_pages = count_mapped_pages() - left_behind / machine_page_bytes();
    return writer->is_in_place ? clone(run_in_second_thread, stack + STACK_BYTES, CLONE_VM, writer)
                               : clone(run, stack + STACK_BYTES, 0, writer);
}

static int launch(struct writer *writer, bool in_place, uint64_t deadline_ns)
{
    char *stack = arena_alloc(writer->scan.arena, STACK_BYTES, 1);
    bool is_ready = stack && pipe2(writer->news_fds, O_CLOEXEC) == 0;
    writer->is_in_place = in_place;
    writer->result = RESULT_PENDING;
    writer->parent = getpid();
    writer->oom_kills = is_ready ? count_oom_kills() : 0;
    pid_t pid = is_ready ? clone_writer(writer, stack) : -1;
    int result = pid < 0 ? error_from_errno(writer->scan.error, "cannot start a writer") : 0;
    precopy_finish(&writer->precopy);
    if (!is_ready) {
        return result;
    }
    close(writer->news_fds[WRITE_END]);
    if (result < 0) {
        close(writer->news_fds[READ_END]);
        return result;
    }
    writer->pid = pid;
    return wait_for_release(writer, deadline_ns);
}

/* Gives RESULT_INCOMPLETE_COPY, with no writer left, if this way does not work. */
static int launch_forked(struct writer *writer, enum writer_way way, bool has_unforkable,
                         uint64_t deadline_ns)
{
    if (way == WAY_FORK && !has_unforkable) {
        staging_drop();
    } else if (!precopy_make(&writer->precopy, &writer->scan, way == WAY_COPY)) {
        return RESULT_INCOMPLETE_COPY;
    }
    int result = launch(writer, false, deadline_ns);
    bool could_not_fork = writer->pid == 0 && result == -ENOMEM;
    if (could_not_fork || result == RESULT_INCOMPLETE_COPY) {
        writer_end(writer);
        return RESULT_INCOMPLETE_COPY;
    }
    return result;
}

int writer_start(struct writer *writer, enum writer_way way, uint64_t deadline_ns)
{
    /* To look for such memory takes time, so only a process that has had some does it. */
    static bool has_unforkable;
    int result = RESULT_INCOMPLETE_COPY;
    if (way != WAY_IN_PLACE) {
        result = launch_forked(writer, way, has_unforkable, deadline_ns);
    }
    if (result == RESULT_INCOMPLETE_COPY && way == WAY_FORK && !has_unforkable) {
        has_unforkable = true;
        result = launch_forked(writer, way, has_unforkable, deadline_ns);
    }
    if (result == RESULT_INCOMPLETE_COPY) {
        staging_drop();
        result = launch(writer, true, deadline_ns);
    }
    if (writer->pid > 0) {
        half_own_fd(writer_fd(writer));
    }
    return result < 0 ? result : 0;
}

int writer_fd(const struct writer *writer)
{
    return writer->news_fds[READ_END];
}

int writer_poll(struct writer *writer)
{
    return wait_for_news(writer, 0) == 0 ? explain_end(writer) : 0;
}

static bool end_process(struct writer *writer)
{
    pid_t pid = writer->pid;
    if (pid == 0) {
        return true;
    }
    writer->pid = 0;
    half_disown_fd(writer_fd(writer));
    close(writer_fd(writer));
    uint64_t deadline_ns = clock_now_ns() + DEATH_NS;
    while (waitpid(pid, NULL, (int)__WCLONE | WNOHANG) == 0) {
        if (clock_now_ns() >= deadline_ns) {
            return false;
        }
        kill(pid, SIGKILL);
        usleep(100);
    }
    return true;
}

/* The kernel can take back only such pages as no writer shares. */
bool writer_end(struct writer *writer)
{
    bool has_ended = end_process(writer);
    staging_keep(&writer->precopy.staging);
    writer->precopy = (struct precopy){0};
    return has_ended;
}
