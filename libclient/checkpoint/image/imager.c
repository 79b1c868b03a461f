/* The imager as the rest of the library sees it, from the program's start to its exit. */
#include "libclient/checkpoint/image/imager.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/text.h"
#include "libclient/checkpoint/core/directory.h"
#include "libclient/checkpoint/image/capture.h"
#include "libclient/checkpoint/image/churn.h"
#include "libclient/checkpoint/image/pinned.h"
#include "libclient/hooks/hook.h"
#include "libclient/hooks/places/translation.h"
#include "libclient/hooks/reading.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/library_path.h"
#include "libclient/platform/register_state.h"
#include "libclient/platform/watch/descriptor_watch.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/split/first_mpi.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/descriptors/name_services.h"
#include "libclient/resources/files/mpi_files.h"
#include "libclient/resources/memory/room.h"
#include "libclient/resources/process/attributes.h"
#include "libclient/resources/process/children.h"
#include "libclient/resources/process/freezer.h"
#include "libclient/resources/process/signals.h"
#include "libclient/resources/resources.h"
#include "libclient/steps/start.h"
#include "libclient/store/catalog.h"

/* Long enough for a passing thing, such as a name lookup's socket, to have gone. */
#define SECOND_LOOK_US 20000
/* With less memory than this, the way makes no difference that anyone would feel. */
#define LEAST_WORTH_COPYING (UINT64_C(32) << 20)

static struct {
    bool is_wanted;
    bool is_finalized;
    struct error unsupported; /* empty if this system can take images */

    struct writer *writer; /* of the capture under way, or NULL */
    uint64_t expected_bytes;
    bool wants_copy; /* for the next capture */

    /* The last file that this process made durable. */
    uint64_t saved_snapshot;
    Store__Part saved_part; /* without its lists */
} imager;

void imager_note_exit(int status)
{
    if (status == 0 && imager.is_finalized && !signals_prompted_stop()) {
        directory_record_exit();
    }
}

static void at_exit(int status, void *unused)
{
    (void)unused;
    imager_note_exit(status);
}

static __attribute__((constructor)) void load(int argc, char **argv)
{
    imager.is_wanted = argc > 0 && start_linked_program(argv);
    if (!imager.is_wanted) {
        return;
    }
    register_state_stop_signing();
    changes_set_in_wrapper(true);
    hooks_start(&imager.unsupported);
    mapping_observer = change_note_mapping;
    first_mpi_note_launcher();
    attributes_prepare();
    signals_begin_watching();
    on_exit(at_exit, NULL);
}

static void become_rank(void)
{
    start_before_mpi_init();
    changes_set_in_wrapper(false);
    /* A rank that runs from its beginning has no snapshot behind it. */
    changes_begin_journal(0);
    start_preloading_journal();
    capture_prepare(&imager.unsupported);
}

static void begin_watching(void)
{
    half_note_main_thread();
    children_begin_watching();
    room_measure_mpi();
}

void imager_before_mpi_init(void)
{
    if (imager.is_wanted) {
        become_rank();
        first_mpi_before_init();
    }
}

void imager_after_mpi_init(void)
{
    if (imager.is_wanted) {
        first_mpi_after_init(&imager.unsupported);
        begin_watching();
        directory.mpi_library = first_mpi_library();
        directory.mpi_is_on_library_path = library_path_has(directory.mpi_library);
    }
}

void imager_begin_without_mpi(void)
{
    if (imager.is_wanted) {
        become_rank();
        begin_watching();
    }
}

void imager_mpi_finalized(void)
{
    imager.is_finalized = true;
}

int imager_track_file(const char *absolute_path, int open_flags)
{
    reading_note_open(AT_FDCWD, absolute_path, open_flags);
    return mpi_files_track(absolute_path, open_flags);
}

void imager_untrack_file(int handle)
{
    mpi_files_untrack(handle);
}

void imager_track_memory(struct lent_memory *memory)
{
    lent_memory_add(memory);
}

void imager_untrack_memory(struct lent_memory *memory)
{
    lent_memory_remove(memory);
}

