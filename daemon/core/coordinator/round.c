#include "daemon/core/coordinator/round.h"

#include <stdlib.h>

#include "common/must.h"
#include "common/values/duration.h"
#include "daemon/core/base/bounds.h"
#include "daemon/core/base/messages.h"
#include "daemon/core/coordinator/explain.h"
#include "daemon/core/coordinator/orders.h"

#define ENDING_TIMEOUT_NS (10 * NS_PER_S)

enum {
    /* Collectives are abandoned after this part of the patience. */
    ABANDON_SHARE = 10,
    /* Each round that has to begin again waits so many times as long before it abandons. */
    ABANDON_BACKOFF = 16,
};

/* Other status queries count up from one, and a round has at most one. */
#define TIMEOUT_STATUS_QUERY_SERIAL(number) (UINT64_C(1) << 63 | (number))

static uint64_t now_of(const struct round *round)
{
    return job_now_ns(round->roster->job);
}

const char *round_phase_name(const struct round *round)
{
    static const char *const names[] = {
        [WIRE__STEP__STEP_PREPARE] = "prepare", [WIRE__STEP__STEP_ALIGN] = "align",
        [WIRE__STEP__STEP_STOP] = "stop",       [WIRE__STEP__STEP_BOOKMARK] = "bookmark",
        [WIRE__STEP__STEP_FENCE] = "fence",     [WIRE__STEP__STEP_DRAIN] = "drain",
        [WIRE__STEP__STEP_QUIESCE] = "quiesce", [WIRE__STEP__STEP_CAPTURE] = "capture",
        [WIRE__STEP__STEP_SAVE] = "save",       [WIRE__STEP__STEP_COMMIT] = "commit",
        [WIRE__STEP__STEP_RESUME] = "resume",   [WIRE__STEP__STEP_ABORT] = "abort",
        [WIRE__STEP__STEP_EXIT] = "exit",
    };
    return round->stage == ROUND_HELD ? "hold" : names[round->step];
}

/* NULL for time that belongs to no phase: a hold, and a resume that ends the round. */
static uint64_t *phase_time_of(struct round *round)
{
    if (round->stage == ROUND_SAVING) {
        bool is_capturing = round->is_freezing || round->step == WIRE__STEP__STEP_CAPTURE;
        return is_capturing ? &round->phases.capture_ns : &round->phases.save_ns;
    }
    if (round->stage != ROUND_QUIESCING) {
        return NULL;
    }
    switch (round->step) {
    case WIRE__STEP__STEP_STOP:
        return &round->phases.stop_ns;
    case WIRE__STEP__STEP_BOOKMARK:
    case WIRE__STEP__STEP_FENCE:
        return &round->phases.bookmark_ns;
    case WIRE__STEP__STEP_DRAIN:
    case WIRE__STEP__STEP_QUIESCE:
        return &round->phases.drain_ns;
    default:
        return &round->phases.align_ns;
    }
}

static void clock_in(struct round *round)
{
    uint64_t *phase_ns = phase_time_of(round);
    if (phase_ns) {
        *phase_ns += now_of(round) - round->clocked_ns;
    }
    round->clocked_ns = now_of(round);
    round->result.total_ns = now_of(round) - round->plan.asked_ns;
}

static void take_step(struct round *round, Wire__Step step)
{
    clock_in(round);
    round->step = step;
    round->step_began_ns = now_of(round);
    round->repeat_ns = NO_DEADLINE;
    orders_send(round);
}

static void enter_stage(struct round *round, enum round_stage stage, uint64_t timeout_ns)
{
    clock_in(round);
    round->stage = stage;
    round->deadline_ns = deadline_after(now_of(round), timeout_ns);
    round->repeat_ns = NO_DEADLINE;
}

/* Takes over `error`, which is NULL for success. */
static void conclude(struct round *round, Wire__Outcome outcome, char *error)
{
    enter_stage(round, ROUND_OVER, NO_DEADLINE);
    round->result.outcome = outcome;
    if (error) {
        free(round->result.error);
        round->result.error = error;
    }
}

