/*
 * ckptctl verify: checks every byte of every snapshot in a directory against its checksum, and
 * whether a restart on this node would work.
 */
#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/values/size.h"
#include "libclient/store/attachments.h"
#include "libclient/store/catalog.h"
#include "libclient/store/copies.h"
#include "libclient/store/manifest.h"
#include "libclient/store/part_reader.h"
#include "libclient/tier/parts.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/cli/restart_options.h"
#include "tools/ckptctl/jobs/rehearsal.h"
#include "tools/ckptctl/report/snapshots.h"

static int verify_part(const char *directory, const Store__Manifest *manifest, uint32_t rank,
                       struct error *error)
{
    struct part_reader reader;
    bool has_data = parts_has_shared(directory, manifest, rank);
    int result =
        (has_data ? parts_open : parts_open_index)(&reader, directory, manifest, rank, error);
    if (result == 0 && has_data) {
        result = part_reader_verify(&reader, error);
    }
    part_reader_close(&reader);
    if (result == 0) {
        result = attachments_verify(directory, manifest->id, rank, manifest->parts[rank], error);
    }
    return result;
}

static bool verify_snapshot(const char *directory, struct snapshot *snapshot)
{
    const Store__Manifest *manifest = snapshot->manifest;
    bool is_good = manifest != NULL;
    for (uint32_t rank = 0; is_good && rank < manifest->n_parts; rank++) {
        progress_show("Verifying snapshot %" PRIu64 ": rank %" PRIu32 " of %zu", snapshot->id, rank,
                      manifest->n_parts);
        is_good = verify_part(directory, manifest, rank, &snapshot->problem) == 0;
    }
    progress_clear();
    return is_good;
}

static void print_verdict(const struct snapshot *snapshot, bool is_good)
{
    if (is_good && snapshot->is_local) {
        say("Snapshot %" PRIu64 " is on its nodes, and what only they hold has not been checked.",
            snapshot->id);
    } else if (is_good) {
        size_t ranks = snapshot->manifest->n_parts;
        say("Snapshot %" PRIu64 " is good: %zu rank%s, %s.", snapshot->id, ranks, plural(ranks),
            size_format(manifest_bytes(snapshot->manifest)).text);
    } else {
        say("Snapshot %" PRIu64 " cannot be restored: %s", snapshot->id, snapshot->problem.text);
    }
}

/* Snapshots share them. One that is damaged costs nothing while its original is unchanged. */
static json_t *find_damaged_copies(const char *directory)
{
    json_t *problems = json_array();
    struct dirent **entries = NULL;
    int count = scandir(copies_path(directory, "").text, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        struct error error;
        progress_show("Verifying the copy %s", name);
        if (copies_is_name(name) && copies_verify(directory, name, &error) < 0 &&
            access(copies_path(directory, name).text, F_OK) == 0) {
            json_array_append_new(problems, json_text(error.text));
        }
        free(entries[i]);
    }
    free(entries);
    progress_clear();
    return problems;
}

static void print_damaged_copies(const json_t *problems)
{
    for (size_t i = 0; i < json_array_size(problems); i++) {
        say("A stored copy is bad: %s. Remove it, and the next snapshot stores it anew.",
            json_string_value(json_array_get(problems, i)));
    }
}

static enum exit_status run(const struct arguments *arguments)
{
    AUTO_SNAPSHOTS struct snapshots snapshots;
    struct error error;
    if (snapshots_read(&snapshots, arguments->operands[0], &error) < 0 ||
        restart_options_export(arguments, &error) < 0) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    json_t *list = arguments_has(arguments, "json") ? json_array() : NULL;
    const struct snapshot *newest_good = NULL;
    size_t good = 0;
    size_t bad = 0;
    for (size_t i = 0; i < snapshots.count; i++) {
        struct snapshot *snapshot = &snapshots.items[i];
        bool is_good = verify_snapshot(snapshots.directory, snapshot);
        if (!is_good && access(snapshot->path, F_OK) < 0 && errno == ENOENT) {
            continue; /* a running job has just made room for a newer one */
        }
        bool is_whole = is_good && !snapshot->is_local;
        if (is_whole && (!newest_good || snapshot->id > newest_good->id)) {
            newest_good = snapshot;
        }
        good += is_whole;
        bad += !is_good;
        if (list) {
            json_t *object = snapshot_json(snapshot);
            json_object_set_new(object, "ok",
                                is_good && !is_whole ? json_null() : json_boolean(is_good));
            json_array_append_new(list, object);
        } else {
            print_verdict(snapshot, is_good);
        }
    }
    json_t *damaged_copies = find_damaged_copies(snapshots.directory);
    bad += json_array_size(damaged_copies);
    struct rehearsal rehearsal = rehearsal_run(snapshots.directory, newest_good);
    if (list) {
        json_print(json_pack("{so sO so}", "snapshots", list, "damaged_copies", damaged_copies,
                             "restart", rehearsal_json(&rehearsal)));
    } else {
        print_damaged_copies(damaged_copies);
        rehearsal_print(&rehearsal);
    }
    json_decref(damaged_copies);
    if (good + bad == 0) {
        complain("there are no %ssnapshots in %s", snapshots.count > 0 ? "flushed " : "",
                 snapshots.directory);
    }
    return good > 0 && bad == 0 ? EXIT_DONE : EXIT_FAILED;
}

static const struct command_option options[] = {JSON_OPTION, LEAVE_OPTION, MAP_OPTION, {0}};

const struct command verify_command = {
    .syntax =
        {
            .name = "verify",
            .operands = "DIR",
            .least_operands = 1,
            .most_operands = 1,
            .options = options,
        },
    .summary = "Check the snapshots in a directory for damage",
    .description = "Reads every snapshot in DIR and checks it against its checksums. It fails if\n"
                   "one is damaged, or if there is none. It also says whether a restart on this\n"
                   "node would work, which does not change its exit status. It needs no daemon.\n",
    .run = run,
};
