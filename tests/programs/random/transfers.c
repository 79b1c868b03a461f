/*
 * Point-to-point messages whose send, probe, receive and completions fall in different steps.
 *
 * Matching is predictable although wildcards are used. Messages on a channel are sent in the order
 * of this list, and a receive is posted only when no earlier message that it could match is still
 * without one. Each sender has tags of its own, so MPI_ANY_SOURCE with a tag means one channel.
 */
#include "tests/programs/random/engine.h"
#include "tests/programs/random/message.h"
#include "tests/programs/support/completion.h"

#include <stdlib.h>

enum {
    TAGS_PER_SENDER = 3,
    NEVER_SENT_TAG = 2000,
    HANDSHAKE_TAG = 1,
    MAX_BUFFERED_INTS = 2000
};

struct transfer {
    const struct team *team;
    int sender; /* both in the world */
    int receiver;
    bool sent;
    bool matched;
    bool posted;
    bool send_done;
    bool receive_done;
    struct message message;
};

struct transfers {
    int count;
    struct transfer list[MAX_TRANSFERS];
    /* A receive that nothing matches, which is cancelled and replaced now and then. */
    MPI_Request decoy;
};

bool has_simple_matching;

void transfers_open(struct engine *engine)
{
    engine->transfers = test_allocate(1, sizeof(*engine->transfers));
    engine->transfers->decoy = MPI_REQUEST_NULL;
    if (engine->number == 0) {
        messages_prepare();
    }
}

static void cancel_decoy(struct transfers *transfers)
{
    if (transfers->decoy != MPI_REQUEST_NULL) {
        MPI_Status status;
        int cancelled = 0;
        MPI_Cancel(&transfers->decoy);
        MPI_Wait(&transfers->decoy, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
    }
}

static void replace_decoy(struct engine *engine, const struct team *team)
{
    cancel_decoy(engine->transfers);
    if (team->comm != MPI_COMM_NULL) {
        MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, NEVER_SENT_TAG, team->comm,
                  &engine->transfers->decoy);
    }
}

static int draw_count(struct engine *engine)
{
    static const int limits[] = {1, 4, 16, 16, 64, 64, 300, 2000, 2000, 6000, MAX_MESSAGE_INTS};
    return draw(engine, limits[draw(engine, sizeof(limits) / sizeof(limits[0]))]);
}

void step_new_transfer(struct engine *engine)
{
    struct transfers *transfers = engine->transfers;
    const struct team *team = team_draw(engine);
    if (one_in(engine, 20)) {
        replace_decoy(engine, team);
    }
    if (transfers->count == MAX_TRANSFERS) {
        return;
    }
    int from = draw(engine, team->size);
    int to = draw(engine, team->size);
    if (team_is_inter(team) && (from < team->first_group_size) == (to < team->first_group_size)) {
        to = from < team->first_group_size ? team->size - 1 : 0;
    }
    /* Bursts on one channel are what puts the order to the test. */
    for (int burst = 1 + draw(engine, 3); burst > 0 && transfers->count < MAX_TRANSFERS; burst--) {
        struct transfer *transfer = &transfers->list[transfers->count++];
        *transfer = (struct transfer){
            .team = team,
            .sender = team->members[from],
            .receiver = team->members[to],
            .message = {.comm = team->comm,
                        .source = team_address(team, from),
                        .destination = team_address(team, to),
                        .send_request = MPI_REQUEST_NULL,
                        .match = MPI_MESSAGE_NULL,
                        .receive_request = MPI_REQUEST_NULL},
        };
        transfer->message.tag = from * TAGS_PER_SENDER + draw(engine, TAGS_PER_SENDER);
        transfer->message.seed = draw(engine, MESSAGE_SEEDS);
        transfer->message.count = draw_count(engine);
    }
}

static bool on_same_channel(const struct transfer *a, const struct transfer *b)
{
    return a->team == b->team && a->sender == b->sender && a->receiver == b->receiver;
}

