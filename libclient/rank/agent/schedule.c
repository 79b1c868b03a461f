#include "libclient/rank/agent/schedule.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/map.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "common/values/duration.h"
#include "common/values/moment.h"
#include "common/values/signals.h"
#include "libclient/rank/agent/period.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/agent/stop_signal.h"

/* Until a checkpoint has been measured. Low, so that one is measured early. */
#define ASSUMED_COST_NS NS_PER_S
#define FIRST_RETRY_NS NS_PER_S
#define LONGEST_RETRY_NS (60 * NS_PER_S)
/* How long a round that is due waits for a lost daemon, before the user is told. */
#define DAEMON_GRACE_NS (5 * NS_PER_S)
#define LONGEST_SILENCE_NS (3600 * NS_PER_S)
/* A cause may name the calls that ranks are in, and so be a new one every time. */
#define MOST_EXTRA_COMPLAINTS 2
#define PERIODIC_FAILURE "a periodic checkpoint failed, and the job runs on"
#define SCHEDULE_TAG UINT64_MAX

enum request {
    REQUEST_NONE,
    REQUEST_PERIODIC,
    REQUEST_LAST
};

static struct schedule {
    uint64_t interval_ns; /* zero for the optimum */
    uint64_t mtbf_ns;
    uint64_t cost_ns;          /* the time that the program lost to the last one */
    uint64_t next_periodic_ns; /* NO_DEADLINE if there are none */
    uint64_t seen_snapshot;

    int signal_fd;
    uint64_t next_last_ns;
    uint64_t retry_ns;

    int ending_signal;     /* that would have ended the program, while the job is yet to be saved */
    uint64_t connected_ns; /* when the daemon was last known to be there */
    uint64_t signalled_ns;

    enum request unanswered;
    uint64_t failures; /* since the last snapshot */
    uint64_t complained_ns;
    unsigned extra_complaints; /* since the last that was due */
    struct error last_complaint;
} schedule;

static void warn(const char *what, const char *cause)
{
    tell_user("rank %d: %s: %s", session.setup.rank, what, cause);
}

static void plan_periodic(void)
{
    double period_ns = schedule.interval_ns > 0
                           ? (double)schedule.interval_ns
                           : period_optimum((double)schedule.cost_ns, (double)schedule.mtbf_ns);
    uint64_t now_ns = clock_now_ns();
    double chance = (double)hash_u64(now_ns) / (double)UINT64_MAX;
    schedule.next_periodic_ns =
        deadline_after(now_ns, (uint64_t)period_with_jitter(period_ns, chance));
}

static int read_interval(struct error *error)
{
    if (!setting_text(SETTING_INTERVAL)) {
        return 0;
    }
    if (setting_read(SETTING_INTERVAL, &schedule.interval_ns, error) < 0 ||
        setting_read(SETTING_MTBF, &schedule.mtbf_ns, error) < 0) {
        return -EINVAL;
    }
    plan_periodic();
    return 0;
}

static int read_deadline(struct error *error)
{
    const char *deadline = setting_text(SETTING_DEADLINE);
    if (!setting_text(SETTING_BEFORE_DEADLINE)) {
        return 0;
    }
    if (!deadline) {
        return FAIL(error, EINVAL, "CKPTD_DEADLINE is not set");
    }
    uint64_t margin_ns = 0;
    time_t now = time(NULL);
    time_t end = 0;
    if (setting_read(SETTING_BEFORE_DEADLINE, &margin_ns, error) < 0 ||
        moment_parse(deadline, now, &end, error) < 0) {
        return -EINVAL;
    }
    uint64_t left_ns = 0;
    if (end > now && __builtin_mul_overflow(end - now, NS_PER_S, &left_ns)) {
        return 0;
    }
    schedule.next_last_ns =
        deadline_after(clock_now_ns(), left_ns > margin_ns ? left_ns - margin_ns : 0);
    return 0;
}

