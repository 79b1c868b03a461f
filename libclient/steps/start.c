#include "libclient/steps/start.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/path.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "config.h"
#include "libclient/launch/candidates.h"
#include "libclient/launch/launch.h"
#include "libclient/launch/occupancy.h"
#include "libclient/launch/preloads.h"
#include "libclient/platform/io.h"
#include "libclient/steps/keeper_link.h"
#include "libclient/steps/layer_switch.h"
#include "libclient/steps/progress.h"
#include "libclient/steps/verdict.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"

#define RESTORER CKPTD_PRIVATE_DIR "/ckpt-restorer"

static uint64_t program_hash;
static struct path program_directory; /* where this process started */

/* Its upper half stands for the program's name alone. */
static uint64_t hash_program(char *const *argv)
{
    const char *name = basename(argv[0]);
    return hash_bytes(name, strlen(name)) << 32 | (hash_words(argv) & UINT32_MAX);
}

bool start_is_same_program(uint64_t first_hash, uint64_t second_hash)
{
    return first_hash >> 32 == second_hash >> 32;
}

/* A later step of the script, which this job had not reached when it was interrupted. */
static bool is_another_jobs_step(const char *directory, const struct launch *launch)
{
    AUTO_STEPS struct steps steps;
    struct error ignored;
    if (steps_read(&steps, directory, &ignored) < 0 || steps_broken(&steps)) {
        return false;
    }
    bool has_begun_any = false;
    for (const struct step *step = steps.items; step < steps.items + steps.count; step++) {
        bool is_own = step->job_hash == steps_hash_job();
        if (is_own && step_ran(&steps, step, launch, launch_rank())) {
            return false;
        }
        has_begun_any |= is_own;
    }
    return has_begun_any;
}

/* The command line was written for the first attempt, and would undo all progress since. */
static void forget_wishes_if_relaunched(const char *directory, const struct launch *launch)
{
    if (!setting_is_on(SETTING_RELAUNCH) && count_or_zero(getenv("SLURM_RESTART_COUNT")) == 0) {
        return;
    }
    setting_unset(SETTING_FROM);
    if (setting_text(SETTING_FRESH) && !is_another_jobs_step(directory, launch)) {
        setting_unset(SETTING_FRESH);
    }
}

static int check_wanted(const char *directory, uint64_t wanted, struct error *error)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(directory, &ids, &count, error);
    if (result < 0 && result != -ENOENT && result != -ENOTDIR) {
        return result;
    }
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == wanted) {
            return 0;
        }
    }
    return FAIL(error, ENOENT,
                "%s has no snapshot %" PRIu64 "; 'ckptctl list' shows those that it has", directory,
                wanted);
}

void start_stop_preloading(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    if (!preloaded) {
        return;
    }
    char entries[strlen(preloaded) + 1];
    char kept[sizeof entries];
    memcpy(entries, preloaded, sizeof entries);
    kept[0] = '\0';
    char *end = kept;
    char *rest = NULL;
    for (char *entry = strtok_r(entries, ": ", &rest); entry; entry = strtok_r(NULL, ": ", &rest)) {
        if (!text_starts_with(basename(entry), LAYER_PREFIX) && !preloads_name_mpi(entry)) {
            end = stpcpy(stpcpy(end, end == kept ? "" : ":"), entry);
        }
    }
    if (*kept) {
        setenv("LD_PRELOAD", kept, 1);
    } else {
        unsetenv("LD_PRELOAD");
    }
}

void start_preloading_journal(void)
{
    const char *others = getenv("LD_PRELOAD");
    AUTO_FREE char *all =
        try_format(JOURNAL_LIBRARY "%s%s", others ? ":" : "", others ? others : "");
    if (!all || setenv("LD_PRELOAD", all, 1) < 0) {
        tell_user("warning: there is no memory to pass the journal on, so what the program's "
                  "commands do to files will not be rolled back");
    }
}