static void abort_ranks(struct round *round)
{
    round->spoiled_fence |= round->step == WIRE__STEP__STEP_FENCE;
    Wire__Step failed = round->step;
    take_step(round, WIRE__STEP__STEP_ABORT);
    round->step = failed;
}

static void fail(struct round *round, Wire__Outcome outcome, const char *text)
{
    abort_ranks(round);
    conclude(round, outcome, must_copy_text(text));
}

static void begin_quiescing(struct round *round, uint64_t abandon_after_ns)
{
    const struct round_plan *plan = &round->plan;
    /* A job that is to stand still anyway loses nothing by being held. */
    uint64_t patience_ns =
        plan->hold || plan->then_stop ? 0 : round->roster->job->environment->settings.patience_ns;
    alignment_init(&round->alignment, patience_ns, abandon_after_ns, now_of(round));
    round->result.round = ++round->roster->last_round;
    take_step(round, plan->save ? WIRE__STEP__STEP_PREPARE : WIRE__STEP__STEP_ALIGN);
}

/* Under a new number, since ranks that run on after their bookmark void the old one. */
static void begin_again(struct round *round)
{
    uint64_t abandon_after_ns = round->alignment.abandon_after_ns * ABANDON_BACKOFF;
    abort_ranks(round);
    alignment_clear(&round->alignment);
    quotas_clear(&round->quotas);
    round->is_abandoning = false;
    round->result.drained_messages = 0;
    round->result.drained_bytes = 0;
    begin_quiescing(round, abandon_after_ns);
}

struct round *round_start(struct roster *roster, const struct round_plan *plan)
{
    struct round *round = must_alloc(1, sizeof *round);
    round->roster = roster;
    round->plan = *plan;
    round->deadline_ns = plan->deadline_ns;
    round->clocked_ns = now_of(round);

    wire__phase_times__init(&round->phases);
    wire__round_result__init(&round->result);
    round->result.job_name = roster->job->name;
    round->result.outcome = WIRE__OUTCOME__OUTCOME_OK;
    round->result.error = must_copy_text("");
    round->result.ranks = roster->job->ranks;
    round->result.nodes = roster->linked_nodes;
    round->result.phases = &round->phases;
    if (roster->linked_nodes > 1) {
        bool by_fence = plan->may_fence && roster->with_pmix == roster->job->ranks;
        round->result.exchange =
            by_fence ? WIRE__EXCHANGE__EXCHANGE_PMIX : WIRE__EXCHANGE__EXCHANGE_LINK;
    }
    LIST_FOR_EACH (entry, &roster->members) {
        MEMBER_OF(entry)->written_bytes = 0;
        MEMBER_OF(entry)->total_bytes = 0;
    }
    /* Only a snapshot can be rid of a collective that is partly entered. */
    bool may_abandon = plan->save && !plan->hold;
    begin_quiescing(
        round, may_abandon ? roster->job->environment->settings.patience_ns / ABANDON_SHARE : 0);
    return round;
}

void round_destroy(struct round *round)
{
    if (!round) {
        return;
    }
    alignment_clear(&round->alignment);
    quotas_clear(&round->quotas);
    status_query_destroy(round->status_query);
    for (size_t i = 0; i < round->part_count; i++) {
        message_discard(round->parts[i]);
    }
    free(round->parts);
    free(round->fault);
    free(round->timeout);
    free(round->result.error);
    free(round);
}

static void take_bookmarks(struct round *round)
{
    /* A rank may have given up PMIx since the round began. */
    if (round->result.exchange == WIRE__EXCHANGE__EXCHANGE_PMIX &&
        round->roster->with_pmix < round->result.ranks) {
        round->result.exchange = WIRE__EXCHANGE__EXCHANGE_LINK;
    }
    quotas_init(&round->quotas, round->result.ranks);
    take_step(round, WIRE__STEP__STEP_BOOKMARK);
}

static void after_abandoning(struct round *round)
{
    if (alignment_judge_abandoned(&round->alignment)) {
        take_bookmarks(round);
    } else {
        take_step(round, WIRE__STEP__STEP_ALIGN);
    }
}