static void check_flags(void)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        uint64_t is_on = 0;
        struct error error;
        if (settings[setting].kind == OPTION_FLAG && setting_read(setting, &is_on, &error) < 0) {
            warn("warning: taken as 0", error.text);
        }
    }
}

/* `ckptctl exec` has checked all this, but a program that links the layer does without it. */
static void read_settings(void)
{
    struct error error;
    bool came_through_exec = setting_text(SETTING_DAEMON_PROGRAM) != NULL;
    if (!came_through_exec && settings_check_names(launcher_environment(), &error) < 0) {
        warn("warning", error.text);
    }
    check_flags();
    if (read_interval(&error) < 0) {
        warn("no periodic checkpoints", error.text);
    }
    if (read_deadline(&error) < 0) {
        warn("no checkpoint before the deadline", error.text);
    }
    uint64_t timeout_ns = 0;
    if (setting_read(SETTING_TIMEOUT, &timeout_ns, &error) < 0 ||
        setting_read(SETTING_SAVE_TIMEOUT, &timeout_ns, &error) < 0) {
        warn("warning: the default holds", error.text);
    }
    const char *names = setting_text(SETTING_ON_SIGNAL);
    sigset_t signals;
    if (names && signals_parse(names, &signals, &error) < 0) {
        warn("no checkpoint on a signal", error.text);
    } else if (stop_signal_has_changed()) {
        warn("--on-signal is ignored", "a job keeps the signals that it was first started with");
    }
}

void schedule_start(void)
{
    schedule = (struct schedule){
        .cost_ns = ASSUMED_COST_NS,
        .next_periodic_ns = NO_DEADLINE,
        .seen_snapshot = session.last_snapshot,
        .signal_fd = stop_signal_listen(),
        .next_last_ns = NO_DEADLINE,
        .retry_ns = FIRST_RETRY_NS,
        .connected_ns = clock_now_ns(),
    };
    if (session.setup.rank == 0) {
        read_settings();
    }
}

static void send_trigger(enum request request)
{
    Wire__Trigger trigger = WIRE__TRIGGER__INIT;
    trigger.then_stop = request == REQUEST_LAST;
    trigger.unattended = true;
    trigger.timeout_ns = setting_number(SETTING_TIMEOUT);
    trigger.save_timeout_ns = setting_number(SETTING_SAVE_TIMEOUT);
    trigger.tag = SCHEDULE_TAG;
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_TRIGGER;
    message.trigger = &trigger;
    schedule.unanswered = request;
    session_send(&message);
}

static struct error describe_exposure(void)
{
    struct error exposure = {.text = "it has no snapshot"};
    if (session.last_snapshot > 0 && session.last_snapshot_unix_ns > 0) {
        error_format(&exposure, "its last snapshot is %s old",
                     duration_format(clock_age_ns(session.last_snapshot_unix_ns)).text);
    } else if (session.last_snapshot > 0) {
        error_format(&exposure, "its last snapshot is %" PRIu64, session.last_snapshot);
    }
    return exposure;
}

/*
 * One line is soon lost in a job's output, and one for each failure would flood it. So the same
 * cause is given again at the second, fourth, eighth failure and so on, and after an hour's
 * silence.
 */
static void note_failure(const char *what, const char *cause)
{
    struct error complaint;
    error_format(&complaint, "%s: %s", what, cause);
    uint64_t count = ++schedule.failures;
    bool is_due =
        (count & (count - 1)) == 0 || clock_now_ns() - schedule.complained_ns >= LONGEST_SILENCE_NS;
    bool is_news = strcmp(complaint.text, schedule.last_complaint.text) != 0 &&
                   schedule.extra_complaints < MOST_EXTRA_COMPLAINTS;
    if (!is_due && !is_news) {
        return;
    }
    schedule.extra_complaints = is_due ? 0 : schedule.extra_complaints + 1;
    schedule.last_complaint = complaint;
    schedule.complained_ns = clock_now_ns();
    if (count == 1) {
        warn(what, cause);
    } else {
        tell_user("rank %d: %s (%" PRIu64 " failures in a row, and %s): %s", session.setup.rank,
                  what, count, describe_exposure().text, cause);
    }
}

