/*
 * Stands in for the stream library of LDMS 4.MINOR_RELEASE and for the server behind it, and aborts
 * at any call that the real library would not take. The symbolic link "ldmsd" in the working
 * directory says how the server behaves: absent, rejecting, stalled, disabled or working. What it
 * accepts goes to the file "published", and each attempt to connect adds a line to "attempts".
 */
#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fputs("LDMS double: " #condition " is false\n", stderr), abort()))

enum {
    CONNECTED,
    REJECTED,
    ERROR,
    DISCONNECTED,
    REPLY,
    SEND_COMPLETE = 6
};

enum {
    /* The real one has no limit, so its caller must have. */
    MOST_QUEUED = 256,
    ROW_LIMIT = 8192,
};

struct event {
    int type;
    const void *data;
};

struct connection {
    void (*callback)(void *connection, const struct event *event, void *argument);
    void *argument;
    _Atomic bool is_connected;
    _Atomic bool is_over;
    char *queue[MOST_QUEUED];
    _Atomic size_t published;
    _Atomic size_t answered;
};

static struct connection the_connection;
static _Atomic bool is_in_use;

static bool server_is(const char *state)
{
    char text[32] = "";
    return readlink("ldmsd", text, sizeof text - 1) > 0 && strcmp(text, state) == 0;
}

static void append_line(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");
    REQUIRE(file != NULL);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static void notify(struct connection *connection, int type, const void *data)
{
    connection->is_connected = type == CONNECTED || type >= REPLY;
    connection->is_over = !connection->is_connected;
    connection->callback(connection, &(struct event){type, data}, connection->argument);
}

static void answer(struct connection *connection, int code)
{
    char *record = connection->queue[connection->answered % MOST_QUEUED];
    if (code == 0) {
        append_line("published", record);
    }
    free(record);
    connection->answered++;
    uint32_t reply[10] = {~0U, ~0U, ~0U, ~0U, htonl((uint32_t)code), ~0U};
    notify(connection, SEND_COMPLETE, NULL);
    notify(connection, REPLY, reply);
}

static void *serve(void *argument)
{
    struct connection *connection = argument;
    for (;;) {
        bool is_due = connection->answered < connection->published;
        if (server_is("absent")) {
            notify(connection, connection->is_connected ? DISCONNECTED : ERROR, NULL);
            return NULL;
        }
        if (server_is("rejecting")) {
            notify(connection, connection->is_connected ? DISCONNECTED : REJECTED, NULL);
            return NULL;
        }
        bool is_disabled = server_is("disabled");
        bool moves = is_disabled || server_is("working");
        if (moves && !connection->is_connected) {
            notify(connection, CONNECTED, NULL);
        } else if (moves && is_due) {
            answer(connection, is_disabled ? ENOSYS : 0);
        } else {
            usleep(2000);
        }
    }
}

static void *make(const char *transport, const char *auth, const char *options)
{
    REQUIRE(strcmp(transport, "sock") == 0);
    if (strcmp(auth, "none") != 0 && !(strcmp(auth, "ovis") == 0 && options && *options)) {
        return NULL;
    }
    REQUIRE(!is_in_use);
    is_in_use = true;
    the_connection = (struct connection){0};
    return &the_connection;
}

static void put(struct connection *connection)
{
    REQUIRE(is_in_use && connection->is_over);
    for (size_t i = connection->answered; i < connection->published; i++) {
        free(connection->queue[i % MOST_QUEUED]);
    }
    is_in_use = false;
}

#if MINOR_RELEASE == 4

EXPORTED void *ldms_xprt_new_with_auth(const char *transport, void (*log)(const char *, ...),
                                       const char *auth, const char *options)
{
    if (log) {
        log("the library has something to say\n");
    }
    return make(transport, auth, options);
}

EXPORTED void ldms_xprt_put(struct connection *connection)
{
    put(connection);
}

#else

EXPORTED void ldms_xprt_rail_new(void)
{
    abort();
}

EXPORTED void *ldms_xprt_new_with_auth(const char *transport, const char *auth, const char *options)
{
    return make(transport, auth, options);
}

EXPORTED void _ldms_xprt_put(struct connection *connection, const char *reference,
                             const char *function, int line)
{
    REQUIRE(strcmp(reference, "rail_ref") == 0 && *function && line > 0);
    put(connection);
}

#endif

EXPORTED char *av_new(size_t size)
{
    static char has_conf;
    return size > 0 ? &has_conf : NULL;
}

EXPORTED int av_add(char *has_conf, const char *name, const char *value)
{
    *has_conf = strcmp(name, "conf") == 0 && strcmp(value, "/a=b") == 0;
    return 0;
}

EXPORTED int ldms_xprt_connect_by_name(struct connection *connection, const char *host,
                                       const char *port,
                                       void (*callback)(void *, const struct event *, void *),
                                       void *argument)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    char line[512];
    snprintf(line, sizeof line, "%s %s %lld.%09ld", host, port, (long long)now.tv_sec, now.tv_nsec);
    append_line("attempts", line);

    connection->callback = callback;
    connection->argument = argument;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, serve, connection) == 0);
    return pthread_detach(thread);
}

EXPORTED int ldmsd_stream_publish(struct connection *connection, const char *stream, int type,
                                  const char *data, size_t size)
{
    REQUIRE(is_in_use && type == 1 && size == strlen(data) + 1 && size < ROW_LIMIT);
    REQUIRE(strstr(data, stream) && !strstr(data, "\\\""));
    if (!connection->is_connected) {
        return ENOTCONN;
    }
    REQUIRE(connection->published - connection->answered < MOST_QUEUED);
    connection->queue[connection->published % MOST_QUEUED] = strdup(data);
    connection->published++;
    return 0;
}

EXPORTED void ldms_xprt_close(struct connection *connection)
{
    REQUIRE(connection->answered == connection->published);
}
