#include "libclient/mpi/requests/control.h"

#include <stdlib.h>

#include "common/list.h"
#include "common/map.h"
#include "common/memory.h"
#include "libclient/mpi/requests/progress.h"

enum {
    CONTROL_TAG = 0,
    UNUSED_TAG = 3,
};

struct letter {
    struct list link;
    MPI_Request request;
    struct control_message message;
};

uint64_t control_unsettled_round;

static struct {
    control_handler *handlers[CONTROL_KINDS];
    struct letter inbox;
    bool is_listening; /* the inbox's receive is posted */
    int sender;        /* of the inbox's message, until that is handled; otherwise negative */
    struct list outbox;
    struct letter *spare; /* nearly every send completes at once, and needs no other */
    struct map warned;    /* the ranks at which the unsettled round has been voided */
    uint64_t void_round;
} control = {.sender = -1, .outbox = LIST_INIT(control.outbox)};

static bool is_counted(enum control_kind kind)
{
    return kind < CONTROL_HELD;
}

void control_set_handler(enum control_kind kind, control_handler *handler)
{
    control.handlers[kind] = handler;
}

static bool take_void(const struct control_message *message, int sender)
{
    (void)sender;
    if (message->round > control.void_round) {
        control.void_round = message->round;
    }
    return true;
}

/* Those named "below" run within a crossing to the MPI. */

/* Not before it is needed, so that in a barrier the rank's own token goes out first. */
ALWAYS_INLINE int listen_below(void)
{
    if (control.is_listening) {
        return MPI_SUCCESS;
    }
    int result =
        dispatch.Irecv(&control.inbox.message, sizeof control.inbox.message, PREDEFINED(MPI_BYTE),
                       MPI_ANY_SOURCE, CONTROL_TAG, job.everyone, &control.inbox.request);
    control.is_listening = result == MPI_SUCCESS;
    return result;
}

ALWAYS_INLINE int test_inbox_below(bool spins, unsigned *polls)
{
    int result = listen_below();
    int is_done = 0;
    MPI_Status status;
    if (result == MPI_SUCCESS && spins) {
        is_done = real_request_spin_below(&control.inbox.request, &status, &result, polls);
    } else if (result == MPI_SUCCESS) {
        result = dispatch.Test(&control.inbox.request, &is_done, &status);
    }
    if (result == MPI_SUCCESS && is_done && status.MPI_SOURCE >= 0) {
        control.is_listening = false;
        control.sender = status.MPI_SOURCE;
        *polls = 0;
    }
    return result;
}

void control_open(void)
{
    control_set_handler(CONTROL_VOID, take_void);
    control_set_unsettled_round(0);
    control.void_round = 0;
    control.sender = -1;
    control.is_listening = false;
}

ALWAYS_INLINE bool has_left_below(struct letter *letter)
{
    int is_done = letter->request == dispatch_finished_send;
    return is_done || dispatch.Test(&letter->request, &is_done, MPI_STATUS_IGNORE) != MPI_SUCCESS ||
           is_done;
}

/* Sends the spare letter, which goes to the outbox unless it has left at once. */
ALWAYS_INLINE int send_spare_below(int world_rank)
{
    struct letter *letter = control.spare;
    int result = dispatch.Isend(&letter->message, sizeof letter->message, PREDEFINED(MPI_BYTE),
                                world_rank, CONTROL_TAG, job.everyone, &letter->request);
    if (result == MPI_SUCCESS && !has_left_below(letter)) {
        list_append(&control.outbox, &letter->link);
        control.spare = NULL;
    }
    return result;
}

static int post_letter(int world_rank, struct control_message message)
{
    control.spare = control.spare ? control.spare : try_alloc(1, sizeof *control.spare);
    if (!control.spare) {
        /* It must not be lost, and MPIs send so few bytes without waiting for the receiver. */
        return REAL(Send, &message, sizeof message, PREDEFINED(MPI_BYTE), world_rank, CONTROL_TAG,
                    job.everyone);
    }
    control.spare->message = message;
    return HALF_CALL(send_spare_below(world_rank));
}

