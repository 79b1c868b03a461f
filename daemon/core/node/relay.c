#include "daemon/core/node/relay.h"

#include <stdlib.h>

#include "common/must.h"
#include "daemon/core/base/bounds.h"
#include "daemon/core/base/messages.h"
#include "daemon/core/node/fold.h"

struct count {
    uint64_t context;
    uint64_t entered;
};

/* What is kept of one rank from order to order. */
struct seat {
    struct seat_state state;
    bool waiting;
    bool is_needed;
    bool is_released;     /* by the order that it is answering */
    struct count *counts; /* from its last report */
    size_t count_count;
    uint64_t written_bytes;
    uint64_t total_bytes;
};

struct relay {
    struct node *node;
    uint64_t round; /* zero between rounds */
    uint64_t serial;
    Wire__Step step;
    bool by_fence;
    bool heeds_guesses;

    struct seat *seats; /* by the ranks' index */
    size_t seat_count;
    size_t reports_due; /* zero once the step has been answered */
    struct fold fold;
    ProtobufCBinaryData bookmark;

    Wire__SaveProgress progress;
    uint64_t next_progress_ns;
};

struct relay *relay_create(struct node *node)
{
    struct relay *relay = must_alloc(1, sizeof *relay);
    relay->node = node;
    fold_init(&relay->fold);
    return relay;
}

static void end_round(struct relay *relay)
{
    for (size_t i = 0; i < relay->seat_count; i++) {
        free(relay->seats[i].counts);
    }
    free(relay->seats);
    free(relay->bookmark.data);
    fold_clear(&relay->fold);
    *relay = (struct relay){.node = relay->node};
    fold_init(&relay->fold);
}

void relay_destroy(struct relay *relay)
{
    end_round(relay);
    free(relay);
}

static void begin_round(struct relay *relay, uint64_t round)
{
    struct node *node = relay->node;
    end_round(relay);
    relay->round = round;
    relay->seat_count = node->rank_count;
    relay->seats = must_alloc(node->rank_count, sizeof *relay->seats);
    wire__save_progress__init(&relay->progress);
    relay->progress.round = round;
    node->last_round = greater_of(node->last_round, round);
}

static struct seat *seat_of(const struct rank *rank)
{
    struct relay *relay = rank->node->relay;
    return rank->index < relay->seat_count ? &relay->seats[rank->index] : NULL;
}

struct seat_state relay_seat_state(const struct rank *rank)
{
    const struct seat *seat = seat_of(rank);
    return seat ? seat->state : (struct seat_state){0};
}

static void forget_step(struct relay *relay)
{
    relay->reports_due = 0;
    for (size_t i = 0; i < relay->seat_count; i++) {
        relay->seats[i].state.owes_report = false;
    }
    fold_clear(&relay->fold);
}

/* Blobs come from rank 0, so they stay within this daemon. They are too large to be copied. */
static void send_report(struct relay *relay, Wire__NodeReport *report)
{
    const struct node *node = relay->node;
    if (relay->fold.blob_count == 0 || !node->is_linked || node->uplink.handle) {
        node_send_up(node, LINK_MESSAGE(REPORT, report, report));
        return;
    }
    Wire__LinkMessage *message = message_clone(LINK_MESSAGE(REPORT, report, report));
    fold_move_blobs(&relay->fold, message->report);
    link_hand_over(&node->uplink, message);
}

static void answer_step(struct relay *relay)
{
    Wire__NodeReport *report = fold_finish(&relay->fold);
    report->round = relay->round;
    report->serial = relay->serial;
    if (relay->step == WIRE__STEP__STEP_BOOKMARK && !*report->error) {
        free(relay->bookmark.data);
        relay->bookmark = fold_pack_bookmark(&relay->fold, relay->round);
        report->bookmarks = &relay->bookmark;
        report->n_bookmarks = relay->by_fence ? 0 : 1;
    }
    send_report(relay, report);
    forget_step(relay);
}

