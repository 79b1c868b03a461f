#include "tools/ckptctl/keeper/keeper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/launch/attempt_record.h"
#include "libclient/launch/exits.h"
#include "libclient/platform/io.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/keeper/heir.h"
#include "tools/ckptctl/keeper/output_file.h"
#include "tools/ckptctl/keeper/read_files.h"
#include "tools/ckptctl/keeper/relay.h"
#include "tools/ckptctl/keeper/replay.h"
#include "tools/ckptctl/keeper/requests.h"
#include "tools/ckptctl/keeper/scribe.h"
#include "tools/ckptctl/keeper/signals.h"
#include "tools/ckptctl/keeper/standard_input.h"

#define PARENT_CHECK_PERIOD_NS NS_PER_S
/* How long a command may run before the user hears that it has no MPI yet. */
#define MPI_INIT_WARNING_NS (60 * NS_PER_S)
/* For what a wrapper has left in the background, such as a tee, to print its last. */
#define STRAGGLERS_TIMEOUT_NS (200 * NS_PER_MS)
#define FINISHED_WRITE_TIMEOUT_NS (60 * NS_PER_S)
#define FAILED_WRITE_TIMEOUT_NS NS_PER_S

enum watched {
    WATCHED_SIGNALS,
    WATCHED_REQUESTS,
    WATCHED_SURPLUS_INPUT,
    WATCHED_RELAY,
    WATCHED_COUNT = WATCHED_RELAY + RELAY_POLL_COUNT,
};

struct keeper {
    const struct keeper_plan *plan;
    struct launch launch;
    pid_t child;
    pid_t launcher; /* its own parent */
    struct pollfd watched[WATCHED_COUNT];
    uint64_t warning_ns;
};

/* What makes a process the rank. */
static const char *describe_joining(void)
{
    return launch_is_serial() ? "made way for its program with exec"
                              : "called MPI_Init under ckptd's layer";
}

static uint64_t earlier(uint64_t first_ns, uint64_t second_ns)
{
    return first_ns < second_ns ? first_ns : second_ns;
}

/* As rank/agent/supervision.c does for a rank without a keeper. Gives the time of the next look. */
static uint64_t end_if_orphaned(struct keeper *keeper)
{
    if (!setting_text(SETTING_SUPERVISOR) || keeper->launcher == 0) {
        return NO_DEADLINE;
    }
    if (getppid() != keeper->launcher) {
        tell_user("rank %" PRIu32 " has lost its launcher, and ends so that the job can be "
                  "relaunched",
                  launch_rank());
        kill(keeper->child, SIGKILL);
        keeper->launcher = 0;
    }
    return clock_now_ns() + PARENT_CHECK_PERIOD_NS;
}

static uint64_t warn_if_unprotected(struct keeper *keeper)
{
    if (clock_now_ns() >= keeper->warning_ns) {
        keeper->warning_ns = NO_DEADLINE;
        if (!requests_story()->has_met_mpi) {
            tell_user("warning: %s has not yet %s, and cannot be checkpointed until it does",
                      keeper->plan->argv[0], describe_joining());
        }
    }
    return keeper->warning_ns;
}

/* A launcher whose pipe fills up may give the job up. */
static void discard_surplus_input(struct pollfd *input)
{
    static char bytes[65536];
    if (input->revents && read(input->fd, bytes, sizeof bytes) <= 0) {
        input->fd = -1;
    }
}

/* Returns the child's status from wait(). */
static int serve(struct keeper *keeper)
{
    struct pollfd *watched = keeper->watched;
    uint64_t signals_due_ns = 0;
    for (;;) {
        if (watched[WATCHED_SIGNALS].revents || clock_now_ns() >= signals_due_ns) {
            int status = 0;
            signals_due_ns = signals_advance(keeper->child);
            if (waitpid(keeper->child, &status, WNOHANG) > 0) {
                return status;
            }
        }
        uint64_t deadline_ns = earlier(signals_due_ns, relay_watch(&watched[WATCHED_RELAY]));
        deadline_ns = earlier(deadline_ns, end_if_orphaned(keeper));
        deadline_ns = earlier(deadline_ns, warn_if_unprotected(keeper));
        uint64_t now_ns = clock_now_ns();
        struct timespec left =
            deadline_as_timespec(deadline_ns > now_ns ? deadline_ns - now_ns : 0);
        ppoll(watched, WATCHED_COUNT, deadline_ns == NO_DEADLINE ? NULL : &left, NULL);

        relay_advance(&watched[WATCHED_RELAY]);
        discard_surplus_input(&watched[WATCHED_SURPLUS_INPUT]);
        if (watched[WATCHED_REQUESTS].revents) {
            requests_serve();
        }
    }
}

/* The exit comes last: a step that is finished has all the rest on record. */
static int record_finish(const struct keeper *keeper, struct error *error)
{
    const struct rank_story *story = requests_story();
    const char *store = keeper->plan->store;
    int result = story->has_step ? read_files_record(&story->step, error) : 0;
    if (result == 0 && story->has_step && standard_input_came_late()) {
        struct step step = story->step;
        step.feed.kind = step.feed.kind == FEED_NONE ? FEED_ENDLESS : step.feed.kind;
        result = step_write(store, &step, error);
    }
    return result < 0
               ? result
               : exits_record(store, &keeper->launch, launch_rank(), story->finished_ranks, error);
}

