#include "daemon/core/coordinator/orders.h"

#include <stdlib.h>

#include "common/must.h"
#include "daemon/core/base/bounds.h"
#include "daemon/core/base/messages.h"
#include "proto/frame.h"

/*
 * The next order comes by the stage's deadline at the latest. QUIESCE is answered at once, and a
 * hold repeats it, so that a daemon that freezes cannot keep the job still for the whole hold.
 */
static uint64_t lease_of(const struct round *round)
{
    if (round->step == WIRE__STEP__STEP_QUIESCE && !round->is_freezing) {
        return HOLD_LEASE_NS;
    }
    uint64_t now_ns = job_now_ns(round->roster->job);
    return deadline_after(greater_of(round->deadline_ns, now_ns) - now_ns, ORDER_GRACE_NS);
}

static void send_to(const struct member *member, Wire__NodeOrder *order)
{
    link_send(&member->link, LINK_MESSAGE(ORDER, order, order));
}

/* The caller frees the result. */
static uint32_t *list_needed(const struct alignment *alignment, const struct member *member,
                             size_t *count)
{
    uint32_t *needed = must_alloc(member->rank_count, sizeof *needed);
    for (size_t i = 0; alignment->needed.count > 0 && i < member->rank_count; i++) {
        if (alignment_needs(alignment, member->ranks[i])) {
            needed[(*count)++] = member->ranks[i];
        }
    }
    return needed;
}

/* The caller frees the result. */
static uint64_t *list_stuck(const struct alignment *alignment, const struct member *member,
                            size_t *count)
{
    uint64_t *stuck = must_alloc(member->context_count, sizeof *stuck);
    for (size_t i = 0; alignment->verdict.lets_go && i < member->context_count; i++) {
        if (alignment_is_stuck_on(alignment, member->contexts[i])) {
            stuck[(*count)++] = member->contexts[i];
        }
    }
    return stuck;
}

static void send_wave(const struct alignment *alignment, const struct member *member,
                      Wire__NodeOrder wave)
{
    AUTO_FREE uint64_t *floors = must_alloc(member->context_count, sizeof *floors);
    AUTO_FREE Wire__CollectiveCount *targets = must_alloc(member->context_count, sizeof *targets);
    AUTO_FREE Wire__CollectiveCount **pointers =
        must_alloc(member->context_count, sizeof(Wire__CollectiveCount *));
    size_t count = 0;
    for (size_t i = 0; i < member->context_count; i++) {
        const struct gap *gap = alignment_gap(alignment, member->contexts[i]);
        if (gap) {
            wire__collective_count__init(&targets[count]);
            targets[count].context = member->contexts[i];
            targets[count].entered = gap->target;
            pointers[count] = &targets[count];
            floors[count++] = gap->lowest;
        }
    }
    AUTO_FREE uint32_t *needed = list_needed(alignment, member, &wave.n_needed);
    wave.needed = needed;
    AUTO_FREE uint64_t *stuck = list_stuck(alignment, member, &wave.n_stuck_contexts);
    wave.stuck_contexts = stuck;
    wave.lets_go = alignment->verdict.lets_go;
    wave.floors = floors;
    wave.n_floors = count;
    wave.lead_limit = alignment->verdict.lead_limit;
    wave.heed_guesses = alignment->verdict.heed_guesses;
    wave.release = alignment->verdict.release;
    wave.order->timeout_ns = alignment->verdict.timeout_ns;
    wave.order->targets = pointers;
    wave.order->n_targets = count;
    send_to(member, &wave);
}

static void send_reading_fence(const struct roster *roster, Wire__NodeOrder fence)
{
    AUTO_FREE uint32_t *publishers = must_alloc(roster->linked_nodes, sizeof *publishers);
    LIST_FOR_EACH (entry, &roster->members) {
        const struct member *member = MEMBER_OF(entry);
        if (member != roster->local && member->rank_count > 0) {
            publishers[fence.order->n_publishers++] = member->lowest_rank;
        }
    }
    fence.order->publishers = publishers;
    send_to(roster->local, &fence);
}

static void send_drain(const struct round *round, const struct member *member,
                       Wire__NodeOrder drain)
{
    Wire__PeerCounts quotas = quotas_of_member(&round->quotas, member);
    drain.quotas = &quotas;
    send_to(member, &drain);
    free(quotas.counts);
}

/* The parts are most of a large job's round, in time and in memory, so they are not copied again.
 */
static void send_commit(struct round *round, Wire__NodeOrder commit)
{
    Wire__LinkMessage *message = message_clone(LINK_MESSAGE(ORDER, order, &commit));
    message->order->order->parts = round->parts;
    message->order->order->n_parts = round->part_count;
    round->parts = NULL;
    round->part_count = 0;
    link_hand_over(&round->roster->local->link, message);
}

static void tailor_and_send(struct round *round, const struct member *member, Wire__Order order)
{
    bool is_local = member == round->roster->local;
    Wire__NodeOrder for_node = WIRE__NODE_ORDER__INIT;
    for_node.order = &order;
    for_node.by_fence = !is_local && round->result.exchange == WIRE__EXCHANGE__EXCHANGE_PMIX;

    if (order.step == WIRE__STEP__STEP_ALIGN) {
        send_wave(&round->alignment, member, for_node);
    } else if (order.step == WIRE__STEP__STEP_FENCE && is_local) {
        send_reading_fence(round->roster, for_node);
    } else if (order.step == WIRE__STEP__STEP_DRAIN) {
        send_drain(round, member, for_node);
    } else if (order.step == WIRE__STEP__STEP_COMMIT) {
        send_commit(round, for_node);
    } else {
        send_to(member, &for_node);
    }
}

void orders_send(struct round *round)
{
    Wire__Step step = round->step;
    Wire__Order order = WIRE__ORDER__INIT;
    order.round = round->result.round;
    order.serial = ++round->serial;
    order.step = step;
    order.lease_ns = lease_of(round);
    order.must_park = round->plan.hold;
    order.saving = round->plan.save;
    order.abandon = step == WIRE__STEP__STEP_STOP && round->is_abandoning;
    order.snapshot = round->snapshot;
    order.freeze = step == WIRE__STEP__STEP_QUIESCE && round->is_freezing;
    order.stay_frozen = round->plan.then_stop && !round->plan.hold;

    bool for_rank_0 = step == WIRE__STEP__STEP_PREPARE || step == WIRE__STEP__STEP_COMMIT;
    bool is_answered = step != WIRE__STEP__STEP_ABORT && step != WIRE__STEP__STEP_EXIT;
    round->reports_due = 0;
    LIST_FOR_EACH (entry, &round->roster->members) {
        struct member *member = MEMBER_OF(entry);
        bool is_concerned = for_rank_0 ? member == round->roster->local : member->rank_count > 0;
        member->owes_report = is_concerned && is_answered;
        round->reports_due += member->owes_report;
        if (is_concerned) {
            tailor_and_send(round, member, order);
        }
    }
}