bool imager_has_journal(void)
{
    return changes_are_recorded();
}

struct path imager_locate(const char *path)
{
    return translation_follow(path);
}

void imager_note_name(const char *path)
{
    if (change_begin()) {
        TRANSLATE(path);
        change_note_name(AT_FDCWD, path, FATE_GOES);
        change_end();
    }
}

void imager_note_write(const char *path, uint64_t start, uint64_t end)
{
    if (changes_are_recorded() && change_begin()) {
        TRANSLATE(path);
        if (!change_note_range_at(AT_FDCWD, path, start, end) && access(path, F_OK) < 0) {
            change_note_gap(path, "it lost that name while it was open in MPI");
        }
        change_end();
    }
}

int imager_check_support(struct error *error)
{
    return imager.unsupported.text[0] ? FAIL(error, ENOTSUP, "%s", imager.unsupported.text) : 0;
}

static bool is_the_programs(int fd)
{
    if (half_owns_fd(fd)) {
        return false;
    }
    struct lower_half *lower = half_lower();
    if (lower) {
        return !HALF_CALL(lower->owns_descriptor(fd));
    }
    /* libc goes on using what it has opened for the first MPI. */
    return !descriptor_is_claimed(fd) || name_services_have_descriptor(fd);
}

static struct scan begin_scan(struct arena *arena, struct error *error)
{
    return (struct scan){
        .arena = arena,
        .launch = &directory.launch,
        .file_limit_bytes = directory.file_limit_bytes,
        .leave = changes_leave(),
        .has_several_nodes = session.several_nodes,
        .is_restarted = half_restarted,
        .is_programs_descriptor = is_the_programs,
        .error = error,
    };
}

static bool look_for_blocker(struct error *reason)
{
    struct scan scan = begin_scan(arena_create(), reason);
    scan.is_forecast = true;
    bool found = scan.arena && resources_scan(&scan) < 0 && reason->class == ERROR_REFUSED;
    arena_destroy(scan.arena);
    return found;
}

static bool find_blocker(struct error *reason)
{
    if (!look_for_blocker(reason)) {
        return false;
    }
    usleep(SECOND_LOOK_US);
    return look_for_blocker(reason);
}

/* A new arena has room for all of this. */
static struct writer *create_writer(struct arena *arena, uint64_t snapshot)
{
    struct writer *writer = arena_alloc(arena, 1, sizeof *writer);
    *writer = (struct writer){
        .scan = begin_scan(arena, arena_alloc(arena, 1, sizeof(struct error))),
        .directory = arena_copy_text(arena, directory.path),
        .place = directory_place_part(arena, snapshot),
        .lock_fd = directory.lock_fd,
        .snapshot = snapshot,
        .rank = directory.rank,
        .compresses = directory.compresses,
        .part = directory_new_part(),
    };
    if (directory.is_incremental && imager.saved_snapshot > 0) {
        struct path previous = store_part_path(directory.path, imager.saved_snapshot,
                                               SNAPSHOT_COMMITTED, directory.rank);
        writer->previous_path = arena_copy_text(arena, previous.text);
        writer->previous_part = imager.saved_part;
    }
    return writer;
}

/* A file that has been reported durable is rank 0's to commit or remove. */
static void end_writer(bool keeps_file)
{
    struct writer *writer = imager.writer;
    imager.writer = NULL;
    if (!writer) {
        return;
    }
    if (!keeps_file) {
        changes_forget_journal(writer->snapshot);
    }
    mapping_may_be_wiped |= writer->scan.has_missed_wiped_memory;
    bool has_ended = writer_end(writer);
    if (!keeps_file) {
        spool_remove(writer->place);
    }
    if (has_ended) {
        arena_destroy(writer->scan.arena);
    }
}

/* Says once why the job's pauses are longer than the user may expect. */
static void explain_writing_in_place(void)
{
    static bool has_explained;
    if (directory.rank == 0 && !has_explained) {
        has_explained = true;
        tell_user("the job waits while its snapshots are written, because there is "
                  "too little memory to fork, or some that cannot be forked");
    }
}

