/* ckptctl supervise: runs a launcher, again after a crash, and stops its job on a warning. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "common/clock.h"
#include "common/must.h"
#include "common/values/duration.h"
#include "common/values/signals.h"
#include "libclient/launch/occupancy.h"
#include "libclient/store/catalog.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/jobs/attempt.h"
#include "tools/ckptctl/jobs/exec_words.h"
#include "tools/ckptctl/jobs/fallback.h"
#include "tools/ckptctl/jobs/last_flush.h"
#include "tools/ckptctl/jobs/orphans.h"
#include "tools/ckptctl/system/allocation.h"
#include "tools/ckptctl/system/forwarding.h"

#define DEFAULT_BACKOFF_NS (5 * NS_PER_S)
#define LONGEST_BACKOFF_NS (300 * NS_PER_S)
#define LONGEST_WAIT_FOR_ORPHANS_NS (3600 * NS_PER_S)

enum {
    DEFAULT_MOST_RESTARTS = 5
};

struct supervisor {
    const struct arguments *arguments;
    struct attempt_signals signals;
    const char *directory; /* NULL if it is not known */
    uint64_t identity;
    uint64_t launches;
    uint64_t restarts;     /* the relaunches that count against the limit */
    unsigned idle_crashes; /* in a row, without a new snapshot */
    struct fallback fallback;
    bool has_waited_for_orphans; /* since the last restart */
};

/* Both are zero if there is no snapshot. */
struct snapshot_range {
    uint64_t oldest;
    uint64_t newest;
};

static const char *find_directory(const struct arguments *arguments)
{
    const char *directory = exec_words_option(arguments->operands, "--dir");
    return directory ? directory : arguments_text(arguments, "dir");
}

static struct snapshot_range list_snapshots(const char *directory)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    struct error ignored;
    if (!directory || store_list(store_locate(directory).text, &ids, &count, &ignored) < 0 ||
        count == 0) {
        return (struct snapshot_range){0};
    }
    return (struct snapshot_range){ids[0], ids[count - 1]};
}

static void forward_number(enum setting setting, uint64_t number)
{
    AUTO_FREE char *text = must_format("%" PRIu64, number);
    forwarding_set(setting, number > 0 ? text : NULL);
}

/* `newest_before` is the snapshot that the launch found. */
static void note_crash(struct supervisor *supervisor, const struct attempt_result *result,
                       uint64_t newest_before)
{
    struct fallback *fallback = &supervisor->fallback;
    struct snapshot_range snapshots = list_snapshots(supervisor->directory);
    bool has_saved = snapshots.newest > newest_before;
    supervisor->idle_crashes = has_saved ? 0 : supervisor->idle_crashes + 1;
    if (has_saved) {
        fallback_note_progress(fallback);
    } else if (result->ending == ENDING_CRASHED && result->restored_from > 0 &&
               fallback_note_crash(fallback, result->restored_from, snapshots.oldest)) {
        complain("the job has crashed %u times from snapshot %" PRIu64
                 "; going back to an older one",
                 fallback->crashes, fallback->suspect);
    }
}

static uint64_t backoff_ns(const struct supervisor *supervisor)
{
    uint64_t span_ns = arguments_number(supervisor->arguments, "backoff");
    span_ns = span_ns > 0 ? span_ns : DEFAULT_BACKOFF_NS;
    for (unsigned i = 0; i < supervisor->idle_crashes && 2 * span_ns <= LONGEST_BACKOFF_NS; i++) {
        span_ns *= 2;
    }
    return span_ns;
}

/* Returns the signal that cut it short, or zero. */
static int pause_for(const struct supervisor *supervisor, uint64_t span_ns)
{
    struct timespec span = {(time_t)(span_ns / NS_PER_S), (long)(span_ns % NS_PER_S)};
    int number = TEMP_FAILURE_RETRY(sigtimedwait(&supervisor->signals.all, NULL, &span));
    return number > 0 ? number : 0;
}

