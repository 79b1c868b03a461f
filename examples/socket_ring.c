/*
 * A program without MPI. Its ranks pass numbers round a ring of Unix sockets, and it can be
 * quiesced and saved all the same, because it counts and drains its own messages.
 *
 *   cc socket_ring.c $(pkg-config --cflags --libs ckptclient-pmix) -o socket_ring
 *   mkdir sockets; CKPTD_DIR=snapshots mpirun -n 4 ./socket_ring sockets 1000000
 */
#include <ckptclient.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Each rank starts so many numbers off, so no more than all of them can pile up anywhere. */
enum {
    NUMBERS_PER_RANK = 4,
    MOST_RANKS = 64,
    INBOX_SIZE = NUMBERS_PER_RANK * MOST_RANKS
};

/* What was drained is in the inbox, so protecting this saves the messages in flight too. */
static struct {
    uint64_t step;
    uint64_t digest;
    uint64_t received;
    uint64_t inbox[INBOX_SIZE];
} state;

static int rank;
static int ranks = 1;
static int from_left = -1;
static int to_right = -1;

static _Noreturn void fail(const char *what)
{
    perror(what);
    exit(1);
}

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "socket_ring: %s: %s\n", ckpt_strerror(result), ckpt_last_error());
        exit(1);
    }
    return result;
}

static int receive_all(void *unused)
{
    (void)unused;
    uint64_t number;
    while (recv(from_left, &number, sizeof number, MSG_DONTWAIT) == sizeof number) {
        state.inbox[state.received++ % INBOX_SIZE] = number;
        check(ckpt_count_receive((rank + ranks - 1) % ranks));
    }
    return 0;
}

static uint64_t take_next(void)
{
    receive_all(NULL);
    while (state.received == state.step) {
        check(ckpt_transport_poll());
        poll(&(struct pollfd){.fd = from_left, .events = POLLIN}, 1, 1);
        receive_all(NULL);
    }
    return state.inbox[state.step % INBOX_SIZE];
}

static void pass_on(uint64_t number)
{
    check(ckpt_count_send((rank + 1) % ranks));
    if (send(to_right, &number, sizeof number, MSG_NOSIGNAL) < 0) {
        fail("send");
    }
}

static struct sockaddr_un address_of(const char *directory, int owner)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%d", directory, owner);
    return address;
}

static void join_ring(const char *directory)
{
    struct sockaddr_un own = address_of(directory, rank);
    struct sockaddr_un right = address_of(directory, (rank + 1) % ranks);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    unlink(own.sun_path);
    if (bind(listener, (struct sockaddr *)&own, sizeof own) < 0 || listen(listener, 1) < 0) {
        fail(own.sun_path);
    }
    to_right = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    while (connect(to_right, (struct sockaddr *)&right, sizeof right) < 0) {
        if (errno != ENOENT && errno != ECONNREFUSED) {
            fail(right.sun_path);
        }
        usleep(1000);
    }
    from_left = accept(listener, NULL, NULL);
    close(listener);
}

int main(int argc, char **argv)
{
    uint64_t steps = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
    check(ckpt_protect("state", &state, sizeof state));
    check(ckpt_transport_open(receive_all, NULL, &rank, &ranks));
    if (steps < NUMBERS_PER_RANK || ranks > MOST_RANKS) {
        fprintf(stderr, "usage: socket_ring DIRECTORY STEPS, on at most %d ranks\n", MOST_RANKS);
        return 2;
    }
    join_ring(argv[1]);
    if (!check(ckpt_restore())) {
        for (int i = 0; i < NUMBERS_PER_RANK; i++) {
            pass_on((uint64_t)rank * NUMBERS_PER_RANK + (uint64_t)i);
        }
    }

    for (; state.step < steps; state.step++) {
        check(ckpt_safepoint());
        state.digest = state.digest * 31 + take_next() + 1;
        if (state.step + NUMBERS_PER_RANK < steps) {
            pass_on(state.digest);
        }
    }
    printf("rank %d: digest %016" PRIx64 "\n", rank, state.digest);
    check(ckpt_transport_close());
    return 0;
}
