#include "libclient/rank/agent/join.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/rank/agent/fence.h"
#include "libclient/rank/agent/session.h"
#include "libclient/store/catalog.h"
#include "libclient/store/hash.h"
#include "libclient/store/manifest.h"

/* For a daemon that is lost in the middle of the join, where the job cannot go on without it. */
#define RETURN_TIMEOUT_NS (30 * NS_PER_S)
#define PRIVATE_RETURN_TIMEOUT_NS NS_PER_S

enum {
    RETURN_POLL_MS = 20
};

/* What rank 0 decides for everyone. */
struct job_parameters {
    uint8_t key[JOB_KEY_SIZE];
    uint64_t tag; /* names private daemons, and unlike the key is no secret */
    bool required;
    bool saves;
    bool directory_is_taken;
    bool directory_is_open;
    struct saver_ticket ticket;
};

struct packed_rendezvous {
    size_t size;
    uint8_t bytes[2048];
};

static bool is_first_rank(void)
{
    return session.setup.rank == 0;
}

/* If any rank passes a failure, the lowest of them prints it, and all return false. */
static bool agree(const char *failure, const char *consequence)
{
    uint64_t own = failure ? (uint64_t)(session.setup.ranks - session.setup.rank) : 0;
    uint64_t lowest_failed = session_maximum(own);
    if (failure && own == lowest_failed) {
        tell_user("rank %d: %s; %s", session.setup.rank, failure, consequence);
    }
    return lowest_failed == 0;
}

static bool all_succeeded(int result, const struct error *error,
                          const struct job_parameters *parameters)
{
    const char *consequence = parameters->required
                                  ? "checkpoints are required, so the job ends here"
                                  : "the job runs on, and cannot be checkpointed";
    return agree(result < 0 ? error->text : NULL, consequence);
}

static int open_saver(struct job_parameters *parameters, struct error *error)
{
    const char *directory = setting_text(SETTING_DIR);
    if (!directory) {
        return FAIL(error, EINVAL, "rank 0 has a snapshot directory, and this rank was given none");
    }
    struct saver_job job = {
        .directory = directory,
        .rank = session.setup.rank,
        .ranks = session.setup.ranks,
        .thread_level = session.setup.thread_level,
    };
    return session.setup.saver->open(&job, &parameters->ticket, &session.last_snapshot, error);
}

static int choose_parameters(struct job_parameters *parameters, struct error *error)
{
    parameters->required = setting_is_on(SETTING_REQUIRE);
    parameters->saves = setting_text(SETTING_DIR) != NULL;
    if (getentropy(parameters->key, sizeof parameters->key) < 0 ||
        getentropy(&parameters->tag, sizeof parameters->tag) < 0) {
        return error_from_errno(error, "cannot make a random key");
    }
    return 0;
}

/* A job that cannot be saved can still be quiesced, so that alone is no reason not to join. */
static bool open_directory(struct job_parameters *parameters)
{
    struct error error = {.text = "the snapshot directory could not be opened by another rank"};
    session.has_directory = true;
    int result = 0;
    if (is_first_rank()) {
        result = open_saver(parameters, &error);
        parameters->directory_is_open = result == 0;
        parameters->directory_is_taken = result < 0 && error.class == ERROR_REFUSED;
    }
    session_broadcast(parameters, sizeof *parameters, 0);
    if (parameters->directory_is_taken) {
        return agree(is_first_rank() ? error.text : NULL, "the job ends here");
    }
    if (!is_first_rank() && parameters->directory_is_open && !session.is_broken) {
        result = open_saver(parameters, &error);
    }
    if (all_succeeded(result, &error, parameters)) {
        return true;
    }
    if (result < 0) {
        session.saver_failure = error;
    }
    return !parameters->required;
}

/* The daemon was there a moment ago, so it is most likely being restarted. */
static bool is_loss(int result)
{
    return result == -ECONNRESET || result == -EPIPE;
}

static bool is_absence(int result)
{
    return is_loss(result) || result == -ENOENT || result == -ECONNREFUSED;
}

static bool has_private_daemon(void)
{
    return *session.place.runtime_dir.text;
}

static int connect_and_register(struct error *error)
{
    int result = session_is_connected() ? 0 : session_connect(error);
    return result < 0 ? result : session_register(error);
}

/* A private daemon is started anew by each try, so one that keeps dying is not waited for. */
static int keep_trying(int (*step)(struct error *error), struct error *error)
{
    uint64_t timeout_ns = has_private_daemon() ? PRIVATE_RETURN_TIMEOUT_NS : RETURN_TIMEOUT_NS;
    uint64_t deadline_ns = clock_now_ns() + timeout_ns;
    int result = step(error);
    while (is_absence(result) && clock_now_ns() < deadline_ns) {
        poll(NULL, 0, RETURN_POLL_MS);
        result = step(error);
    }
    return result;
}

