#include "daemon/server.h"

#include <signal.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"
#include "config.h"
#include "daemon/io/acceptor.h"
#include "daemon/io/clients.h"
#include "daemon/io/local_socket.h"
#include "daemon/io/log.h"
#include "daemon/io/systemd.h"
#include "daemon/link/arrival.h"
#include "daemon/link/dial.h"
#include "daemon/link/ports.h"
#include "daemon/link/tunnel.h"

enum {
    /* How long a private daemon waits for the ranks that it was started for. */
    PRIVATE_TIMEOUT_MS = 5000
};

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct server {
    struct host host;
    const struct server_options *options;
    struct error config_trouble;
    struct local_socket socket;
    struct acceptor *acceptor;

    uv_prepare_t before_sleep;
    uv_timer_t core_timer;
    uv_timer_t watchdog;
    uv_timer_t timeout;
    uv_signal_t signals[COUNT_OF(handled_signals)];
    struct core_load announced;
};

static void write_log(void *world, const struct log_entry *entry)
{
    (void)world;
    log_write(entry);
}

static uint64_t read_wall_clock_ns(void *world)
{
    (void)world;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static const struct core_actions actions = {
    .send_to_client = clients_send,
    .client_backlog = clients_backlog,
    .send_on_link = link_end_send,
    .close_client = clients_close,
    .close_link = link_end_close,
    .connect = dial_start,
    .listen = ports_listen,
    .stop_listening = ports_release,
    .log = write_log,
    .wall_clock_ns = read_wall_clock_ns,
};

/* The loop ends once the streams have sent what they owe. Ranks run on, and find the next daemon.
 */
static void stop(struct server *server)
{
    struct host *host = &server->host;
    sd_notify(0, "STOPPING=1");
    local_socket_withdraw(&server->socket);
    acceptor_close(server->acceptor);
    clients_shut_down(host);
    ports_shut_down(host);
    arrivals_shut_down(host);
    LIST_FOR_EACH (entry, &host->links) {
        link_end_close(CONTAINER_OF(entry, struct link_end, entry));
    }
    core_destroy(host->core);

    uv_close((uv_handle_t *)&server->before_sleep, NULL);
    uv_close((uv_handle_t *)&server->core_timer, NULL);
    uv_close((uv_handle_t *)&server->watchdog, NULL);
    uv_close((uv_handle_t *)&server->timeout, NULL);
    for (size_t i = 0; i < COUNT_OF(server->signals); i++) {
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    }
}

static void reload(struct server *server)
{
    struct host *host = &server->host;
    struct error error;
    sd_notify(0, "RELOADING=1");
    if (config_load(server->options->config_path, &host->config, &error) < 0) {
        log_say(LOG_LEVEL_ERROR, "%s; the old settings stay", error.text);
    } else {
        core_configure(host->core, &host->config.core);
        log_set_level(host->config.log_level);
        log_say(LOG_LEVEL_INFO, "has reloaded its configuration");
    }
    sd_notify(0, "READY=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (number == SIGHUP) {
        reload(handle->data);
    } else {
        log_say(LOG_LEVEL_INFO, "is stopping");
        stop(handle->data);
    }
}

static void announce_load(struct server *server, struct core_load load)
{
    sd_notifyf(0, "STATUS=Jobs: %zu, ranks on this node: %zu", load.live_jobs, load.local_ranks);
    server->announced = load;
}

static bool has_more_clients_than(const struct server *server, size_t count)
{
    LIST_FOR_EACH (entry, &server->host.clients) {
        if (count-- == 0) {
            return true;
        }
    }
    return false;
}

static bool has_outlived_its_job(const struct server *server, struct core_load load)
{
    bool nobody_came = !uv_is_active((const uv_handle_t *)&server->timeout) &&
                       !has_more_clients_than(server, load.subscribers);
    return server->options->is_private && load.live_jobs == 0 &&
           (load.has_had_a_job || nobody_came);
}

static void tick(uv_timer_t *timer)
{
    const struct server *server = timer->data;
    core_tick(server->host.core, clock_now_ns());
}

static void before_sleep(uv_prepare_t *prepare)
{
    struct server *server = prepare->data;
    struct core_load load = core_load(server->host.core);
    if (has_outlived_its_job(server, load)) {
        stop(server);
        return;
    }
    if (load.live_jobs != server->announced.live_jobs ||
        load.local_ranks != server->announced.local_ranks) {
        announce_load(server, load);
    }
    int wait_ms = deadline_poll_ms(core_next_deadline(server->host.core));
    if (wait_ms < 0) {
        uv_timer_stop(&server->core_timer);
    } else {
        uv_update_time(server->host.loop);
        uv_timer_start(&server->core_timer, tick, (uint64_t)wait_ms, 0);
    }
}

static void feed_watchdog(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(0, "WATCHDOG=1");
}

static void start_handles(struct server *server)
{
    uv_loop_t *loop = server->host.loop;
    uv_timer_t *timers[] = {&server->core_timer, &server->watchdog, &server->timeout};
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        uv_timer_init(loop, timers[i]);
        timers[i]->data = server;
    }
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        uv_signal_init(loop, &server->signals[i]);
        server->signals[i].data = server;
        uv_signal_start(&server->signals[i], on_signal, handled_signals[i]);
    }
    uv_prepare_init(loop, &server->before_sleep);
    server->before_sleep.data = server;
    uv_prepare_start(&server->before_sleep, before_sleep);

    uint64_t watchdog_us = 0;
    if (sd_watchdog_enabled(0, &watchdog_us) > 0) {
        uint64_t period_ms = watchdog_us / 1000 / 3 + 1;
        uv_timer_start(&server->watchdog, feed_watchdog, period_ms, period_ms);
    }
    if (server->options->is_private) {
        uv_timer_start(&server->timeout, tick, PRIVATE_TIMEOUT_MS, 0);
    }
    server->acceptor = acceptor_open(&server->host, server->socket.fd, clients_accept);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Nobody reads a private daemon's stderr, so it gives a bad configuration to the ranks to report.
 */
