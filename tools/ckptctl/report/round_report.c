#include "tools/ckptctl/report/round_report.h"

#include <inttypes.h>
#include <string.h>

#include "common/must.h"
#include "common/values/duration.h"
#include "common/values/size.h"
#include "tools/ckptctl/cli/table.h"

struct phase {
    const char *name;
    uint64_t span_ns;
};

struct phases {
    struct phase items[6];
};

static struct phases phases_of(const Wire__RoundResult *round)
{
    static const Wire__PhaseTimes none = WIRE__PHASE_TIMES__INIT;
    const Wire__PhaseTimes *times = round->phases ? round->phases : &none;
    return (struct phases){{
        {"align", times->align_ns},
        {"stop", times->stop_ns},
        {"bookmark", times->bookmark_ns},
        {"drain", times->drain_ns},
        {"capture", times->capture_ns},
        {"save", times->save_ns},
    }};
}

struct wording {
    const char *key;
    const char *phrase;
};

static struct wording outcome_wording(Wire__Outcome outcome)
{
    switch (outcome) {
    case WIRE__OUTCOME__OUTCOME_OK:
        return (struct wording){"ok", "succeeded"};
    case WIRE__OUTCOME__OUTCOME_TIMEOUT:
        return (struct wording){"timeout", "timed out"};
    case WIRE__OUTCOME__OUTCOME_REFUSED:
        return (struct wording){"refused", "was refused"};
    default:
        return (struct wording){"failed", "failed"};
    }
}

static struct wording exchange_wording(Wire__Exchange exchange)
{
    switch (exchange) {
    case WIRE__EXCHANGE__EXCHANGE_PMIX:
        return (struct wording){"pmix", ", bookmarks through PMIx"};
    case WIRE__EXCHANGE__EXCHANGE_LINK:
        return (struct wording){"link", ", bookmarks over the daemons' links"};
    default:
        return (struct wording){"local", ""};
    }
}

Wire__RoundResult round_unanswered(const Wire__JobSummary *job, struct error *error)
{
    Wire__RoundResult round = WIRE__ROUND_RESULT__INIT;
    round.job_name = job->name;
    round.outcome = WIRE__OUTCOME__OUTCOME_FAILED;
    round.error = error->text;
    round.ranks = job->ranks;
    round.nodes = job->nodes;
    return round;
}

static json_t *phases_json(const Wire__RoundResult *round)
{
    struct phases phases = phases_of(round);
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(phases.items); i++) {
        json_object_set_new(object, phases.items[i].name, json_count(phases.items[i].span_ns));
    }
    return object;
}

json_t *round_json(const Wire__RoundResult *round)
{
    json_t *object = json_object();
    json_object_set_new(object, "job", json_text(round->job_name));
    json_object_set_new(object, "round", json_count(round->round));
    json_object_set_new(object, "outcome", json_text(outcome_wording(round->outcome).key));
    if (!round_is_ok(round)) {
        json_object_set_new(object, "error", json_text(round->error));
    }
    json_object_set_new(object, "ranks", json_count(round->ranks));
    json_object_set_new(object, "nodes", json_count(round->nodes));
    json_object_set_new(object, "exchange", json_text(exchange_wording(round->exchange).key));
    json_object_set_new(object, "drained_messages", json_count(round->drained_messages));
    json_object_set_new(object, "drained_bytes", json_count(round->drained_bytes));
    json_object_set_new(object, "abandoned", json_boolean(round->abandoned));
    json_object_set_new(object, "snapshot", json_count_or_null(round->snapshot));
    json_object_set_new(object, "snapshot_bytes",
                        round->snapshot > 0 ? json_count(round->snapshot_bytes) : json_null());
    json_object_set_new(object, "quiesce_ns", json_count(round->quiesce_ns));
    json_object_set_new(object, "paused_ns", json_count(round->paused_ns));
    json_object_set_new(object, "total_ns", json_count(round->total_ns));
    json_object_set_new(object, "phases_ns", phases_json(round));
    return object;
}

static void add_time(struct table *table, const char *label, uint64_t span_ns)
{
    if (span_ns > 0) {
        table_add(table, "%s", label);
        table_add(table, "%s", duration_format(span_ns).text);
    }
}

void round_print(const Wire__RoundResult *round)
{
    say("Round %" PRIu64 " of %s: %u rank%s on %u node%s quiescent after %s%s.", round->round,
        round->job_name, round->ranks, plural(round->ranks), round->nodes, plural(round->nodes),
        duration_format(round->quiesce_ns).text, exchange_wording(round->exchange).phrase);
    say("Drained %" PRIu64 " message%s (%s).", round->drained_messages,
        plural(round->drained_messages), size_format(round->drained_bytes).text);
    if (round->snapshot > 0) {
        say("Saved snapshot %" PRIu64 " (%s).", round->snapshot,
            size_format(round->snapshot_bytes).text);
    } else {
        say("Nothing was saved.");
    }
    if (round->paused_ns > 0) {
        say("The longest that a rank stood still was %s.", duration_format(round->paused_ns).text);
    }

    static const struct column columns[] = {{"PHASE", false}, {"TIME", true}};
    struct table *table = table_create(columns, COUNT_OF(columns));
    struct phases phases = phases_of(round);
    for (size_t i = 0; i < COUNT_OF(phases.items); i++) {
        add_time(table, phases.items[i].name, phases.items[i].span_ns);
    }
    add_time(table, "total", round->total_ns);
    putchar('\n');
    table_finish(table);
}

void round_complain(const Wire__RoundResult *round)
{
    const char *phrase = outcome_wording(round->outcome).phrase;
    /* A timeout's cause begins with the same words, and goes on to say how long it took. */
    bool is_repeated = strncmp(round->error, phrase, strlen(phrase)) == 0;
    AUTO_FREE char *verdict =
        is_repeated ? must_copy_text(round->error) : must_format("%s: %s", phrase, round->error);
    if (round->round > 0) {
        complain("round %" PRIu64 " of %s %s", round->round, round->job_name, verdict);
    } else {
        complain("the round of %s %s", round->job_name, verdict);
    }
}
