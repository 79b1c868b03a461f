#include "tests/sim/tools.h"

#include <string.h>

#include "daemon/core/base/bounds.h"
#include "daemon/core/base/messages.h"
#include "tests/sim/agent.h"
#include "tests/sim/oracle.h"

enum {
    MOST_TOOLS = 8
};

/* A hold is renewed every two seconds, so some last longer than that. */
#define LONGEST_HOLD_NS (4 * NS_PER_S)

struct tool {
    struct socket *socket;
    bool is_done;
    bool inspects;
    Wire__Trigger trigger;
    uint64_t held_round; /* zero until the job is held */
    uint64_t resumed_ns;
};

static struct {
    struct tool all[MOST_TOOLS];
    unsigned count;
    uint64_t last_hold_ends_ns;
} tools;

void tools_reset(void)
{
    memset(&tools, 0, sizeof tools);
}

static void finish(void *owner)
{
    struct tool *tool = owner;
    socket_close(tool->socket);
    tool->is_done = true;
    if (tool->trigger.hold != WIRE__HOLD__HOLD_NONE && tool->resumed_ns == 0) {
        tools.last_hold_ends_ns = world.now_ns + tool->trigger.hold_limit_ns;
    }
}

static void resume(void *argument)
{
    struct tool *tool = argument;
    if (!tool->is_done) {
        Wire__Resume request = WIRE__RESUME__INIT;
        request.job = agents_job_id();
        request.round = tool->held_round;
        tool->resumed_ns = world.now_ns;
        socket_send(tool->socket, MESSAGE(RESUME, resume, &request));
    }
}

static void take_result(struct tool *tool, const Wire__RoundResult *result)
{
    bool is_ok = result->outcome == WIRE__OUTCOME__OUTCOME_OK;
    if (tool->held_round > 0) {
        oracle_check_resume(result, tool->held_round, tool->resumed_ns);
        finish(tool);
        return;
    }
    oracle_check_result(result);
    EXPECT(!is_ok || (result->snapshot > 0) == (world.saves && !tool->trigger.quiesce_only),
           "round %ju did not save as it was asked to", (uintmax_t)result->round);
    if (is_ok && tool->trigger.hold != WIRE__HOLD__HOLD_NONE) {
        EXPECT(!result->abandoned, "a job is held inside a collective");
        tool->held_round = result->round;
        schedule(world.now_ns + random_span(NS_PER_US, LONGEST_HOLD_NS), resume, tool, NULL);
    } else {
        finish(tool);
    }
}

static void take_message(void *owner, const Wire__Message *message)
{
    struct tool *tool = owner;
    switch (message->body_case) {
    case WIRE__MESSAGE__BODY_ROUND_RESULT:
        take_result(tool, message->round_result);
        break;
    case WIRE__MESSAGE__BODY_INSPECTION:
        EXPECT(message->inspection->n_ranks == world.ranks, "an inspection leaves out ranks");
        finish(tool);
        break;
    case WIRE__MESSAGE__BODY_FAILURE:
        /* The tool may be quicker than its node's first rank. */
        EXPECT(message->failure->problem == WIRE__PROBLEM__PROBLEM_NO_SUCH_JOB, "%s",
               message->failure->text);
        oracle_note_unknown_job();
        finish(tool);
        break;
    default:
        violation("a tool was sent message %d", message->body_case);
    }
}

static void launch(void *argument)
{
    static const struct socket_events events = {take_message, finish};
    struct tool *tool = argument;
    unsigned node = random_below(world.nodes);
    trace("a tool starts on node %u", node);
    tool->socket = socket_open(node, 1, &events, tool, NULL);
    Wire__Inspect inspect = WIRE__INSPECT__INIT;
    inspect.job = agents_job_id();
    if (!tool->socket) {
        finish(tool);
    } else if (tool->inspects) {
        socket_send(tool->socket, MESSAGE(INSPECT, inspect, &inspect));
    } else {
        socket_send(tool->socket, MESSAGE(TRIGGER, trigger, &tool->trigger));
    }
}

static struct tool *add_tool(uint64_t after_ns)
{
    EXPECT(tools.count < MOST_TOOLS, "too many tools");
    struct tool *tool = &tools.all[tools.count++];
    wire__trigger__init(&tool->trigger);
    tool->trigger.job = agents_job_id();
    tool->trigger.timeout_ns = oracle_timeout_ns();
    tool->trigger.save_timeout_ns = oracle_timeout_ns();
    schedule(world.now_ns + after_ns, launch, tool, NULL);
    return tool;
}

void tools_start_any(uint64_t after_ns)
{
    struct tool *tool = add_tool(after_ns);
    Wire__Trigger *trigger = &tool->trigger;
    tool->inspects = one_in(8);
    trigger->quiesce_only = one_in(4);
    trigger->then_stop = world.saves && !trigger->quiesce_only && one_in(6);
    if (one_in(4)) {
        trigger->hold =
            one_in(2) ? WIRE__HOLD__HOLD_UNTIL_RESUME : WIRE__HOLD__HOLD_WHILE_CONNECTED;
        trigger->hold_limit_ns =
            one_in(4) ? random_span(NS_PER_MS, LONGEST_HOLD_NS) : LONGEST_HOLD_NS + NS_PER_S;
    }
}

void tools_start_trigger(void)
{
    add_tool(0);
}

bool tools_are_done(void)
{
    for (unsigned i = 0; i < tools.count; i++) {
        if (!tools.all[i].is_done) {
            return false;
        }
    }
    for (unsigned rank = 0; rank < world.ranks; rank++) {
        if (agents[rank].open_triggers > 0 && !agents[rank].is_gone) {
            return false;
        }
    }
    return true;
}

uint64_t tools_last_hold_ends_ns(void)
{
    return tools.last_hold_ends_ns;
}

void tools_kill_one(void)
{
    for (unsigned i = 0; i < tools.count; i++) {
        if (tools.all[i].socket && !tools.all[i].is_done) {
            finish(&tools.all[i]);
            return;
        }
    }
}
