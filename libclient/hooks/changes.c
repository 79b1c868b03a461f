#include "libclient/hooks/changes.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/map.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/hooks/helper.h"
#include "libclient/hooks/known.h"
#include "libclient/hooks/places/translation.h"
#include "libclient/platform/direct_calls.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/io.h"

static struct {
    bool is_configured;
    bool is_in_wrapper;
    _Atomic uint64_t family_mark;
    _Atomic uint64_t newest;
    uint64_t previous;
    uint64_t outputs[2];
    atomic_bool has_told_of_gap;
    struct leave leave;
} changes;

static __thread __attribute__((tls_model("initial-exec"))) struct {
    volatile unsigned interruptions;
    volatile unsigned depth;
    void (*volatile deferred)(int);
    volatile int deferred_argument;
} self;

int changes_configure(const char *directory, const char *launch_directory,
                      const uint64_t streams[3], struct error *error)
{
    changes.outputs[0] = streams[STDOUT_FILENO];
    changes.outputs[1] = streams[STDERR_FILENO];
    changes.is_configured = true;
    return leave_init(&changes.leave, setting_text(SETTING_LEAVE), launch_directory, directory,
                      translation_moves(), error);
}

const struct leave *changes_leave(void)
{
    return &changes.leave;
}

/* It differs once this process has waited for a child, and in a child that it has forked. */
static uint64_t read_family_mark(void)
{
    struct rusage children = {0};
    syscall(SYS_getrusage, RUSAGE_CHILDREN, &children);
    return (uint64_t)children.ru_minflt << 32 | (uint64_t)syscall(SYS_getpid);
}

void changes_set_in_wrapper(bool is_in_wrapper)
{
    changes.is_in_wrapper = is_in_wrapper;
    changes.family_mark = read_family_mark();
}

void changes_begin_journal(uint64_t snapshot)
{
    known_begin_anew();
    changes.has_told_of_gap = false;
    changes.previous = changes.newest;
    changes.newest = snapshot;
}

void changes_forget_journal(uint64_t snapshot)
{
    if (changes.newest == snapshot) {
        changes.newest = changes.previous;
        known_go_back();
    }
}

void changes_exempt_thread(void)
{
    thread_is_ckptds = true;
}

unsigned changes_count_interruptions(void)
{
    return self.interruptions;
}

bool changes_defer(void (*then)(int), int argument)
{
    self.interruptions++;
    if (self.depth > 0) {
        self.deferred_argument = argument;
        self.deferred = then;
    }
    return self.depth > 0;
}

/* A shell outlives its program, which may have taken snapshots that the shell knows nothing of. */
static void catch_up_with_children(void)
{
    uint64_t mark = read_family_mark();
    if (mark != changes.family_mark) {
        changes_begin_journal(EVERY_SNAPSHOT);
        changes.family_mark = mark;
    }
}

