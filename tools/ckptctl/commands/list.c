/* ckptctl list: the steps in a directory, and its snapshots from their manifests alone. */
#include <inttypes.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/values/size.h"
#include "libclient/steps/steps.h"
#include "libclient/store/manifest.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/table.h"
#include "tools/ckptctl/report/snapshots.h"

static const struct column columns[] = {
    {"ID", true},    {"TAKEN", false}, {"KIND", false},
    {"RANKS", true}, {"SIZE", true},   {"COMMAND", false},
};

static const struct column columns_with_tier[] = {
    {"ID", true},    {"TIER", false}, {"TAKEN", false},   {"KIND", false},
    {"RANKS", true}, {"SIZE", true},  {"COMMAND", false},
};

static void add_row(struct table *table, const struct snapshot *snapshot, bool shows_tier)
{
    const Store__Manifest *manifest = snapshot->manifest;
    table_add(table, "%" PRIu64, snapshot->id);
    if (shows_tier) {
        table_add(table, "%s", manifest ? snapshot_tier(snapshot) : "-");
    }
    if (!manifest) {
        for (size_t column = 2; column < COUNT_OF(columns); column++) {
            table_add(table, "-");
        }
        table_add(table, "%s", snapshot->problem.text);
        table_colour_last(table, COLOUR_BAD);
        return;
    }
    time_t seconds = (time_t)(manifest->created_unix_ns / NS_PER_S);
    struct tm local;
    char taken[32];
    strftime(taken, sizeof taken, "%F %T", localtime_r(&seconds, &local));
    table_add(table, "%s", taken);
    table_add(table, "%s", manifest_kind_name(manifest));
    table_add(table, "%zu", manifest->n_parts);
    table_add(table, "%s", size_format(manifest_bytes(manifest)).text);
    table_add(table, "%s", manifest->command);
}

static void print_snapshots(const struct snapshots *snapshots)
{
    bool shows_tier = false;
    for (size_t i = 0; i < snapshots->count; i++) {
        shows_tier |= snapshots->items[i].manifest && snapshots->items[i].manifest->local;
    }
    struct table *table = shows_tier ? table_create(columns_with_tier, COUNT_OF(columns_with_tier))
                                     : table_create(columns, COUNT_OF(columns));
    for (size_t i = 0; i < snapshots->count; i++) {
        add_row(table, &snapshots->items[i], shows_tier);
    }
    table_finish(table);
}

static const struct column step_columns[] = {
    {"STEP", true}, {"STATE", false}, {"RANKS", true}, {"COMMAND", false}};

static void print_steps(const struct steps *steps)
{
    struct table *table = table_create(step_columns, COUNT_OF(step_columns));
    for (const struct step *step = steps->items; step < steps->items + steps->count; step++) {
        const char *input = step_relative_name(step, step->feed.file.text);
        table_add(table, "%" PRIu64, step->number);
        table_add(table, "%s", step->is_finished ? "finished" : "unfinished");
        table_colour_last(table, step->is_finished ? COLOUR_GOOD : COLOUR_BUSY);
        table_add(table, "%" PRIu32, step->ranks);
        table_add(table, "%s%s%s", *step->command ? step->command : "-", *input ? " < " : "",
                  input);
    }
    table_finish(table);
}

static json_t *steps_json(const struct steps *steps)
{
    json_t *list = json_array();
    for (const struct step *step = steps->items; step < steps->items + steps->count; step++) {
        json_t *object = json_object();
        json_object_set_new(object, "step", json_count(step->number));
        json_object_set_new(object, "finished", json_boolean(step->is_finished));
        json_object_set_new(object, "ranks", json_count_or_null(step->ranks));
        json_object_set_new(object, "command", json_text_or_null(step->command));
        json_object_set_new(object, "directory", json_text_or_null(step->directory.text));
        json_object_set_new(object, "input", json_text_or_null(step->feed.file.text));
        json_array_append_new(list, object);
    }
    return list;
}

static enum exit_status run(const struct arguments *arguments)
{
    AUTO_SNAPSHOTS struct snapshots snapshots;
    struct error error;
    if (snapshots_read(&snapshots, arguments->operands[0], &error) < 0) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    AUTO_STEPS struct steps steps;
    if (steps_read(&steps, snapshots.directory, &error) < 0) {
        complain("warning: %s", error.text);
        steps.count = 0;
    }
    if (steps.count > 0 && !arguments_has(arguments, "json")) {
        print_steps(&steps);
        say("%s", "");
    }
    if (arguments_has(arguments, "json")) {
        json_t *list = json_array();
        for (size_t i = 0; i < snapshots.count; i++) {
            json_array_append_new(list, snapshot_json(&snapshots.items[i]));
        }
        json_t *all = json_pack("{so}", "snapshots", list);
        if (steps.count > 0) {
            json_object_set_new(all, "steps", steps_json(&steps));
        }
        json_print(all);
    } else if (snapshots.count == 0) {
        say("No snapshots in %s.", snapshots.directory);
    } else {
        print_snapshots(&snapshots);
    }
    return EXIT_DONE;
}

static const struct command_option options[] = {JSON_OPTION, {0}};

const struct command list_command = {
    .syntax =
        {
            .name = "list",
            .operands = "DIR",
            .least_operands = 1,
            .most_operands = 1,
            .options = options,
        },
    .summary = "Show the steps and snapshots in a directory",
    .description =
        "Shows the steps that have run in DIR, and the last one's snapshots, oldest\n"
        "first. It needs no daemon, and does not read their data: 'ckptctl verify' does.\n",
    .run = run,
};