/* Rank `to` goes on only when rank `from` has got here. */
static void handshake(const struct engine *engine, int from, int to)
{
    if (from != to && world_rank == from) {
        MPI_Send(NULL, 0, MPI_INT, to, HANDSHAKE_TAG, engine->control);
    } else if (from != to && world_rank == to) {
        MPI_Recv(NULL, 0, MPI_INT, from, HANDSHAKE_TAG, engine->control, MPI_STATUS_IGNORE);
    }
}

static void send_one(struct engine *engine, struct transfer *transfer)
{
    struct message *message = &transfer->message;
    /* Nothing may be pending when an intercommunicator is freed: see dissolve(). */
    bool may_linger = !team_is_inter(transfer->team);
    message->mode = draw(engine, MODE_COUNT);
    if ((message->mode == MODE_SYNCHRONOUS && has_simple_matching) ||
        (message->mode == MODE_READY && !transfer->posted) ||
        (message->mode == MODE_BUFFERED && (message->count > MAX_BUFFERED_INTS || !may_linger))) {
        message->mode = MODE_STANDARD;
    }
    bool may_block = transfer->posted || message->mode == MODE_BUFFERED;
    message->send_style = draw(engine, may_block ? STYLE_BLOCKING + 1 : STYLE_BLOCKING);
    message->derived_send_type = one_in(engine, 4);
    bool abandoned = message->send_style == STYLE_NONBLOCKING && may_linger && one_in(engine, 8);
    if (message->mode == MODE_READY) {
        handshake(engine, transfer->receiver, transfer->sender);
    }
    if (world_rank == transfer->sender) {
        message_send(message);
        if (abandoned) {
            MPI_Request_free(&message->send_request);
        }
    }
    transfer->sent = true;
    transfer->send_done = abandoned || message->send_style == STYLE_BLOCKING;
}

static void send_up_to(struct engine *engine, struct transfer *last)
{
    for (struct transfer *transfer = engine->transfers->list; transfer <= last; transfer++) {
        if (!transfer->sent && on_same_channel(transfer, last)) {
            send_one(engine, transfer);
        }
    }
}

/* The transfer whose message a receive for this one, with its wildcards, would really get. */
static struct transfer *first_match(const struct engine *engine, struct transfer *wanted)
{
    struct transfer *transfer = engine->transfers->list;
    while (transfer->matched || !on_same_channel(transfer, wanted) ||
           (!wanted->message.any_tag && transfer->message.tag != wanted->message.tag)) {
        transfer++;
    }
    return transfer;
}