/* For those that the relaunch could not end. Returns the signal that cut it short, or zero. */
static int wait_for_orphans(struct supervisor *supervisor)
{
    complain("ranks of the crashed job may still hold %s; waiting for them, which is no restart",
             supervisor->directory);
    supervisor->has_waited_for_orphans = true;
    struct path directory = store_locate(supervisor->directory);
    uint64_t deadline_ns = clock_now_ns() + LONGEST_WAIT_FOR_ORPHANS_NS;
    struct error ignored;
    int number = 0;
    /* Each look takes some seconds. */
    while (number == 0 && clock_now_ns() < deadline_ns &&
           occupancy_check_free(directory.text, &ignored) == -EBUSY) {
        number = pause_for(supervisor, 0);
    }
    return number;
}

static int give_up(const struct supervisor *supervisor, int status)
{
    last_flush_run(supervisor->arguments->operands, supervisor->directory);
    return status;
}

static enum exit_status leave_for_later(const struct supervisor *supervisor)
{
    last_flush_run(supervisor->arguments->operands, supervisor->directory);
    if (!arguments_has(supervisor->arguments, "requeue")) {
        complain("the job has stopped; the same command continues it");
        return EXIT_STOPPED;
    }
    const struct batch_system *system = allocation_requeuer();
    complain("the job has stopped; requeueing %s job %s", system->name, system->own_job());
    struct error error;
    if (system->requeue(&error) < 0) {
        complain("cannot requeue: %s; submit the job again to continue it", error.text);
        return EXIT_FAILED;
    }
    return EXIT_STOPPED;
}

static bool may_meet_orphans(const struct supervisor *supervisor)
{
    return supervisor->launches > 0 && !supervisor->has_waited_for_orphans &&
           supervisor->directory && orphans_may_hold(store_locate(supervisor->directory).text);
}

static struct attempt_result launch(struct supervisor *supervisor)
{
    forward_number(SETTING_RELAUNCH, supervisor->launches > 0 || allocation_is_rerun());
    forward_number(SETTING_RESTORE_BELOW, supervisor->fallback.bound);
    struct launch_alias alias = orphans_name_launch(supervisor->identity, supervisor->launches++);
    uint64_t start_timeout_ns = arguments_number(supervisor->arguments, "start-timeout");
    struct attempt_plan plan = {
        .launcher = (const char *const *)supervisor->arguments->operands,
        .alias = alias.text,
        .directory = supervisor->directory,
        .signals = &supervisor->signals,
        .start_timeout_ns = start_timeout_ns > 0 ? start_timeout_ns : NO_DEADLINE,
    };
    return attempt_run(&plan);
}

/* The caller frees it. */
static char *describe_crash(const struct attempt_result *result)
{
    return result->status == EXIT_DONE
               ? must_copy_text("the job did not finish, though its launcher exited with 0")
               : must_format("the job crashed with status %d", result->status);
}

/* Returns the signal that cut it short, or zero. */
static int back_off(struct supervisor *supervisor, const char *crash, uint64_t most_restarts)
{
    supervisor->has_waited_for_orphans = false;
    complain("%s; restart %" PRIu64 " of %" PRIu64 " in %s", crash, ++supervisor->restarts,
             most_restarts, duration_format(backoff_ns(supervisor)).text);
    return pause_for(supervisor, backoff_ns(supervisor));
}

static int supervise(struct supervisor *supervisor, uint64_t most_restarts)
{
    for (;;) {
        bool is_contested = may_meet_orphans(supervisor);
        uint64_t newest_before = list_snapshots(supervisor->directory).newest;
        struct attempt_result result = launch(supervisor);
        int failure = result.status != 0 ? result.status : EXIT_FAILED;
        switch (result.ending) {
        case ENDING_EXITED:
            return result.status == EXIT_DONE ? EXIT_DONE : give_up(supervisor, result.status);
        case ENDING_STOPPED:
            return leave_for_later(supervisor);
        case ENDING_CANCELLED:
            complain("the job was cancelled");
            return give_up(supervisor, failure);
        case ENDING_CRASHED:
        case ENDING_LOST:
            break;
        }
        AUTO_FREE char *crash = describe_crash(&result);
        bool was_kept_out = is_contested && !result.has_run;
        if (supervisor->restarts == most_restarts && !was_kept_out) {
            complain("%s; giving up after %" PRIu64 " restart%s", crash, most_restarts,
                     plural(most_restarts));
            return give_up(supervisor, failure);
        }
        if (result.was_warned) {
            complain("%s, and its time is nearly up", crash);
            return leave_for_later(supervisor);
        }
        note_crash(supervisor, &result, newest_before);
        int number = was_kept_out ? wait_for_orphans(supervisor)
                                  : back_off(supervisor, crash, most_restarts);
        if (number != 0 && sigismember(&supervisor->signals.warnings, number)) {
            return leave_for_later(supervisor);
        }
        if (number != 0) {
            complain("the job was cancelled");
            return give_up(supervisor, failure);
        }
    }
}

