#include "libclient/mpi/drain/drain.h"

#include <stdio.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "common/text.h"
#include "common/values/size.h"
#include "libclient/mpi/objects/environment.h"
#include "libclient/mpi/objects/file.h"
#include "libclient/mpi/objects/op.h"
#include "libclient/mpi/requests/control.h"
#include "libclient/mpi/requests/progress.h"
#include "libclient/mpi/requests/synchronous.h"
#include "libclient/mpi/windows/settling.h"
#include "libclient/rank/agent/events.h"

/* Then the thread looks up, to see whether the round has ended. */
enum {
    MOST_PROBES_PER_TURN = 4096
};

enum stage {
    STAGE_MATCHING, /* taking envelopes, until the quota is met */
    STAGE_PULLING,  /* moving payloads, in both directions */
    STAGE_DONE,
};

static struct {
    uint64_t limit_bytes;
    bool has_bad_limit;
    struct error bad_limit;

    uint64_t round; /* that the rest is about */
    enum stage stage;
    uint64_t held_messages_before;
    uint64_t held_bytes_before;
} drain;

void drain_open(void)
{
    messages_open();
    drain.round = 0;
    drain.has_bad_limit =
        setting_read(SETTING_STASH_LIMIT, &drain.limit_bytes, &drain.bad_limit) < 0;
    if (drain.has_bad_limit && job.rank == 0) {
        tell_user("%s; the job runs on, and cannot be checkpointed", drain.bad_limit.text);
    }
}

/* False if there is no memory. */
static bool announce(uint64_t round)
{
    if (control_unsettled_round == round) {
        return true;
    }
    /* Every rank has stopped for this round, so none is still draining an earlier one. */
    control_set_unsettled_round(0);
    if (synchronous_envelopes.count > 0 && !synchronous_give_notice(round)) {
        return false;
    }
    if (!settling_give_notice(round)) {
        return false;
    }
    control_set_unsettled_round(round);
    return true;
}

static size_t count_finishing(unsigned kinds)
{
    size_t count = 0;
    LIST_FOR_EACH (link, &requests.finishing) {
        count += (kinds >> CONTAINER_OF(link, struct request, link)->kind) & 1;
    }
    return count;
}

/*
 * Nobody can test the sends of a thread that is inside a collective. But it lets them progress, and
 * their receivers' drains see them through.
 */
static bool has_nothing_in_flight(const struct delegated_task *task)
{
    bool has_requests = task->is_in_collective ? count_finishing(~(1U << REQUEST_SEND)) > 0
                                               : !list_is_empty(&requests.finishing);
    return !has_requests && messages_are_stored() && control_is_flushed() &&
           !synchronous_awaits_answers() && settling_is_done();
}

/* A nonblocking reduction may call the program's function. */
bool drain_allows_stand_in(void)
{
    return !events_have_drain() && (!ops_exist() || count_finishing(1U << REQUEST_OPAQUE) == 0);
}

bool drain_is_needless(const struct delegated_task *task)
{
    if (task->kind == TASK_SERVE) {
        return false;
    }
    if (task->kind == TASK_ANNOUNCE) {
        if (synchronous_envelopes.count == 0 && settling_is_needless()) {
            announce(task->round);
        }
        return control_unsettled_round == task->round;
    }
    return counter_read(&message_counters.received) == task->quota && has_nothing_in_flight(task) &&
           !drain.has_bad_limit && !(task->saving && files_use_shared_positions());
}

/* Messages past the limit stay with the MPI, and are received from there. */
static int check_limit(uint64_t more_bytes, struct error *error)
{
    uint64_t bytes = messages.stored_bytes + more_bytes;
    LIST_FOR_EACH (link, &messages.matched) {
        bytes += status_bytes(&CONTAINER_OF(link, struct message, link)->status);
    }
    if (bytes > drain.limit_bytes) {
        return FAIL(error, ENOSPC,
                    "would have to stash %s of messages in flight, and its limit is %s; raise "
                    "that with CKPTD_STASH_LIMIT",
                    size_format(bytes).text, size_format(drain.limit_bytes).text);
    }
    return 0;
}

static int fail_for_stray_message(struct error *error)
{
    return FAIL(error, ECANCELED, "received a message from a rank that had run on");
}

static int describe_probe(int result, const struct comm *comm, struct error *error)
{
    if (result == MPI_ERR_NO_MEM) {
        return NO_MEMORY(error, "to stash a message");
    }
    if (result != MPI_SUCCESS) {
        return FAIL(error, EIO, "could not probe %s: the MPI gave error %d", comm->counter.name,
                    result);
    }
    return 0;
}