bool change_begin(void)
{
    if (!changes.is_configured || thread_is_ckptds || caller_is_mpi()) {
        return false;
    }
    if (changes.is_in_wrapper && self.depth == 0) {
        catch_up_with_children();
    }
    self.depth++;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

void change_end(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    self.depth -= self.depth > 0;
    if (self.depth == 0 && self.deferred) {
        void (*then)(int) = self.deferred;
        self.deferred = NULL;
        then(self.deferred_argument);
    }
}

void changes_abandon(void)
{
    self.depth = 0;
    change_end();
}

bool changes_are_recorded(void)
{
    return changes.newest != 0;
}

/* What a helper is to save. */
struct request {
    int (*save)(struct recorder *recorder, struct request *request);
    int at; /* or the file's own descriptor, if there is no path */
    const char *path;
    int to_at;
    const char *to;
    enum fate fate;
    uint64_t start;
    uint64_t end;
    uint64_t old_length; /* a result; zero after a failure, so that it is not tried again */
};

static void tell_of_gap(const char *path, const char *cause)
{
    if (!atomic_exchange(&changes.has_told_of_gap, true)) {
        tell_user("warning: a restart could not undo the change to %s: %s. The job runs on, and "
                  "its next snapshot will be good",
                  path, cause);
    }
}

static bool was_synced(uint64_t entry)
{
    uint64_t ignored = 0;
    return known_get(entry, &ignored);
}

static void note_synced(uint64_t entry)
{
    known_put(entry, 0);
}

static void serve(struct recorder *recorder, void *pointer)
{
    struct request *request = pointer;
    recorder->leave = &changes.leave;
    recorder->is_staging = changes.is_in_wrapper;
    recorder->was_synced = was_synced;
    recorder->note_synced = note_synced;
    int result = recorder_open(recorder, changes.newest);
    if (result == 0 && recorder->journals.count > 0) {
        result = request->save(recorder, request);
    }
    if (result < 0) {
        request->old_length = 0;
        recorder_note_gap(recorder);
    }
    if (*recorder->gap.text) {
        tell_of_gap(recorder->gap.text, recorder->gap_cause.text);
    }
}

/* Without a helper, only this much can be done. */
static __attribute__((noinline)) void mark_journals(void)
{
    static struct journal_list journals;
    struct error error;
    error_from_errno(&error, "cannot start a thread");
    tell_of_gap("a file", error.text);
    const char *directory = changes.leave.snapshot_directory.text;
    journals_list(directory, changes.newest, &journals, &error);
    for (size_t i = 0; i < journals.count; i++) {
        unlink(journal_file(directory, journals.ids[i], JOURNAL_WHOLE_MARK).text);
    }
}

static void record(struct request *request)
{
    int saved_errno = errno;
    /* No handler of the program's may run while its changes would go unseen. */
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    thread_is_ckptds = true;
    if (!helper_run(serve, request)) {
        mark_journals();
    }
    thread_is_ckptds = false;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    errno = saved_errno;
}

static int save_content(struct recorder *recorder, struct request *request)
{
    return recorder_save_content(recorder, request->at, request->path, request->start, request->end,
                                 &request->old_length);
}

/* Without asking a file server. Gives the type, which is zero if there is no such file. */
static mode_t identify(int at, const char *path, uint64_t *identity)
{
    int saved_errno = errno;
    struct statx status;
    int flags = AT_STATX_DONT_SYNC | (path ? 0 : AT_EMPTY_PATH);
    int result = statx(at, path ? path : "", flags, STATX_TYPE | STATX_INO, &status);
    errno = saved_errno;
    if (result < 0) {
        return 0;
    }
    *identity = io_identity_of(makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino);
    return status.stx_mode & S_IFMT;
}

static uint64_t block_subject(uint64_t identity, uint64_t index)
{
    return hash_u64(identity + index + 1);
}

/* Moves the start past the blocks that are known to be saved. */
static bool has_unsaved_blocks(uint64_t identity, struct request *request, uint64_t old_length)
{
    uint64_t end = request->end < old_length ? request->end : old_length;
    uint64_t ignored = 0;
    while (request->start < end &&
           known_get(block_subject(identity, request->start / JOURNAL_BLOCK_BYTES), &ignored)) {
        request->start += JOURNAL_BLOCK_BYTES - request->start % JOURNAL_BLOCK_BYTES;
    }
    return request->start < end;
}

static void note_content(uint64_t identity, struct request request)
{
    uint64_t old_length = 0;
    if (identity == changes.outputs[0] || identity == changes.outputs[1] ||
        (known_get(identity, &old_length) && !has_unsaved_blocks(identity, &request, old_length))) {
        return;
    }
    request.save = save_content;
    record(&request);
    known_put(identity, request.old_length);
    uint64_t end = request.end < request.old_length ? request.end : request.old_length;
    for (uint64_t index = request.start / JOURNAL_BLOCK_BYTES;
         request.start < end && index < entry_block_count(end); index++) {
        known_put(block_subject(identity, index), 0);
    }
}

/* It takes half as long as identify(), which a program that prints much would notice. */
static bool is_pipe_or_terminal(int fd)
{
    int saved_errno = errno;
    bool is_found = lseek(fd, 0, SEEK_CUR) < 0 && errno == ESPIPE;
    errno = saved_errno;
    return is_found;
}

bool change_note_write(int fd, int64_t offset, uint64_t size)
{
    uint64_t identity = 0;
    uint64_t old_length = 0;
    if ((fd <= STDERR_FILENO && is_pipe_or_terminal(fd)) ||
        identify(fd, NULL, &identity) != S_IFREG) {
        return false;
    }
    if (!changes_are_recorded() || (known_get(identity, &old_length) && old_length == 0)) {
        return true;
    }
    struct request request = {.at = fd};
    /* Linux appends even where a call gives an offset. */
    if (!(fcntl(fd, F_GETFL) & O_APPEND)) {
        request.start = (uint64_t)(offset == AT_POSITION ? lseek(fd, 0, SEEK_CUR) : offset);
        request.end = size < TO_THE_END - request.start ? request.start + size : TO_THE_END;
    }
    note_content(identity, request);
    return true;
}

bool change_note_range_at(int at, const char *path, uint64_t start, uint64_t end)
{
    uint64_t identity = 0;
    bool is_regular = identify(at, path, &identity) == S_IFREG;
    if (is_regular && changes_are_recorded()) {
        note_content(identity,
                     (struct request){.at = at, .path = path, .start = start, .end = end});
    }
    return is_regular;
}

bool change_note_range(int fd, uint64_t start, uint64_t end)
{
    return change_note_range_at(fd, NULL, start, end);
}

static int save_name(struct recorder *recorder, struct request *request)
{
    return recorder_save_name(recorder, request->at, request->path, request->fate, false);
}

void change_note_name(int at, const char *path, enum fate fate)
{
    if (changes_are_recorded() && path) {
        record(&(struct request){.save = save_name, .at = at, .path = path, .fate = fate});
    }
}

static int save_move(struct recorder *recorder, struct request *request)
{
    return recorder_save_move(recorder, request->at, request->path, request->to_at, request->to,
                              request->fate);
}

void change_note_move(int from_at, const char *from, int to_at, const char *to, enum fate to_fate)
{
    if (changes_are_recorded() && from && to) {
        record(&(struct request){.save = save_move,
                                 .at = from_at,
                                 .path = from,
                                 .to_at = to_at,
                                 .to = to,
                                 .fate = to_fate});
    }
}

static int save_created_name(struct recorder *recorder, struct request *request)
{
    return recorder_save_name(recorder, request->at, request->path, FATE_MOVES, true);
}

enum opening change_note_open(int at, const char *path, bool creates, bool truncates)
{
    uint64_t identity = 0;
    mode_t type = path ? identify(at, path, &identity) : S_IFDIR;
    if (type != 0 && type != S_IFREG) {
        return OPENING_SPECIAL;
    }
    if (type == 0 && creates && changes_are_recorded()) {
        record(&(struct request){.save = save_created_name, .at = at, .path = path});
        /* A file server may only now have told of it. */
        type = identify(at, path, &identity);
    }
    if (type == S_IFREG && truncates && changes_are_recorded()) {
        note_content(identity, (struct request){.at = at, .path = path, .end = TO_THE_END});
    }
    return type == 0 && creates ? OPENING_NEW : OPENING_OLD;
}

void change_note_created(int fd)
{
    uint64_t identity = 0;
    if (changes_are_recorded() && identify(fd, NULL, &identity) == S_IFREG) {
        known_put(identity, 0);
    }
}

static int save_nothing(struct recorder *recorder, struct request *request)
{
    recorder->subject = path_format("%s", request->path);
    return leave_covers(recorder->leave, request->path)
               ? 0
               : FAIL(&recorder->error, ENOTSUP, "%s", request->to);
}

void change_note_gap(const char *path, const char *reason)
{
    if (changes_are_recorded()) {
        record(&(struct request){.save = save_nothing, .path = path, .to = reason});
    }
}

/* No store to it can be seen, and it can grow or be made writable, so all that it may reach goes.
 */
void change_note_mapping(int flags, int fd, uint64_t offset)
{
    bool is_of_file = (flags & MAP_SHARED) && !(flags & MAP_ANONYMOUS);
    if (is_of_file && change_begin()) {
        if ((fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR) {
            change_note_range(fd, offset, TO_THE_END);
        }
        change_end();
    }
}