static void fail_step(struct relay *relay, const struct rank *rank, const char *separator,
                      const char *reason)
{
    AUTO_FREE char *cut = reason_copy(reason);
    AUTO_FREE char *text =
        must_format("rank %u on %s%s%s", rank->number, relay->node->host, separator, cut);
    relay->fold.report.error = text;
    answer_step(relay);
}

void relay_lose_rank(struct rank *rank, const char *what_happened)
{
    if (relay_seat_state(rank).owes_report) {
        fail_step(rank->node->relay, rank, " ", what_happened);
    }
}

static void send_order(const struct rank *rank, Wire__Order *order)
{
    client_send(rank->client, MESSAGE(ORDER, order, order));
}

static void note_lag(struct seat_state *state, struct count count, uint64_t target)
{
    if (state->lag_count < LAGS_KEPT) {
        Wire__Lag *lag = &state->lags[state->lag_count++];
        wire__lag__init(lag);
        lag->context = count.context;
        lag->entered = count.entered;
        lag->target = target;
    }
}

/* Lasts many waves, so that a wrong guess is now and then left out for long enough. */
static uint64_t handicap_of(const struct rank *rank, uint64_t serial)
{
    enum {
        WAVES_PER_DRAW = 128,
        HANDICAP = 4
    };
    return hash_u64((serial / WAVES_PER_DRAW) << 32 | rank->number) % 2 * HANDICAP;
}

/* `lead` is how far the rank is above the lowest count on any of its communicators. */
static bool is_released(const Wire__NodeOrder *wave, const struct rank *rank, uint64_t lead)
{
    bool is_needed = seat_of(rank)->is_needed;
    switch (wave->release) {
    case WIRE__RELEASE__RELEASE_NEEDED:
        return is_needed && (wave->lead_limit == 0 ||
                             lead + handicap_of(rank, wave->order->serial) < wave->lead_limit);
    case WIRE__RELEASE__RELEASE_NOT_AHEAD:
        return is_needed || lead == 0;
    case WIRE__RELEASE__RELEASE_SOME:
        return is_needed || hash_u64(wave->order->serial << 32 | rank->number) % 4 == 0;
    default:
        return wave->release == WIRE__RELEASE__RELEASE_ALL;
    }
}

static bool is_in_stuck_communicator(const struct seat *seat, const Wire__NodeOrder *wave)
{
    for (size_t i = 0; i < seat->count_count; i++) {
        for (size_t j = 0; j < wave->n_stuck_contexts; j++) {
            if (seat->counts[i].context == wave->stuck_contexts[j]) {
                return true;
            }
        }
    }
    return false;
}

/* A rank needs only the targets that it is below: it waits anyway where it has none. */
static void send_wave(struct rank *rank, const Wire__NodeOrder *wave, const struct map *slots)
{
    struct seat *seat = seat_of(rank);
    AUTO_FREE Wire__CollectiveCount **own =
        must_alloc(seat->count_count, sizeof(Wire__CollectiveCount *));
    Wire__Order order = *wave->order;
    uint64_t lead = 0;

    order.targets = own;
    order.n_targets = 0;
    seat->state.lag_count = 0;
    for (size_t i = 0; i < seat->count_count; i++) {
        struct count count = seat->counts[i];
        Wire__CollectiveCount **slot = map_get(slots, count.context);
        if (!slot) {
            continue;
        }
        size_t index = (size_t)(slot - wave->order->targets);
        if (index < wave->n_floors && count.entered > wave->floors[index]) {
            lead = greater_of(lead, count.entered - wave->floors[index]);
        }
        if (count.entered < (*slot)->entered) {
            own[order.n_targets++] = *slot;
            note_lag(&seat->state, count, (*slot)->entered);
        }
    }
    order.stand_by = wave->lets_go && !is_in_stuck_communicator(seat, wave);
    if (order.stand_by) {
        seat->state.lag_count = 0; /* it is not what the round waits for */
    }
    order.release = seat->waiting && is_released(wave, rank, lead);
    seat->is_released = order.release;
    rank->node->relay->fold.report.released |= order.release;
    send_order(rank, &order);
}