static void take_signal(void)
{
    int number = stop_signal_take(schedule.signal_fd);
    if (number == 0) {
        return;
    }
    schedule.next_last_ns = 0;
    bool means_to_end =
        number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
    if (means_to_end && schedule.ending_signal == 0) {
        schedule.ending_signal = number;
        schedule.signalled_ns = clock_now_ns();
    }
}

static uint64_t end_of_grace_ns(uint64_t due_ns)
{
    return deadline_after(due_ns > schedule.connected_ns ? due_ns : schedule.connected_ns,
                          DAEMON_GRACE_NS);
}

/* The agent wakes every second to look for its daemon, so this needs no deadline of its own. */
static void do_without_daemon(void)
{
    if (clock_now_ns() >= end_of_grace_ns(schedule.next_periodic_ns)) {
        note_failure(PERIODIC_FAILURE, "its daemon has gone, and is not back");
        plan_periodic();
    }
    int number = schedule.ending_signal;
    if (number != 0 && clock_now_ns() >= end_of_grace_ns(schedule.signalled_ns)) {
        tell_user("rank %d: the job cannot be saved without a daemon, so SIG%s goes to the program",
                  session.setup.rank, sigabbrev_np(number));
        schedule.ending_signal = 0;
        stop_signal_pass_on(number);
    }
}

void schedule_advance(void)
{
    take_signal();
    /* The period counts from the last snapshot, whoever asked for it. */
    if (session.last_snapshot != schedule.seen_snapshot) {
        schedule.seen_snapshot = session.last_snapshot;
        schedule.failures = 0;
        if (schedule.next_periodic_ns != NO_DEADLINE) {
            plan_periodic();
        }
    }
    if (!session_is_connected()) {
        do_without_daemon();
        return;
    }
    schedule.connected_ns = clock_now_ns();
    if (clock_now_ns() >= schedule_deadline_ns()) {
        send_trigger(clock_now_ns() >= schedule.next_last_ns ? REQUEST_LAST : REQUEST_PERIODIC);
    }
}

static void plan_retry(void)
{
    schedule.next_last_ns = clock_now_ns() + schedule.retry_ns;
    schedule.retry_ns =
        2 * schedule.retry_ns < LONGEST_RETRY_NS ? 2 * schedule.retry_ns : LONGEST_RETRY_NS;
}

void schedule_take_result(const Wire__RoundResult *round)
{
    if (round->tag != SCHEDULE_TAG) {
        return;
    }
    bool is_ok = round->outcome == WIRE__OUTCOME__OUTCOME_OK;
    const char *cause = round->error;
    if (schedule.unanswered == REQUEST_LAST) {
        plan_retry();
        if (!is_ok) {
            note_failure("the job was to be saved and stopped, and runs on until that works",
                         cause);
        }
    } else if (schedule.unanswered == REQUEST_PERIODIC) {
        if (is_ok) {
            uint64_t lost_ns = round->paused_ns + session.setup.saver->background_ns();
            schedule.cost_ns = lost_ns < round->total_ns ? lost_ns : round->total_ns;
        } else {
            note_failure(PERIODIC_FAILURE, cause);
        }
        plan_periodic();
    }
    schedule.unanswered = REQUEST_NONE;
}

void schedule_lose_result(void)
{
    schedule.unanswered = REQUEST_NONE;
}

uint64_t schedule_deadline_ns(void)
{
    if (schedule.unanswered != REQUEST_NONE || !session_is_connected()) {
        return NO_DEADLINE;
    }
    return schedule.next_last_ns < schedule.next_periodic_ns ? schedule.next_last_ns
                                                             : schedule.next_periodic_ns;
}

int schedule_fd(void)
{
    return schedule.signal_fd;
}