static void after_wave(struct round *round)
{
    const struct verdict *verdict = &round->alignment.verdict;
    uint64_t due_ns = round->step_began_ns + verdict->timeout_ns;
    alignment_judge(&round->alignment, now_of(round));
    round->is_abandoning = verdict->abandons;
    if (verdict->aligned && round->step == WIRE__STEP__STEP_STOP) {
        take_bookmarks(round);
    } else if (verdict->aligned || verdict->abandons) {
        take_step(round, WIRE__STEP__STEP_STOP);
    } else if (verdict->has_news || round->step == WIRE__STEP__STEP_STOP ||
               now_of(round) >= due_ns) {
        take_step(round, WIRE__STEP__STEP_ALIGN);
    } else {
        round->repeat_ns = due_ns;
    }
}

static void start_drain(struct round *round)
{
    if (round->quotas.bookmarks != round->result.nodes) {
        fail(round, WIRE__OUTCOME__OUTCOME_FAILED, "not every node's bookmark has arrived");
        return;
    }
    take_step(round, WIRE__STEP__STEP_DRAIN);
    quotas_clear(&round->quotas);
}

static void begin_hold(struct round *round)
{
    enter_stage(round, ROUND_HELD, round->plan.hold_limit_ns);
    round->repeat_ns = round->step_began_ns + HOLD_RENEWAL_NS;
}

static void end_with(struct round *round, Wire__Step step)
{
    enter_stage(round, ROUND_ENDING, ENDING_TIMEOUT_NS);
    take_step(round, step);
}

static void stop_the_job(struct round *round)
{
    take_step(round, WIRE__STEP__STEP_EXIT);
    round->told_to_exit = true;
    conclude(round, WIRE__OUTCOME__OUTCOME_OK, NULL);
}

/* A single rank is at one instant by itself. */
static void begin_saving(struct round *round)
{
    enter_stage(round, ROUND_SAVING, round->plan.save_timeout_ns);
    round->is_freezing = round->wants_freeze && round->result.ranks > 1;
    take_step(round, round->is_freezing ? WIRE__STEP__STEP_QUIESCE : WIRE__STEP__STEP_CAPTURE);
}

static void after_quiesce(struct round *round)
{
    if (round->stage == ROUND_QUIESCING) {
        round->result.quiesce_ns = now_of(round) - round->plan.asked_ns;
        round->result.abandoned = round->is_abandoning;
    }
    if (round->stage == ROUND_HELD) {
        return;
    }
    if (round->stage == ROUND_ENDING) {
        stop_the_job(round);
    } else if (round->stage == ROUND_QUIESCING && round->plan.save) {
        begin_saving(round);
    } else if (round->is_freezing) {
        take_step(round, WIRE__STEP__STEP_CAPTURE);
        round->is_freezing = false;
    } else if (round->plan.hold) {
        begin_hold(round);
    } else {
        end_with(round, WIRE__STEP__STEP_RESUME);
    }
}

static bool stays_still(const struct round *round)
{
    return round->plan.hold || round->plan.then_stop;
}

static void after_commit(struct round *round)
{
    round->result.snapshot = round->snapshot;
    round->roster->last_snapshot = round->snapshot;
    round->result.snapshot_bytes = round->part_bytes;
    if (!stays_still(round)) {
        conclude(round, WIRE__OUTCOME__OUTCOME_OK, NULL);
    } else if (round->fault) {
        fail(round, WIRE__OUTCOME__OUTCOME_FAILED, round->fault);
    } else if (round->plan.hold) {
        take_step(round, WIRE__STEP__STEP_QUIESCE);
    } else {
        stop_the_job(round);
    }
}

static void after_save(struct round *round)
{
    if (round->part_count == round->result.ranks) {
        take_step(round, WIRE__STEP__STEP_COMMIT);
    } else {
        fail(round, WIRE__OUTCOME__OUTCOME_FAILED, "not every rank's part has been reported");
    }
}