/* Its pull begins at once, so what would forbid that is checked first. */
static int take_plainly(struct comm *comm, struct message **message, struct error *error)
{
    int found = 0;
    MPI_Status status;
    int probed = message_peek(comm, &found, &status);
    if (probed != MPI_SUCCESS || !found) {
        return describe_probe(probed, comm, error);
    }
    control_poll_all();
    int result = control_is_void(drain.round) ? fail_for_stray_message(error)
                                              : check_limit(status_bytes(&status), error);
    return result < 0 ? result
                      : describe_probe(message_take_plainly(comm, status, message), comm, error);
}

/* Leaves `message` NULL if there is none. */
static int take_next(struct comm *comm, struct message **message, struct error *error)
{
    if (!stash_reserve(comm)) {
        return describe_probe(MPI_ERR_NO_MEM, comm, error);
    }
    if (messages.has_faulty_matching) {
        return take_plainly(comm, message, error);
    }
    return describe_probe(message_take_any(comm, message), comm, error);
}

static int take_envelopes(uint64_t quota, struct error *error)
{
    int budget = MOST_PROBES_PER_TURN;
    LIST_FOR_EACH (link, &comms.tracked) {
        struct comm *comm = CONTAINER_OF(link, struct comm, link);
        while (!comm->is_unborn && budget > 0 && counter_read(&message_counters.received) < quota) {
            struct message *message = NULL;
            int result = take_next(comm, &message, error);
            if (result < 0) {
                return result;
            }
            if (!message) {
                break;
            }
            stash_add(message);
            budget--;
        }
    }
    return 0;
}

static int match(const struct delegated_task *task, struct error *error)
{
    int result = events_drain(error);
    if (result == 0) {
        result = take_envelopes(task->quota, error);
    }
    if (result < 0 || counter_read(&message_counters.received) < task->quota) {
        return result;
    }
    control_poll_all();
    if (control_is_void(task->round) || counter_read(&message_counters.received) > task->quota) {
        return fail_for_stray_message(error);
    }
    if (synchronous_has_lost_notice(task->round)) {
        return NO_MEMORY(error, "to note a synchronous send");
    }
    result = check_limit(0, error);
    if (result == 0) {
        synchronous_hold_noticed(task->round);
        drain.stage = STAGE_PULLING;
    }
    return result;
}

static int pull(const struct delegated_task *task, struct error *error)
{
    int result = synchronous_awaits_answers() ? 0 : messages_pull(error);
    if (result == 0 && has_nothing_in_flight(task)) {
        if (task->saving) {
            files_read_shared_positions();
        }
        drain.stage = STAGE_DONE;
    }
    return result;
}

/* The pull would complete it, before the receiver could say that it only holds the message. */
static bool would_complete_a_send_early(void)
{
    if (!messages.has_faulty_matching) {
        return false;
    }
    requests_poll_all();
    return synchronous_envelopes.count > 0;
}

static void begin_round(uint64_t round)
{
    drain.round = round;
    drain.stage = STAGE_MATCHING;
    drain.held_messages_before = counter_read(&message_counters.held_messages);
    drain.held_bytes_before = counter_read(&message_counters.held_bytes);
}

enum task_state drain_advance(struct delegated_task *task)
{
    if (task->kind == TASK_SERVE) {
        control_let_progress();
        return TASK_PENDING;
    }
    if (task->kind == TASK_ANNOUNCE) {
        if (would_complete_a_send_early()) {
            error_format(&task->error, "has a synchronous send under way, which cannot be drained "
                                       "with Open MPI over libfabric; try again");
            return TASK_FAILED;
        }
        error_format(&task->error, "there is no memory to announce its unfinished transfers");
        return announce(task->round) ? TASK_DONE : TASK_FAILED;
    }
    if (drain.has_bad_limit) {
        task->error = drain.bad_limit;
        return TASK_FAILED;
    }
    if (drain.round != task->round) {
        begin_round(task->round);
    }
    control_poll_all();
    if (drain.stage == STAGE_DONE) {
        return TASK_DONE;
    }
    requests_poll_all();
    int result = settling_advance(&task->error);
    if (result == 0 && drain.stage == STAGE_MATCHING) {
        result = match(task, &task->error);
    }
    if (result == 0 && drain.stage == STAGE_PULLING) {
        result = pull(task, &task->error);
    }
    task->drained_messages =
        counter_read(&message_counters.held_messages) - drain.held_messages_before;
    task->drained_bytes = counter_read(&message_counters.held_bytes) - drain.held_bytes_before;
    if (result < 0) {
        return TASK_FAILED;
    }
    return drain.stage == STAGE_DONE ? TASK_DONE : TASK_PENDING;
}

void drain_conclude(void)
{
    control_set_unsettled_round(0);
    wtime_note_pause();
}