/* Such a command would keep the layer from the program, which would then run from its beginning. */
static bool sets_preload(char *const *argv)
{
    for (; *argv; argv++) {
        if (text_starts_with(*argv, "LD_PRELOAD=")) {
            return true;
        }
    }
    return false;
}

/* Whatever is the matter with the snapshots, the restorer will explain, before any wrapper runs. */
static struct start choose_restart(const char *directory, const struct launch *launch,
                                   char *const *argv)
{
    struct candidates candidates = {
        .directory = directory,
        .kind = STORE__KIND__KIND_REGIONS,
        .rank = launch_rank(),
    };
    struct error ignored;
    candidates_find(&candidates, launch, &ignored);
    const struct candidate *newest = candidates_first_undamaged(&candidates);
    struct start start = {.kind = newest && newest->is_good ? START_REGIONS : START_RESTORER};
    if (start.kind == START_RESTORER) {
        candidates_clear(&candidates);
        candidates.kind = STORE__KIND__KIND_IMAGE;
        candidates_find(&candidates, launch, &ignored);
        newest = candidates_first_undamaged(&candidates);
    }
    if (start.kind == START_RESTORER && newest && newest->is_good && !sets_preload(argv) &&
        newest->manifest->n_parts == launch_ranks((uint32_t)newest->manifest->n_parts) &&
        candidates.rank < newest->manifest->n_parts) {
        /* Zero in a snapshot without a journal, which could not undo what a wrapper does. */
        start.program_hash = candidates_guiding_part(&candidates, newest->manifest)->program_hash;
        if (start.program_hash != 0 && start.program_hash != hash_program(argv)) {
            start.kind = START_WRAPPER;
        }
    }
    candidates_clear(&candidates);
    return start;
}

/* A misspelt value must not pass for none: these two decide what becomes of the snapshots. */
static int read_wishes(uint64_t *is_fresh, uint64_t *wanted, struct error *error)
{
    /* Scripts write this for "the newest". */
    if (setting_text(SETTING_FROM) && strcmp(setting_text(SETTING_FROM), "0") == 0) {
        setting_unset(SETTING_FROM);
    }
    int result = setting_read(SETTING_FRESH, is_fresh, error);
    return result < 0 ? result : setting_read(SETTING_FROM, wanted, error);
}

static int follow_verdict(const struct question *question, char *const *argv, struct start *start,
                          struct error *error)
{
    const char *directory = question->steps->store;
    struct verdict verdict;
    int result = verdict_reach(question, &verdict, error);
    if (result < 0 || verdict.course == COURSE_RUN) {
        return result;
    }
    if (verdict.course != COURSE_CONTINUE) {
        start->kind = verdict.course == COURSE_SKIP ? START_FINISHED : START_REFUSED;
        start->step = verdict.step;
        return 0;
    }
    result = question->wanted > 0 ? check_wanted(directory, question->wanted, error) : 0;
    if (result < 0) {
        return result;
    }
    *start = choose_restart(directory, question->launch, argv);
    return start->kind == START_REGIONS ? setting_export(SETTING_FROM_REGIONS, "1", error) : 0;
}

int start_rank(const char *given, char *const *argv, const char *program, const struct feed *feed,
               struct start *start, struct error *error)
{
    *start = (struct start){.kind = START_PROGRAM};
    setting_unset(SETTING_FROM_REGIONS);
    struct launch launch = launch_describe(argv);
    uint64_t is_fresh = 0;
    uint64_t wanted = 0;
    struct path located = store_locate(given);
    const char *directory = located.text;
    int result = setting_export(SETTING_DIR, directory, error);
    if (result == 0) {
        forget_wishes_if_relaunched(directory, &launch);
        result = read_wishes(&is_fresh, &wanted, error);
    }
    if (result == 0) {
        result = launch_export(&launch, error);
    }
    if (result == 0) {
        result = feed_export(feed, error);
    }
    /* Now, since the program may well overwrite the running job's output before MPI_Init. */
    if (result == 0) {
        result = occupancy_check_free(directory, error);
    }
    if (result < 0 || is_fresh) {
        return result;
    }
    AUTO_STEPS struct steps steps;
    result = steps_read(&steps, directory, error);
    struct question question = {&steps, &launch, feed, program, wanted};
    return result < 0 ? result : follow_verdict(&question, argv, start, error);
}