static void take_next_step(struct round *round)
{
    switch (round->step) {
    case WIRE__STEP__STEP_PREPARE:
        take_step(round, WIRE__STEP__STEP_ALIGN);
        break;
    case WIRE__STEP__STEP_ALIGN:
        after_wave(round);
        break;
    case WIRE__STEP__STEP_STOP:
        (round->is_abandoning ? after_abandoning : after_wave)(round);
        break;
    case WIRE__STEP__STEP_BOOKMARK:
        if (round->result.exchange == WIRE__EXCHANGE__EXCHANGE_PMIX) {
            take_step(round, WIRE__STEP__STEP_FENCE);
        } else {
            start_drain(round);
        }
        break;
    case WIRE__STEP__STEP_FENCE:
        start_drain(round);
        break;
    case WIRE__STEP__STEP_DRAIN:
        take_step(round, WIRE__STEP__STEP_QUIESCE);
        break;
    case WIRE__STEP__STEP_QUIESCE:
        after_quiesce(round);
        break;
    case WIRE__STEP__STEP_CAPTURE:
        take_step(round, stays_still(round) ? WIRE__STEP__STEP_SAVE : WIRE__STEP__STEP_RESUME);
        break;
    case WIRE__STEP__STEP_RESUME:
        if (round->stage == ROUND_SAVING) {
            take_step(round, WIRE__STEP__STEP_SAVE);
        } else {
            conclude(round, WIRE__OUTCOME__OUTCOME_OK, NULL);
        }
        break;
    case WIRE__STEP__STEP_SAVE:
        after_save(round);
        break;
    default:
        after_commit(round);
    }
}

static void absorb_counts(struct round *round, struct member *member,
                          const Wire__NodeReport *report)
{
    alignment_add(&round->alignment, report);
    member->contexts = must_resize(member->contexts, report->n_min_maxes, sizeof(uint64_t));
    member->context_count = report->n_min_maxes;
    for (size_t i = 0; i < report->n_min_maxes; i++) {
        member->contexts[i] = report->min_maxes[i]->context;
    }
}

/* There is one for every rank, so they are moved and not copied. */
static void absorb_parts(struct round *round, Wire__NodeReport *report)
{
    if (!round->parts) {
        round->parts = must_alloc(round->result.ranks, sizeof(Wire__SavedPart *));
    }
    while (report->n_parts > 0 && round->part_count < round->result.ranks) {
        Wire__SavedPart *part = report->parts[--report->n_parts];
        round->parts[round->part_count++] = part;
        round->part_bytes += part->bytes;
    }
}

static int absorb(struct round *round, struct member *member, Wire__NodeReport *report,
                  struct error *error)
{
    int result = 0;
    round->result.paused_ns = greater_of(round->result.paused_ns, report->paused_ns);
    switch (round->step) {
    case WIRE__STEP__STEP_PREPARE:
        round->snapshot = report->snapshot;
        break;
    case WIRE__STEP__STEP_ALIGN:
    case WIRE__STEP__STEP_STOP:
        absorb_counts(round, member, report);
        break;
    case WIRE__STEP__STEP_BOOKMARK:
    case WIRE__STEP__STEP_FENCE:
        for (size_t i = 0; result == 0 && i < report->n_bookmarks; i++) {
            result = quotas_add(&round->quotas, round->result.round, report->bookmarks[i], error);
        }
        break;
    case WIRE__STEP__STEP_DRAIN:
        round->result.drained_messages += report->drained_messages;
        round->result.drained_bytes += report->drained_bytes;
        break;
    case WIRE__STEP__STEP_QUIESCE:
        round->wants_freeze |= report->wants_freeze;
        break;
    case WIRE__STEP__STEP_SAVE:
        absorb_parts(round, report);
        break;
    default:
        break;
    }
    return result;
}

