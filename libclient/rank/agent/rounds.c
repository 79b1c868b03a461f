#include "libclient/rank/agent/rounds.h"

#include "libclient/participant/participant.h"
#include "libclient/rank/agent/actions.h"
#include "libclient/rank/agent/fence.h"
#include "libclient/rank/agent/observer.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/gate/gate_control.h"

/* A thread can slip into a collective just as the round begins, and then it rings no bell. */
#define RECHECK_PERIOD_NS (2 * NS_PER_MS)

static struct participant participant;
static struct rank_work work;
static uint64_t stand_in_ns = NO_DEADLINE;

void rounds_start(void)
{
    actions_clear(&work);
    participant_init(&participant, &rank_actions, &work);
}

void rounds_take_order(const Wire__Order *order)
{
    OBSERVE(note_order, order);
    session.setup.saver->set_deadline(deadline_after(clock_now_ns(), order->lease_ns));
    session.setup.saver->set_purpose(order->stay_frozen || order->must_park);
    participant_take_order(&participant, order, clock_now_ns());
}

bool rounds_advance(void)
{
    participant_advance(&participant, clock_now_ns());
    stand_in_ns = participant_is_stopping(&participant) ? gate_stand_in() : NO_DEADLINE;
    if (!work.must_capture) {
        return false;
    }
    work.must_capture = false;
    struct error error;
    enum capture_result result = session.setup.saver->capture(work.snapshot, &error);
    if (result == CAPTURE_RESTORED) {
        return true;
    }
    participant_take_capture(&participant, result == CAPTURE_FAILED ? &error : NULL,
                             clock_now_ns());
    return false;
}

void rounds_abort(const char *reason)
{
    participant_abort(&participant, reason);
}

uint64_t rounds_deadline_ns(void)
{
    uint64_t deadline_ns = participant_deadline_ns(&participant);
    deadline_ns = stand_in_ns < deadline_ns ? stand_in_ns : deadline_ns;
    Wire__Step step = participant_open_step(&participant);
    if (step != WIRE__STEP__STEP_ALIGN && step != WIRE__STEP__STEP_STOP) {
        return deadline_ns;
    }
    uint64_t recheck_ns = clock_now_ns() + RECHECK_PERIOD_NS;
    return recheck_ns < deadline_ns ? recheck_ns : deadline_ns;
}

int rounds_fd(void)
{
    if (participant_open_step(&participant) == WIRE__STEP__STEP_FENCE) {
        return fence_fd();
    }
    return participant_is_writing(&participant) ? session.setup.saver->writer_fd() : -1;
}

bool rounds_are_under_way(void)
{
    return participant_is_in_round(&participant);
}

bool rounds_are_saving(void)
{
    return participant_is_saving(&participant);
}

bool rounds_are_at_instant(void)
{
    return participant_is_at_instant(&participant);
}