int start_restorer(struct error *error)
{
    const char *directory = setting_text(SETTING_DIR);
    /* The restorer is the lower half, and must meet the bare MPI. */
    start_stop_preloading();
    execl(RESTORER, RESTORER, directory, (char *)NULL);
    return error_from_errno(error, "cannot continue from the snapshots in %s: cannot run " RESTORER,
                            directory);
}

static _Noreturn void fail(const struct error *error)
{
    tell_user("%s", error->text);
    _exit(EXIT_FAILURE);
}

/*
 * The restorer must not print into a file that it is rolling back. The wrapper's descriptor stays
 * open, under another number, for the program to share again: see resources/descriptors/streams.c.
 */
static void undo_redirection(int stream, const struct launch *launch)
{
    if (io_cached_type(stream) != S_IFREG && io_cached_type(stream) != S_IFCHR) {
        return;
    }
    if (io_identity(stream) == launch->streams[stream]) {
        return;
    }
    AUTO_CLOSE int original = keeper_open_stream(stream);
    AUTO_CLOSE int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    fcntl(stream, F_DUPFD, LAUNCH_STREAMS);
    dup2(io_identity(original) == launch->streams[stream] ? original : nothing, stream);
}

static _Noreturn void restore_in_place(void)
{
    struct launch launch;
    struct error error;
    launch_import(&launch);
    (void)!chdir(program_directory.text);
    undo_redirection(STDOUT_FILENO, &launch);
    undo_redirection(STDERR_FILENO, &launch);
    start_restorer(&error);
    fail(&error);
}

/* What `ckptctl exec` does, for a program that runs without it. */
static void start_by_itself(const char *directory, char **argv)
{
    struct start start;
    struct error error;
    struct feed feed = {.kind = FEED_UNRECORDED};
    if (start_rank(path_absolute(directory).text, argv, NULL, &feed, &start, &error) < 0) {
        fail(&error);
    }
    if (start.kind == START_FINISHED || start.kind == START_REFUSED) {
        _exit(start.kind == START_FINISHED ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    if (start.kind == START_RESTORER || start.kind == START_WRAPPER) {
        start_restorer(&error);
        fail(&error);
    }
}

bool start_linked_program(char **argv)
{
    layer_switch_at_start(argv);
    const char *directory = setting_text(SETTING_DIR);
    if (!directory) {
        return false;
    }
    program_hash = hash_program(argv);
    if (!getcwd(program_directory.text, sizeof program_directory.text)) {
        program_directory.text[0] = '\0';
    }
    if (!setting_text(SETTING_LAUNCH)) {
        start_by_itself(directory, argv);
    } else if (keeper_tell(KEEPER_STARTED, program_hash) == KEEPER_YES) {
        restore_in_place();
    }
    return true;
}

/* A wrapper may give its program other words each time, such as the name of a scratch directory. */
void start_before_mpi_init(void)
{
    if (keeper_tell(KEEPER_MPI_INIT, program_hash) == KEEPER_YES) {
        restore_in_place();
    }
    progress_note_program();
}

uint64_t start_program_hash(void)
{
    return program_hash;
}

const char *start_program_directory(const struct launch *launch)
{
    return strcmp(program_directory.text, launch->directory) == 0 ? "" : program_directory.text;
}

int start_check_wrapper(const char *first_directory, struct error *error)
{
    struct path here = {""};
    if (!*first_directory || !keeper_is_behind_wrapper() ||
        (getcwd(here.text, sizeof here.text) && strcmp(here.text, first_directory) == 0)) {
        return 0;
    }
    return REFUSE(error, EINVAL,
                  "the wrapper has started its program in %s, and would not find the results "
                  "there: the program goes on in %s. Have the wrapper use that directory",
                  here.text, first_directory);
}