/* Succeeds without a connection if the daemon has just been lost. */
static int connect_to_daemon(struct error *error)
{
    int result =
        has_private_daemon() ? keep_trying(session_connect, error) : session_connect(error);
    /* A rank that came a moment later than another has found no daemon at all. */
    bool any_has_lost = session_maximum(is_loss(result)) != 0;
    return any_has_lost && is_absence(result) && !has_private_daemon() ? 0 : result;
}

/* A daemon says nothing to a rank that has not registered, so anything to read is its end. */
static void drop_dead_connection(void)
{
    struct pollfd watched = {.fd = session.channel.fd, .events = POLLIN};
    if (poll(&watched, 1, 0) > 0) {
        session_disconnect();
    }
}

static uint64_t hash_place(void)
{
    struct utsname system = {0};
    uname(&system);
    return hash_words((char *[]){system.nodename, session.place.socket_path.text, NULL});
}

/* Daemons are told apart by their instances only if none has gone since the first rank met it. */
static void compare_daemons(void)
{
    drop_dead_connection();
    bool all_are_connected = session_maximum(!session_is_connected()) == 0;
    uint64_t own = all_are_connected ? session.channel.daemon_instance : hash_place();
    uint64_t coordinator = own;
    session_broadcast(&coordinator, sizeof coordinator, 0);
    session.coordinator = own == coordinator;
    session.several_nodes = session_maximum(!session.coordinator) != 0;
}

/* Where it can, the job runs on without a daemon that is lost, and the agent registers later. */
static int register_rank(const struct job_parameters *parameters, struct error *error)
{
    bool owes_rendezvous = is_first_rank() && session.several_nodes;
    if (parameters->required || owes_rendezvous || has_private_daemon()) {
        return keep_trying(connect_and_register, error);
    }
    int result = connect_and_register(error);
    return is_absence(result) ? 0 : result;
}

static int share_rendezvous(struct error *error)
{
    struct packed_rendezvous packed = {0};
    if (is_first_rank() &&
        wire__rendezvous__get_packed_size(session.rendezvous) <= sizeof packed.bytes) {
        packed.size = wire__rendezvous__pack(session.rendezvous, packed.bytes);
    }
    session_broadcast(&packed, sizeof packed, 0);
    if (!is_first_rank() && !session.is_broken) {
        session.rendezvous = wire__rendezvous__unpack(NULL, packed.size, packed.bytes);
    }
    if (packed.size == 0 || !session.rendezvous) {
        return FAIL(error, EMSGSIZE, "the coordinating daemon's addresses cannot be passed on");
    }
    return 0;
}

static bool register_everyone(const struct job_parameters *parameters)
{
    struct error error;
    session.place = daemon_place_choose(parameters->tag);
    if (!all_succeeded(connect_to_daemon(&error), &error, parameters)) {
        return false;
    }
    compare_daemons();
    if (session.is_broken) {
        return false;
    }
    if (session.several_nodes && session.setup.may_fence) {
        fence_open(session.setup.rank, session.setup.ranks);
    }
    /* Rank 0 goes first, because its answer tells the others where the coordinator is. */
    int result = is_first_rank() ? register_rank(parameters, &error) : 0;
    if (!all_succeeded(result, &error, parameters)) {
        return false;
    }
    if (session.several_nodes) {
        result = share_rendezvous(&error);
    }
    if (result == 0 && !is_first_rank()) {
        result = register_rank(parameters, &error);
    }
    if (!all_succeeded(result, &error, parameters)) {
        return false;
    }
    agree(session_is_connected() ? NULL : "its daemon has gone",
          "the job runs on, and can be checkpointed once that is back");
    return !session.is_broken;
}

static void date_last_snapshot(void)
{
    Store__Manifest *manifest = NULL;
    struct error ignored;
    if (is_first_rank() && session.last_snapshot > 0 &&
        store_read_head(setting_text(SETTING_DIR), session.last_snapshot, &manifest, &ignored) ==
            0) {
        session.last_snapshot_unix_ns = manifest->created_unix_ns;
        manifest_free(manifest);
    }
}

enum join_result join_job(void)
{
    struct job_parameters parameters = {0};
    struct error error;
    int result = is_first_rank() ? choose_parameters(&parameters, &error) : 0;
    session_broadcast(&parameters, sizeof parameters, 0);
    memcpy(session.key, parameters.key, sizeof session.key);

    bool joined = all_succeeded(result, &error, &parameters);
    if (joined && parameters.saves &&
        !(open_directory(&parameters) &&
          session.setup.saver->choose_start(&session.last_snapshot))) {
        return session.is_broken ? JOIN_BROKEN : JOIN_FATAL;
    }
    date_last_snapshot();
    if (joined && register_everyone(&parameters)) {
        return JOIN_DONE;
    }
    session_disconnect();
    if (session.is_broken) {
        return JOIN_BROKEN;
    }
    return parameters.required ? JOIN_FATAL : JOIN_FAILED;
}