static void mark_needed(struct relay *relay, const Wire__NodeOrder *from_above)
{
    for (size_t i = 0; i < relay->seat_count; i++) {
        relay->seats[i].is_needed = false;
    }
    for (size_t i = 0; i < from_above->n_needed; i++) {
        const struct rank *rank = map_get(&relay->node->ranks_by_number, from_above->needed[i]);
        if (rank && seat_of(rank)) {
            seat_of(rank)->is_needed = true;
        }
    }
}

static void send_waves(struct relay *relay, const Wire__NodeOrder *from_above)
{
    const Wire__Order *order = from_above->order;
    mark_needed(relay, from_above);
    struct map slots = {0}; /* by context: each target's place in the order */
    for (size_t i = 0; i < order->n_targets; i++) {
        must_put(&slots, order->targets[i]->context, &order->targets[i]);
    }
    for (size_t i = 0; i < relay->seat_count; i++) {
        send_wave(relay->node->ranks[i], from_above, &slots);
    }
    map_clear(&slots);
}

static void send_quotas(struct relay *relay, Wire__Order order, const Wire__PeerCounts *quotas)
{
    AUTO_FREE uint64_t *by_index = must_alloc(relay->node->rank_count, sizeof *by_index);
    for (size_t i = 0; quotas && i < quotas->n_ranks && i < quotas->n_counts; i++) {
        const struct rank *rank = map_get(&relay->node->ranks_by_number, quotas->ranks[i]);
        if (rank) {
            by_index[rank->index] = quotas->counts[i];
        }
    }
    for (size_t i = 0; i < relay->seat_count; i++) {
        order.quota = by_index[i];
        send_order(relay->node->ranks[i], &order);
    }
}

static void send_fences(struct relay *relay, const Wire__Order *from_above)
{
    uint32_t lowest = UINT32_MAX;
    for (size_t i = 0; i < relay->seat_count; i++) {
        if (relay->node->ranks[i]->number < lowest) {
            lowest = relay->node->ranks[i]->number;
        }
    }
    for (size_t i = 0; i < relay->seat_count; i++) {
        const struct rank *rank = relay->node->ranks[i];
        Wire__Order order = *from_above;
        if (rank->number == lowest) {
            order.blob = relay->bookmark;
        }
        if (rank->number != 0) {
            order.n_publishers = 0;
        }
        send_order(rank, &order);
    }
}

static bool step_concerns(Wire__Step step, const struct rank *rank)
{
    bool for_rank_0 = step == WIRE__STEP__STEP_PREPARE || step == WIRE__STEP__STEP_COMMIT;
    return !for_rank_0 || rank->number == 0;
}

/* Nobody is sent an order that not all can carry out: a fence, above all, would hang. */
static bool expect_reports(struct relay *relay)
{
    for (size_t i = 0; i < relay->seat_count; i++) {
        const struct rank *rank = relay->node->ranks[i];
        if (!step_concerns(relay->step, rank)) {
            continue;
        }
        if (!rank->client) {
            bool left = rank->presence == WIRE__PRESENCE__PRESENCE_LEFT;
            fail_step(relay, rank, " ", left ? "has left: the job is finishing" : "has died");
            return false;
        }
        relay->seats[i].state.owes_report = true;
        relay->reports_due++;
    }
    return true;
}

static void send_last_order(struct relay *relay, Wire__Order *order)
{
    for (size_t i = 0; i < relay->node->rank_count; i++) {
        struct rank *rank = relay->node->ranks[i];
        if (rank->client) {
            rank->told_to_exit |= order->step == WIRE__STEP__STEP_EXIT;
            send_order(rank, order);
        }
    }
    end_round(relay);
}

void relay_abort(struct relay *relay)
{
    if (relay->round == 0) {
        return;
    }
    Wire__Order order = WIRE__ORDER__INIT;
    order.round = relay->round;
    order.serial = relay->serial + 1;
    order.step = WIRE__STEP__STEP_ABORT;
    send_last_order(relay, &order);
}

