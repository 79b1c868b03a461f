#include <sys/socket.h>
#include <unistd.h>

#include "common/clock.h"
#include "proto/channel.h"
#include "tests/unit/unit.h"

static void connect_pair(struct channel *first, struct channel *second)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    *first = (struct channel){.fd = ends[0]};
    *second = (struct channel){.fd = ends[1]};
}

static int send_failure(struct channel *channel, char *text, uint64_t deadline_ns)
{
    Wire__Failure failure = WIRE__FAILURE__INIT;
    failure.text = text;
    Wire__Message message = WIRE__MESSAGE__INIT;
    message.body_case = WIRE__MESSAGE__BODY_FAILURE;
    message.failure = &failure;
    struct error error;
    return channel_send(channel, &message, deadline_ns, &error);
}

UNIT_TEST(a_last_message_is_read_before_the_peer_counts_as_gone)
{
    struct channel near;
    struct channel far;
    connect_pair(&near, &far);
    Wire__Message *message = NULL;
    struct error error;
    assert_int_equal(channel_receive(&near, &message, 0, &error), -ETIMEDOUT);
    assert_int_equal(send_failure(&far, "goodbye", NO_DEADLINE), 0);
    channel_close(&far);

    assert_int_equal(send_failure(&near, "too late", NO_DEADLINE), -EPIPE);
    assert_int_equal(channel_receive(&near, &message, 0, &error), 0);
    assert_string_equal(message->failure->text, "goodbye");
    message_free(message);
    assert_int_equal(channel_receive(&near, &message, NO_DEADLINE, &error), -ECONNRESET);
    channel_close(&near);
}

UNIT_TEST(a_peer_that_does_not_read_cannot_block_a_sender)
{
    static char text[16 << 20];
    memset(text, 'x', sizeof text - 1);
    struct channel near;
    struct channel far;
    connect_pair(&near, &far);
    assert_int_equal(send_failure(&near, text, clock_now_ns() + NS_PER_MS), -ETIMEDOUT);
    channel_close(&near);
    channel_close(&far);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_last_message_is_read_before_the_peer_counts_as_gone),
        cmocka_unit_test(a_peer_that_does_not_read_cannot_block_a_sender),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