/* Gives the status that the keeper is to end with. */
static int judge(const struct keeper *keeper, int status)
{
    const struct rank_story *story = requests_story();
    const char *command = keeper->plan->argv[0];
    bool speaks = launch_rank() == 0;
    if (story->awaits_program && WIFEXITED(status)) {
        tell_user("rank %" PRIu32 ": cannot continue from %s: %s has ended without starting the "
                  "program that was saved. A wrapper runs again at a restart, among its own files",
                  launch_rank(), keeper->plan->store, command);
        return status != 0 ? status : W_EXITCODE(EXIT_FAILURE, 0);
    }
    if (status != 0 || story->has_met_mpi || !keeper->plan->expects_mpi) {
        return status;
    }
    if (setting_is_on(SETTING_REQUIRE)) {
        tell_user("rank %" PRIu32 ": checkpoints are required, and %s has never %s", launch_rank(),
                  command, describe_joining());
        return W_EXITCODE(EXIT_FAILURE, 0);
    }
    if (speaks) {
        tell_user("warning: %s ran without checkpoints: it never %s", command, describe_joining());
    }
    return status;
}

static _Noreturn void conclude(const struct keeper *keeper, int status)
{
    requests_serve();
    relay_close_ranks_ends();
    bool has_ended = relay_run_to_end(clock_now_ns() + STRAGGLERS_TIMEOUT_NS);
    output_file_end();
    bool is_finished = status == 0 && requests_story()->finished_ranks > 0;
    /* An image of an earlier release records its exit by itself. */
    if (status == 0) {
        scribe_add(RECORD_END, 0, NULL, 0);
    }
    scribe_wait(is_finished ? FINISHED_WRITE_TIMEOUT_NS : FAILED_WRITE_TIMEOUT_NS);
    struct error error;
    if (is_finished && record_finish(keeper, &error) < 0) {
        tell_user("rank %" PRIu32 ": cannot record the run as finished: %s", launch_rank(),
                  error.text);
    }
    status = judge(keeper, status);
    signals_end_witness();
    heir_hand_over(has_ended);
    if (status == W_EXITCODE(EXIT_STOPPED, 0)) {
        heir_wait_for_other_ranks();
    }
    signals_end_like(status);
}

static int become_child(const struct keeper *keeper, pid_t parent, struct error *error)
{
    /* SIGKILL cannot be passed on. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) {
        _exit(EXIT_FAILURE);
    }
    dup2(relay_ranks_end(STDOUT_FILENO), STDOUT_FILENO);
    dup2(relay_ranks_end(STDERR_FILENO), STDERR_FILENO);
    signals_restore();
    struct launch launch = keeper->launch;
    for (int stream = 0; stream < LAUNCH_STREAMS; stream++) {
        launch.streams[stream] = io_identity(stream);
    }
    return launch_export(&launch, error);
}

static int prepare(struct keeper *keeper, struct error *error)
{
    const struct keeper_plan *plan = keeper->plan;
    read_files_open(plan->store, keeper->launch.directory);
    read_files_add_program(plan->program, keeper->launch.command_hash);
    int result = output_file_open(plan->store, plan->start.kind != START_PROGRAM, error);
    if (result == 0) {
        result = relay_open(error);
    }
    int requests_fd = result < 0 ? result : requests_open(plan->store, &plan->start, error);
    if (requests_fd < 0) {
        return requests_fd;
    }
    keeper->watched[WATCHED_REQUESTS] = (struct pollfd){.fd = requests_fd, .events = POLLIN};
    keeper->watched[WATCHED_SURPLUS_INPUT] =
        (struct pollfd){.fd = standard_input_bypass_launcher(), .events = POLLIN};
    keeper->watched[WATCHED_SIGNALS] = (struct pollfd){.fd = signals_open(), .events = POLLIN};
    return keeper->watched[WATCHED_SIGNALS].fd < 0
               ? error_from_errno(error, "cannot watch for signals")
               : 0;
}

/* Otherwise one of the keeper's own descriptors would take such a number. */
static void fill_closed_streams(void)
{
    for (int stream = 0; stream < LAUNCH_STREAMS; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            (void)!open("/dev/null", O_RDWR);
        }
    }
}

int keeper_start(const struct keeper_plan *plan, struct error *error)
{
    fill_closed_streams();
    struct keeper keeper = {
        .plan = plan,
        .launch = launch_describe(plan->argv),
        .launcher = plan->launcher,
        .warning_ns = plan->expects_mpi && launch_rank() == 0 ? clock_now_ns() + MPI_INIT_WARNING_NS
                                                              : NO_DEADLINE,
    };
    int result = prepare(&keeper, error);
    if (result < 0) {
        return result;
    }
    heir_prepare();
    pid_t own = getpid();
    keeper.child = fork();
    if (keeper.child <= 0) {
        return keeper.child == 0 ? become_child(&keeper, own, error)
                                 : error_from_errno(error, "cannot start the rank");
    }
    heir_name_child(keeper.child);
    /* After the child, or it would vouch for signals that the child has missed. */
    signals_start_witness();
    prctl(PR_SET_NAME, "ckpt-keeper");
    conclude(&keeper, serve(&keeper));
}

void keeper_skip(const char *store, uint64_t number)
{
    /* Or a later step that is unfinished would make a supervisor take this launch for lost. */
    if (setting_text(SETTING_SUPERVISOR) && launch_rank() == 0) {
        attempt_record_write(store, setting_text(SETTING_SUPERVISOR),
                             (struct attempt_record){.stage = ATTEMPT_FINALIZED});
    }
    AUTO_STEPS struct steps steps;
    struct error ignored;
    if (setting_text(SETTING_OUTPUT) || steps_read(&steps, store, &ignored) < 0) {
        return;
    }
    for (const struct step *step = steps.items; step < steps.items + steps.count; step++) {
        if (step->number == number && launch_rank() < step->ranks) {
            replay_run(step, ENTRY_LAUNCH, 0);
        }
    }
}