static void pass_on(struct relay *relay, const Wire__NodeOrder *from_above)
{
    Wire__Order *order = from_above->order;
    switch (order->step) {
    case WIRE__STEP__STEP_ALIGN:
        send_waves(relay, from_above);
        break;
    case WIRE__STEP__STEP_FENCE:
        send_fences(relay, order);
        break;
    case WIRE__STEP__STEP_DRAIN:
        send_quotas(relay, *order, from_above->quotas);
        break;
    default:
        for (size_t i = 0; i < relay->seat_count; i++) {
            if (relay->seats[i].state.owes_report) {
                send_order(relay->node->ranks[i], order);
            }
        }
    }
}

void relay_take_order(struct relay *relay, const Wire__NodeOrder *from_above)
{
    Wire__Order *order = from_above->order;
    if (!order || order->round == 0) {
        return;
    }
    if (order->round != relay->round) {
        begin_round(relay, order->round);
    }
    forget_step(relay);
    relay->serial = order->serial;
    relay->step = order->step;
    relay->by_fence = from_above->by_fence;
    relay->heeds_guesses = from_above->heed_guesses;
    if (order->step == WIRE__STEP__STEP_ABORT || order->step == WIRE__STEP__STEP_EXIT) {
        send_last_order(relay, order);
    } else if (expect_reports(relay)) {
        pass_on(relay, from_above);
    }
}

static void remember_counts(struct seat *seat, const Wire__Report *report)
{
    free(seat->counts);
    seat->counts = must_alloc(report->n_counts, sizeof *seat->counts);
    seat->count_count = report->n_counts;
    /* A thread that is released has seldom woken by the time that its agent answers. */
    seat->waiting = report->waiting && !seat->is_released;
    seat->is_released = false;
    for (size_t i = 0; i < report->n_counts; i++) {
        seat->counts[i] = (struct count){report->counts[i]->context, report->counts[i]->entered};
    }
}

void relay_take_report(struct rank *rank, Wire__Report *report)
{
    struct relay *relay = rank->node->relay;
    struct seat *seat = seat_of(rank);
    if (!seat || !seat->state.owes_report || report->round != relay->round ||
        report->serial != relay->serial) {
        return;
    }
    if (*report->error) {
        relay->fold.report.refused = report->refused;
        relay->fold.report.try_again = report->try_again;
        fail_step(relay, rank, ": ", report->error);
        return;
    }
    struct error error;
    if (fold_add(&relay->fold, relay->step, rank, report, &error) < 0) {
        fail_step(relay, rank, " ", error.text);
        return;
    }
    if (relay->step == WIRE__STEP__STEP_ALIGN || relay->step == WIRE__STEP__STEP_STOP) {
        remember_counts(seat, report);
    }
    bool must_move = report->behind || report->in_collective || seat->is_needed;
    relay->fold.report.laggard_busy |= must_move && !report->blocked;
    if (must_move && (!report->wait_for_is_guess || relay->heeds_guesses)) {
        fold_add_wait_for(&relay->fold, report, rank->node->job->ranks);
    }
    seat->state.owes_report = false;
    if (--relay->reports_due == 0 || relay->fold.report.not_stopped) {
        answer_step(relay);
    }
}

void relay_take_progress(struct rank *rank, const Wire__SaveProgress *progress)
{
    struct relay *relay = rank->node->relay;
    struct seat *seat = seat_of(rank);
    if (!seat || progress->round != relay->round) {
        return;
    }
    relay->progress.written_bytes += progress->written_bytes - seat->written_bytes;
    relay->progress.total_bytes += progress->total_bytes - seat->total_bytes;
    seat->written_bytes = progress->written_bytes;
    seat->total_bytes = progress->total_bytes;

    uint64_t now_ns = job_now_ns(rank->node->job);
    if (now_ns >= relay->next_progress_ns) {
        relay->next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
        node_send_up(rank->node, LINK_MESSAGE(PROGRESS, progress, &relay->progress));
    }
}
