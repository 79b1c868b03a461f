#include "proto/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/endpoint.h"
#include "common/memory.h"

static int await(int fd, short events, uint64_t deadline_ns, struct error *error)
{
    struct pollfd watched = {.fd = fd, .events = events};
    int ready = TEMP_FAILURE_RETRY(poll(&watched, 1, deadline_poll_ms(deadline_ns)));
    if (ready < 0) {
        return error_from_errno(error, "cannot wait for the daemon");
    }
    return ready > 0 ? 0 : FAIL(error, ETIMEDOUT, "the daemon did not answer in time");
}

int channel_send(struct channel *channel, const Wire__Message *message, uint64_t deadline_ns,
                 struct error *error)
{
    AUTO_FREE uint8_t *bytes = NULL;
    size_t size = 0;
    int result = frame_encode(&message->base, &bytes, &size, error);
    for (size_t sent = 0; result == 0 && sent < size;) {
        ssize_t count = send(channel->fd, bytes + sent, size - sent, MSG_NOSIGNAL);
        if (count >= 0) {
            sent += (size_t)count;
        } else if (errno == EAGAIN || errno == EINTR) {
            result = await(channel->fd, POLLOUT, deadline_ns, error);
        } else {
            result = error_from_errno(error, "cannot write to the daemon");
        }
    }
    return result;
}

static int read_more(struct channel *channel, uint64_t deadline_ns, struct error *error)
{
    uint8_t bytes[16384];
    ssize_t count = recv(channel->fd, bytes, sizeof bytes, 0);
    if (count > 0) {
        return frame_reader_feed(&channel->reader, bytes, (size_t)count, error);
    }
    if (count == 0 || errno == ECONNRESET) {
        return FAIL(error, ECONNRESET, "the daemon closed the connection");
    }
    if (errno == EAGAIN || errno == EINTR) {
        return await(channel->fd, POLLIN, deadline_ns, error);
    }
    return error_from_errno(error, "cannot read from the daemon");
}

static int receive_within(struct channel *channel, size_t limit, Wire__Message **message,
                          uint64_t deadline_ns, struct error *error)
{
    for (;;) {
        struct frame frame;
        int result = frame_reader_next(&channel->reader, limit, &frame, error);
        if (result > 0) {
            return message_decode(frame, message, error);
        }
        if (result == 0) {
            result = read_more(channel, deadline_ns, error);
        }
        if (result < 0) {
            return result;
        }
    }
}

int channel_receive(struct channel *channel, Wire__Message **message, uint64_t deadline_ns,
                    struct error *error)
{
    return receive_within(channel, FRAME_LIMIT, message, deadline_ns, error);
}

static int accept_greeting(struct channel *channel, const Wire__Message *answer,
                           struct error *error)
{
    if (answer->body_case == WIRE__MESSAGE__BODY_FAILURE) {
        return FAIL(error, EPROTO, "%s", answer->failure->text);
    }
    if (answer->body_case != WIRE__MESSAGE__BODY_HELLO) {
        return FAIL(error, EPROTO, "it does not speak ckptd's protocol");
    }
    channel->daemon_instance = answer->hello->instance;
    return hello_check(answer->hello, "it", error);
}

static int shake_hands(struct channel *channel, uint64_t deadline_ns, struct error *error)
{
    Wire__Hello hello = hello_make(0);
    Wire__Message greeting = WIRE__MESSAGE__INIT;
    greeting.body_case = WIRE__MESSAGE__BODY_HELLO;
    greeting.hello = &hello;

    /* A daemon that turns us away may have closed already, and its reason is still to be read. */
    int result = channel_send(channel, &greeting, deadline_ns, error);
    if (result < 0 && result != -EPIPE) {
        return result;
    }
    Wire__Message *answer = NULL;
    result = receive_within(channel, FRAME_HELLO_LIMIT, &answer, deadline_ns, error);
    if (result == 0) {
        result = accept_greeting(channel, answer, error);
    }
    message_free(answer);
    return result;
}

int channel_open(struct channel *channel, const char *path, uint64_t deadline_ns,
                 struct error *error)
{
    *channel = (struct channel)CHANNEL_CLOSED;
    int fd = endpoint_connect(path, error);
    if (fd < 0) {
        return fd;
    }
    channel->fd = fd;
    int result = shake_hands(channel, deadline_ns, error);
    if (result < 0) {
        error_prefix(error, "cannot use the daemon at %s", path);
        channel_close(channel);
    }
    return result;
}

void channel_close(struct channel *channel)
{
    if (channel->fd >= 0) {
        close(channel->fd);
    }
    frame_reader_clear(&channel->reader);
    *channel = (struct channel)CHANNEL_CLOSED;
}