static enum exit_status run(const struct arguments *arguments)
{
    if (arguments_has(arguments, "requeue") && !allocation_requeuer()) {
        return usage_error(&supervise_command,
                           "--requeue works only inside a Slurm job or an LSF job");
    }
    struct supervisor supervisor = {.arguments = arguments, .directory = find_directory(arguments)};
    const char *warnings = arguments_text(arguments, "on-signal");
    struct error error;
    if (signals_parse(warnings ? warnings : "USR1", &supervisor.signals.warnings, &error) < 0) {
        return usage_error(&supervise_command, "--on-signal: %s", error.text);
    }
    supervisor.signals.all = supervisor.signals.warnings;
    static const int cancelling_signals[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(cancelling_signals); i++) {
        /* Under nohup, say, a signal is ignored, and blocking it would bring it back. */
        struct sigaction action;
        if (sigaction(cancelling_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            sigaddset(&supervisor.signals.all, cancelling_signals[i]);
        }
    }
    sigprocmask(SIG_BLOCK, &supervisor.signals.all, NULL);

    supervisor.identity = clock_now_ns();
    (void)!getrandom(&supervisor.identity, sizeof supervisor.identity, 0);
    bool is_limited = arguments_has(arguments, "max-restarts");
    return supervise(&supervisor, is_limited ? arguments_number(arguments, "max-restarts")
                                             : DEFAULT_MOST_RESTARTS);
}

static const struct command_option options[] = {
    {.name = "max-restarts",
     .kind = OPTION_COUNT,
     .placeholder = "N",
     .help = "Give up after this many. Default: 5"},
    {.name = "backoff",
     .kind = OPTION_DURATION,
     .placeholder = "TIME",
     .help = "The first pause before a restart. Default: 5s"},
    {.name = "start-timeout",
     .kind = OPTION_DURATION,
     .placeholder = "TIME",
     .help = "Relaunch a job that is not running after this long"},
    {.name = "requeue", .help = "Requeue the Slurm or LSF job when it has stopped"},
    {.name = "on-signal",
     .kind = OPTION_TEXT,
     .placeholder = "LIST",
     .help = "The batch system's warning signals. Default: USR1"},
    {.name = "dir",
     .kind = OPTION_TEXT,
     .placeholder = "DIR",
     .help = "exec's --dir, if a script hides it",
     .variable = "CKPTD_DIR"},
    {0},
};

const struct command supervise_command = {
    .syntax =
        {
            .name = "supervise",
            .operands = "[--] LAUNCHER [ARGUMENT...]",
            .least_operands = 1,
            .most_operands = SIZE_MAX,
            .runs_program = true,
            .options = options,
        },
    .summary = "Run a launcher, and run it again if its job crashes",
    .description =
        "Relaunches a job that crashed, never one that ended, stopped or was cancelled.\n"
        "If the job is twice restored from one snapshot and crashes, it goes back to the\n"
        "one before. On the batch system's warning it checkpoints and stops the job, and\n"
        "exits with 75.\n"
        "\n"
        "  #SBATCH --signal=B:USR1@300 --requeue --open-mode=append\n"
        "  exec ckptctl supervise --requeue -- \\\n"
        "      srun --mpi=pmix ckptctl exec --dir melt --interval 1h -- lmp -in in.melt\n",
    .run = run,
};