static int prepare_private(struct server *server, struct error *error)
{
    struct host *host = &server->host;
    if (config_load(server->options->config_path, &host->config, &server->config_trouble) < 0) {
        host->refusal = server->config_trouble.text;
    }
    int result = local_socket_inherit(&server->socket, server->options->socket_path, error);
    /* The job's directory must be free to unmount. */
    if (result == 0 && chdir("/") < 0) {
        return error_from_errno(error, "cannot change to the root directory");
    }
    return result;
}

static int prepare_shared(struct server *server, struct error *error)
{
    struct config *config = &server->host.config;
    const char *chosen = server->options->socket_path;
    int result = config_load(server->options->config_path, config, error);
    return result < 0 ? result
                      : local_socket_open(&server->socket, chosen ? chosen : config->socket, error);
}

static void serve(struct server *server)
{
    struct host *host = &server->host;
    list_init(&host->clients);
    list_init(&host->ports);
    list_init(&host->arrivals);
    list_init(&host->links);
    uint64_t instance = 0;
    randombytes_buf(&instance, sizeof instance);
    host->core = core_create(&actions, host, instance | 1, &host->config.core);
    start_handles(server);

    log_set_level(host->config.log_level);
    log_say(LOG_LEVEL_INFO, "version %s is ready", CKPTD_VERSION);
    sd_notify(0, "READY=1");
    announce_load(server, core_load(host->core));
    uv_run(host->loop, UV_RUN_DEFAULT);
    map_clear(&host->accounts);
}

int server_run(const struct server_options *options, struct error *error)
{
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    if (sodium_init() < 0) {
        return FAIL(error, EIO, "cannot initialise libsodium");
    }
    uv_loop_t loop;
    struct server server = {.host = {.loop = &loop, .config = config_defaults()},
                            .options = options};
    int result =
        options->is_private ? prepare_private(&server, error) : prepare_shared(&server, error);
    if (result < 0) {
        return result;
    }
    result = uv_loop_init(&loop);
    if (result < 0) {
        local_socket_withdraw(&server.socket);
        return FAIL(error, -result, "cannot start the event loop: %s", uv_strerror(result));
    }
    serve(&server);
    uv_loop_close(&loop);
    return 0;
}
