#include "libclient/rank/agent/session.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "common/clock.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/launch/aliases.h"
#include "libclient/rank/agent/fence.h"
#include "libclient/rank/gate/blocker.h"
#include "libclient/rank/split/half.h"

enum {
    DAEMON_TIMEOUT_S = 10
};

struct session session = {.channel = CHANNEL_CLOSED};

_Atomic bool session_is_open;

struct rank_state {
    bool pmix;
    uint64_t last_snapshot;
    struct error blocker;
};

static struct rank_state reported_state;

static uint64_t daemon_deadline_ns(void)
{
    return deadline_after(clock_now_ns(), DAEMON_TIMEOUT_S * NS_PER_S);
}

static void note_collective(int result, const struct error *error)
{
    if (result < 0) {
        session.is_broken = true;
        tell_user("rank %d cannot reach the other ranks: %s", session.setup.rank, error->text);
    }
}

void session_broadcast(void *bytes, size_t size, int root)
{
    struct error error;
    if (!session.is_broken) {
        note_collective(session.setup.transport->broadcast(bytes, size, root, &error), &error);
    }
}

uint64_t session_maximum(uint64_t value)
{
    struct error error;
    if (!session.is_broken) {
        note_collective(session.setup.transport->maximum(&value, &error), &error);
    }
    return session.is_broken ? UINT64_MAX : value;
}

void session_gather(uint64_t *by_rank)
{
    struct error error;
    int ranks = session.setup.ranks;
    if (!session.is_broken && ranks > 1) {
        note_collective(session.setup.transport->gather(by_rank, ranks, &error), &error);
    }
}

int session_connect(struct error *error)
{
    int result =
        daemon_place_connect(&session.place, &session.channel, daemon_deadline_ns(), error);
    if (result == 0) {
        half_own_fd(session.channel.fd);
    }
    return result;
}

void session_disconnect(void)
{
    if (session_is_connected()) {
        half_disown_fd(session.channel.fd);
    }
    channel_close(&session.channel);
}

void session_send(const Wire__Message *message)
{
    struct error ignored;
    if (session_is_connected() &&
        channel_send(&session.channel, message, daemon_deadline_ns(), &ignored) < 0) {
        session_disconnect();
    }
}

bool session_find_blocker(bool saving, struct error *reason)
{
    if (saving && *session.saver_failure.text) {
        *reason = session.saver_failure;
        return true;
    }
    return blocker_find(saving, reason);
}

static struct rank_state current_state(void)
{
    struct rank_state state = {.pmix = fence_is_usable(), .last_snapshot = session.last_snapshot};
    if (!session_find_blocker(session.has_directory, &state.blocker)) {
        state.blocker = session.saver_blocker;
    }
    return state;
}

static Wire__RankState encode_reported_state(void)
{
    Wire__RankState encoded = WIRE__RANK_STATE__INIT;
    encoded.pmix = reported_state.pmix;
    encoded.last_snapshot = reported_state.last_snapshot;
    encoded.last_snapshot_unix_ns = session.last_snapshot_unix_ns;
    encoded.obstacle = reported_state.blocker.text;
    return encoded;
}

void session_update_state(void)
{
    struct rank_state state = current_state();
    if (state.pmix == reported_state.pmix && state.last_snapshot == reported_state.last_snapshot &&
        strcmp(state.blocker.text, reported_state.blocker.text) == 0) {
        return;
    }
    reported_state = state;
    Wire__RankState encoded = encode_reported_state();
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_RANK_STATE;
    message.rank_state = &encoded;
    session_send(&message);
}

const char *session_reported_blocker(void)
{
    return reported_state.blocker.text;
}

static const char *job_name(void)
{
    const char *name = setting_text(SETTING_NAME);
    return name ? name : program_invocation_short_name;
}

static int send_registration(struct error *error)
{
    struct utsname system = {0};
    uname(&system);
    reported_state = current_state();
    Wire__RankState state = encode_reported_state();

    Wire__Register registration = WIRE__REGISTER__INIT;
    registration.key = (ProtobufCBinaryData){sizeof session.key, session.key};
    registration.rank = (uint32_t)session.setup.rank;
    registration.ranks = (uint32_t)session.setup.ranks;
    registration.name = (char *)job_name();
    registration.host = system.nodename;
    registration.several_nodes = session.several_nodes;
    registration.coordinator = session.coordinator;
    registration.rendezvous = session.rendezvous;
    registration.last_round = session.last_round;
    registration.epoch = session.epoch;
    registration.state = &state;
    registration.saves = session.has_directory;
    struct aliases aliases;
    aliases_find(&aliases, launcher_environment());
    registration.aliases = aliases.names;
    registration.n_aliases = aliases.count;

    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_REGISTRATION;
    message.registration = &registration;
    return channel_send(&session.channel, &message, daemon_deadline_ns(), error);
}

static int accept_registration(Wire__Message *answer, struct error *error)
{
    if (answer->body_case == WIRE__MESSAGE__BODY_FAILURE) {
        return FAIL(error, EPERM, "%s", answer->failure->text);
    }
    if (answer->body_case != WIRE__MESSAGE__BODY_REGISTERED) {
        return FAIL(error, EPROTO, "it answered with something else");
    }
    if (session.several_nodes && !session.rendezvous) {
        session.rendezvous = answer->registered->rendezvous;
        answer->registered->rendezvous = NULL;
        if (!session.rendezvous) {
            return FAIL(error, EPROTO, "it gave no address for the other nodes to link to");
        }
    }
    return 0;
}

int session_register(struct error *error)
{
    Wire__Message *answer = NULL;
    int result = send_registration(error);
    if (result == 0) {
        result = channel_receive(&session.channel, &answer, daemon_deadline_ns(), error);
    }
    if (result == 0) {
        result = accept_registration(answer, error);
    }
    message_free(answer);
    if (result < 0) {
        error_prefix(error, "cannot register with the daemon at %s",
                     session.place.socket_path.text);
        session_disconnect();
    }
    return result;
}

void session_forget(void)
{
    if (session_is_connected()) {
        half_disown_fd(session.channel.fd);
        session.channel.fd = -1;
    }
    channel_close(&session.channel);
    if (session.rendezvous) {
        wire__rendezvous__free_unpacked(session.rendezvous, NULL);
    }
    session = (struct session){.setup = session.setup, .channel = CHANNEL_CLOSED};
}