static void prefault(uint64_t deadline_ns)
{
    uint64_t bytes = staging_program_bytes();
    imager.wants_copy = !directory.stays_still && !directory.writes_in_place &&
                        bytes >= LEAST_WORTH_COPYING && !staging_addresses_are_limited() &&
                        churn_favours_copy();
    if (imager.wants_copy) {
        staging_prepare(bytes, deadline_ns);
    } else {
        staging_drop();
    }
}

static enum writer_way choose_way(void)
{
    bool wants_copy = imager.wants_copy;
    imager.wants_copy = false;
    if (pinned_pages_forbid_fork()) {
        return WAY_IN_PLACE;
    }
    /* A copy that finds no room is given up by itself. */
    if (wants_copy) {
        return WAY_COPY;
    }
    return staging_has_room() ? WAY_FORK : WAY_IN_PLACE;
}

static enum capture_result capture(uint64_t snapshot, struct error *error)
{
    end_writer(false);
    struct arena *arena = arena_create();
    if (!arena) {
        error_from_errno(error, "cannot take an image");
        return CAPTURE_FAILED;
    }
    struct writer *writer = create_writer(arena, snapshot);
    uint64_t private_bytes = staging_program_bytes();
    enum writer_way way = choose_way();
    changes_begin_journal(snapshot);
    enum capture_result result = capture_process(writer, way);
    if (result == CAPTURE_RESTORED) {
        imager.saved_snapshot = 0;
        return result;
    }
    imager.writer = writer;
    imager.expected_bytes = private_bytes + writer->scan.whole_bytes;
    if (result != CAPTURE_STARTED) {
        /* The writer is left for abandon(), which may have to wait, and so comes after the thaw. */
        *error = *writer->scan.error;
        changes_forget_journal(snapshot);
    } else if (writer->is_in_place && !directory.writes_in_place) {
        explain_writing_in_place();
    }
    return result;
}

static int current_writer_fd(void)
{
    return imager.writer && imager.writer->pid > 0 ? writer_fd(imager.writer) : -1;
}

/* Returns as poll_writer() does. */
static int report_part(const struct writer *writer, Wire__SavedPart *report, struct error *error)
{
    int result = directory_report_part(&writer->part, report, error);
    if (result < 0) {
        return result;
    }
    directory.writer_cpu_ns = writer->is_in_place ? 0 : writer->cpu_ns;
    imager.saved_snapshot = writer->snapshot;
    imager.saved_part = writer->part;
    imager.saved_part.n_claims = 0;
    imager.saved_part.n_shares = 0;
    return 1;
}

static int poll_writer(struct save_status *status, struct error *error)
{
    struct writer *writer = imager.writer;
    if (!writer) {
        return FAIL(error, EINVAL, "no image is being written");
    }
    int result = writer_poll(writer);
    status->written_bytes = writer->progress_bytes;
    bool is_short = result == 0 && status->written_bytes < imager.expected_bytes;
    status->total_bytes = is_short ? imager.expected_bytes : status->written_bytes;
    if (result < 0) {
        *error = *writer->scan.error;
    } else if (result > 0) {
        result = report_part(writer, &status->part, error);
    }
    if (result != 0) {
        end_writer(result > 0);
    }
    return result;
}

static void abandon(void)
{
    end_writer(false);
    directory_discard();
}

const struct saver *imager_saver(void)
{
    static const struct saver saver = {
        .find_blocker = find_blocker,
        .has_young_child = children_include_young,
        .prepare = directory_prepare,
        .prefault = prefault,
        .adopt_thread = changes_exempt_thread,
        .set_deadline = freezer_set_deadline,
        .freeze = capture_freeze,
        .is_frozen = freezer_is_holding,
        .thaw = freezer_thaw,
        .capture = capture,
        .writer_fd = current_writer_fd,
        .poll_writer = poll_writer,
        .commit = directory_commit,
        .abandon = abandon,
    };
    return &saver;
}