void round_take_report(struct round *round, struct member *member, Wire__NodeReport *report)
{
    if (!member->owes_report || report->round != round->result.round ||
        report->serial != round->serial) {
        return;
    }
    member->owes_report = false;
    struct error error;
    if (*report->error && report->try_again && round->is_abandoning) {
        begin_again(round);
    } else if (*report->error) {
        fail(round,
             report->refused ? WIRE__OUTCOME__OUTCOME_REFUSED : WIRE__OUTCOME__OUTCOME_FAILED,
             report->error);
    } else if (report->not_stopped && round->step == WIRE__STEP__STEP_STOP) {
        alignment_discard_wave(&round->alignment);
        take_step(round, WIRE__STEP__STEP_ALIGN);
    } else if (absorb(round, member, report, &error) < 0) {
        fail(round, WIRE__OUTCOME__OUTCOME_FAILED, error.text);
    } else if (--round->reports_due == 0) {
        take_next_step(round);
    }
}

void round_take_progress(struct round *round, struct member *member,
                         const Wire__SaveProgress *progress)
{
    if (progress->round == round->result.round) {
        round->written_bytes += progress->written_bytes - member->written_bytes;
        round->total_bytes += progress->total_bytes - member->total_bytes;
        member->written_bytes = progress->written_bytes;
        member->total_bytes = progress->total_bytes;
    }
}

/* Ranks get the query first, so they say where they stood, and are freed right after. */
static void time_out(struct round *round)
{
    bool is_quiescing = round->stage == ROUND_QUIESCING;
    uint64_t limit_ns = is_quiescing                   ? round->deadline_ns - round->plan.asked_ns
                        : round->stage == ROUND_SAVING ? round->plan.save_timeout_ns
                                                       : ENDING_TIMEOUT_NS;
    round->timeout = must_format("timed out after %s, in phase %s", duration_format(limit_ns).text,
                                 round_phase_name(round));
    round->status_query =
        status_query_start(round->roster, TIMEOUT_STATUS_QUERY_SERIAL(round->result.round),
                           round->step == WIRE__STEP__STEP_DRAIN, NULL);
    abort_ranks(round);
    enter_stage(round, ROUND_EXPLAINING, round->status_query->deadline_ns - now_of(round));
}

static void explain_if_ready(struct round *round)
{
    if (round->stage == ROUND_EXPLAINING && status_query_is_done(round->status_query)) {
        AUTO_FREE char *cause = explain_timeout(round->status_query, round->step);
        conclude(round, WIRE__OUTCOME__OUTCOME_TIMEOUT,
                 must_format("%s: %s", round->timeout, cause));
    }
}

void round_take_view(struct round *round, struct member *member, const Wire__NodeView *view)
{
    if (round->status_query) {
        status_query_take_view(round->status_query, member, view);
        explain_if_ready(round);
    }
}

void round_fault(struct round *round, const char *text)
{
    if (round->stage >= ROUND_EXPLAINING) {
        return;
    }
    /* Every part is durable by now, so the snapshot is good whatever becomes of other ranks. */
    if (round->step == WIRE__STEP__STEP_COMMIT) {
        free(round->fault);
        round->fault = must_copy_text(text);
    } else {
        fail(round, WIRE__OUTCOME__OUTCOME_FAILED, text);
    }
}

void round_lose_member(struct round *round, struct member *member)
{
    if (round->status_query) {
        status_query_lose_member(round->status_query, member);
        explain_if_ready(round);
    }
}

void round_end_hold(struct round *round, bool as_planned)
{
    bool stops = as_planned && round->plan.then_stop;
    end_with(round, stops ? WIRE__STEP__STEP_QUIESCE : WIRE__STEP__STEP_RESUME);
}

uint64_t round_next_deadline(const struct round *round)
{
    return earlier_of(round->deadline_ns, round->repeat_ns);
}

void round_tick(struct round *round)
{
    if (round->stage >= ROUND_EXPLAINING) {
        explain_if_ready(round);
    } else if (round->stage == ROUND_HELD) {
        if (now_of(round) >= round->repeat_ns) {
            take_step(round, WIRE__STEP__STEP_QUIESCE);
            round->repeat_ns = now_of(round) + HOLD_RENEWAL_NS;
        }
    } else if (now_of(round) >= round->deadline_ns) {
        time_out(round);
    } else if (now_of(round) >= round->repeat_ns) {
        take_step(round, WIRE__STEP__STEP_ALIGN);
    }
}