/* The receiver is held back until the sender has seen that its send is still incomplete. */
static void check_still_waiting(const struct engine *engine, struct transfer *transfer)
{
    if (world_rank == transfer->sender) {
        int done = 0;
        MPI_Test(&transfer->message.send_request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
    }
    handshake(engine, transfer->sender, transfer->receiver);
}

static void post_receive(struct engine *engine, struct transfer *transfer)
{
    struct message *message = &transfer->message;
    message->receive_style = draw(engine, transfer->sent ? STYLE_BLOCKING + 1 : STYLE_BLOCKING);
    message->layout = draw(engine, LAYOUT_COUNT);
    message->spare = 1 + draw(engine, MAX_SPARE_INTS);
    if (message->count > 0 && one_in(engine, 2)) {
        message->spare = 0;
    }
    transfer->matched = transfer->posted = true;
    transfer->receive_done = message->receive_style == STYLE_BLOCKING;
    if (world_rank == transfer->receiver) {
        MPI_Status status;
        message_receive(message, &status);
        if (transfer->receive_done) {
            note(engine, message_verify(message, &status));
        }
    }
}

static void match(struct engine *engine, struct transfer *wanted)
{
    bool any_tag = one_in(engine, 3);
    wanted->message.any_tag = any_tag;
    struct transfer *transfer = first_match(engine, wanted);
    struct message *message = &transfer->message;
    message->any_tag = any_tag;
    message->any_source = !any_tag && one_in(engine, 2);
    if (transfer->sent && !transfer->send_done && message->mode == MODE_SYNCHRONOUS) {
        check_still_waiting(engine, transfer);
    }
    enum lookout lookout = LOOK_NOT;
    if (transfer->sent && one_in(engine, 2)) {
        lookout = draw(engine, has_simple_matching ? LOOK_MPROBE : LOOKOUT_COUNT);
    }
    if (lookout != LOOK_NOT && world_rank == transfer->receiver) {
        message_look(message, lookout);
    }
    if (lookout == LOOK_MPROBE || lookout == LOOK_IMPROBE) {
        transfer->matched = true;
    } else {
        post_receive(engine, transfer);
    }
}

static void advance_receiver(struct engine *engine, struct transfer *transfer)
{
    if (!transfer->matched) {
        match(engine, transfer);
    } else if (!transfer->posted) {
        post_receive(engine, transfer);
    }
}

void step_advance_transfer(struct engine *engine)
{
    struct transfers *transfers = engine->transfers;
    if (transfers->count == 0) {
        return;
    }
    struct transfer *transfer = &transfers->list[draw(engine, transfers->count)];
    if (!transfer->sent && (transfer->posted || !one_in(engine, 4))) {
        send_up_to(engine, transfer);
    } else {
        advance_receiver(engine, transfer);
    }
}

static void forget_finished(struct transfers *transfers)
{
    int kept = 0;
    for (int i = 0; i < transfers->count; i++) {
        if (!transfers->list[i].send_done || !transfers->list[i].receive_done) {
            transfers->list[kept++] = transfers->list[i];
        }
    }
    transfers->count = kept;
}

/* The requests that one call completes. `received` is NULL for a send. */
struct batch {
    int count;
    MPI_Request requests[2 * MAX_TRANSFERS];
    struct message *received[2 * MAX_TRANSFERS];
};

static void add_to_batch(struct batch *batch, MPI_Request request, struct message *received)
{
    batch->requests[batch->count] = request;
    batch->received[batch->count++] = received;
}

static void complete_batch(struct engine *engine, struct batch *batch, enum completion how)
{
    MPI_Status statuses[2 * MAX_TRANSFERS];
    complete_requests(how, batch->count, batch->requests, statuses);
    for (int i = 0; i < batch->count; i++) {
        if (batch->received[i] != NULL) {
            note(engine, message_verify(batch->received[i], &statuses[i]));
        }
        /* Only persistent requests are left. */
        if (batch->requests[i] != MPI_REQUEST_NULL) {
            MPI_Request_free(&batch->requests[i]);
        }
    }
}

/* Completes those of a rank's requests whose other halves have been started. */
static void complete_for(struct engine *engine, int rank)
{
    struct transfers *transfers = engine->transfers;
    struct batch batch = {0};
    for (int i = 0; i < transfers->count; i++) {
        struct transfer *transfer = &transfers->list[i];
        if (!transfer->sent || !transfer->posted) {
            continue;
        }
        if (transfer->sender == rank && !transfer->send_done) {
            add_to_batch(&batch, transfer->message.send_request, NULL);
            transfer->send_done = true;
        }
        if (transfer->receiver == rank && !transfer->receive_done) {
            add_to_batch(&batch, transfer->message.receive_request, &transfer->message);
            transfer->receive_done = true;
        }
    }
    enum completion how = draw(engine, COMPLETION_COUNT);
    if (rank == world_rank) {
        complete_batch(engine, &batch, how);
    }
    forget_finished(transfers);
}

void step_complete_transfers(struct engine *engine)
{
    complete_for(engine, draw(engine, world_size));
}

void transfers_complete_all(struct engine *engine)
{
    for (int rank = 0; rank < world_size; rank++) {
        complete_for(engine, rank);
    }
    cancel_decoy(engine->transfers);
}

void transfers_leave_team(struct engine *engine, const struct team *team)
{
    struct transfers *transfers = engine->transfers;
    for (int i = 0; i < transfers->count; i++) {
        struct transfer *transfer = &transfers->list[i];
        if (transfer->team == team) {
            send_up_to(engine, transfer);
            while (!transfer->posted) {
                advance_receiver(engine, transfer);
            }
        }
    }
}

void transfers_close(struct engine *engine)
{
    transfers_complete_all(engine);
    CHECK_EQUAL(engine->transfers->count, 0);
    free(engine->transfers);
}