static int post(int world_rank, struct control_message message)
{
    int result = post_letter(world_rank, message);
    if (result == MPI_SUCCESS && is_counted(message.kind)) {
        counter_add(&message_counters_of(world_rank)->sent_by_transport, 1);
    }
    return result;
}

int control_send(int world_rank, struct control_message message)
{
    if (is_counted(message.kind)) {
        control_precede_send(world_rank);
    }
    return post(world_rank, message);
}

static void flush_outbox(void)
{
    LIST_FOR_EACH (link, &control.outbox) {
        struct letter *letter = CONTAINER_OF(link, struct letter, link);
        if (!HALF_CALL(has_left_below(letter))) {
            return;
        }
        list_remove(link);
        free(letter);
    }
}

static int test_inbox(bool spins)
{
    unsigned polls = 0;
    int result = HALF_CALL(test_inbox_below(spins, &polls));
    gate_thread.idle_streak += polls;
    return result;
}

/* `result` is that of the test. */
ALWAYS_INLINE int handle_inbox(int result, bool *handled)
{
    const struct control_message *message = &control.inbox.message;
    if (control.sender < 0) {
        return result;
    }
    if (!control.handlers[message->kind](message, control.sender)) {
        return MPI_ERR_NO_MEM;
    }
    control.sender = -1;
    counter_add(&message_counters.moves, 1);
    if (is_counted(message->kind)) {
        counter_add(&message_counters.received, 1);
    }
    *handled = true;
    return result;
}

ALWAYS_INLINE int take_letter(bool spins, bool *handled)
{
    *handled = false;
    if (!job.is_open) {
        return MPI_SUCCESS;
    }
    flush_outbox();
    int result = control.sender < 0 ? test_inbox(spins && control_is_flushed()) : MPI_SUCCESS;
    return handle_inbox(result, handled);
}

int control_send_and_spin(int world_rank, const struct control_message *message)
{
    if (UNLIKELY(!control.spare || control.sender >= 0 || is_counted(message->kind))) {
        return control_send(world_rank, *message);
    }
    control.spare->message = *message;
    unsigned polls = 0;
    uintptr_t upper = half_descend();
    int result = send_spare_below(world_rank);
    if (result == MPI_SUCCESS && list_is_empty(&control.outbox)) {
        result = test_inbox_below(true, &polls);
    }
    half_ascend(upper);
    gate_thread.idle_streak += polls;
    bool handled = false;
    return handle_inbox(result, &handled);
}

int control_poll(bool *handled)
{
    return take_letter(false, handled);
}

int control_spin(bool *handled)
{
    return take_letter(true, handled);
}

void control_poll_all(void)
{
    bool handled = true;
    while (handled) {
        control_poll(&handled);
    }
}

void control_let_progress(void)
{
    int found = 0;
    REAL(Iprobe, MPI_ANY_SOURCE, UNUSED_TAG, job.everyone, &found, MPI_STATUS_IGNORE);
}

bool control_is_flushed(void)
{
    return list_is_empty(&control.outbox);
}

void control_close(void)
{
    control_poll_all();
    if (control.is_listening) {
        REAL(Cancel, &control.inbox.request);
        REAL(Wait, &control.inbox.request, MPI_STATUS_IGNORE);
    }
    LIST_FOR_EACH (link, &control.outbox) {
        REAL(Request_free, &CONTAINER_OF(link, struct letter, link)->request);
    }
}

void control_set_unsettled_round(uint64_t round)
{
    control_unsettled_round = round;
    map_clear(&control.warned);
}

void control_void_round_at(int world_rank)
{
    if (world_rank >= 0 && !map_get(&control.warned, (uint64_t)world_rank)) {
        /* If this fails, the rank is only warned again. */
        (void)!map_put(&control.warned, (uint64_t)world_rank, &control);
        post(world_rank,
             (struct control_message){.kind = CONTROL_VOID, .round = control_unsettled_round});
    }
}

bool control_is_void(uint64_t round)
{
    return control.void_round == round;
}
