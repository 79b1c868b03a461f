/* ckptctl flush: copies what this node has of the newest snapshot to the snapshot directory. */
#include <inttypes.h>

#include "common/settings/settings.h"
#include "libclient/launch/recovery.h"
#include "libclient/tier/parts.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/report/snapshots.h"

/* No node knows whether another is lost, so parity goes along unless all the rest is there. */
static int flush(const char *directory, const Store__Manifest *manifest, struct error *error)
{
    int result = recovery_flush(directory, manifest, false, error);
    if (result == 0 && !parts_are_flushed(directory, manifest)) {
        result = recovery_flush(directory, manifest, true, error);
    }
    return result;
}

static enum exit_status run(const struct arguments *arguments)
{
    AUTO_SNAPSHOTS struct snapshots snapshots;
    struct error error;
    const char *root = arguments_text(arguments, "local-dir");
    if (snapshots_read(&snapshots, arguments->operands[0], &error) < 0 ||
        (root && setting_export(SETTING_LOCAL_DIR, root, &error) < 0)) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    if (snapshots.count == 0) {
        return EXIT_DONE;
    }
    const struct snapshot *newest = &snapshots.items[snapshots.count - 1];
    if (!newest->manifest || flush(snapshots.directory, newest->manifest, &error) < 0) {
        complain("cannot flush snapshot %" PRIu64 ": %s", newest->id,
                 newest->manifest ? error.text : newest->problem.text);
        return EXIT_FAILED;
    }
    return EXIT_DONE;
}

static const struct command_option options[] = {
    {.name = "local-dir",
     .kind = OPTION_TEXT,
     .placeholder = "DIR",
     .help = "As exec had it, if that differs from node to node",
     .variable = "CKPTD_LOCAL_DIR"},
    {0},
};

const struct command flush_command = {
    .syntax =
        {
            .name = "flush",
            .operands = "DIR",
            .least_operands = 1,
            .most_operands = 1,
            .options = options,
        },
    .summary = "Copy this node's share of the newest snapshot to its directory",
    .description =
        "For a job with --local-dir that has crashed, before its nodes are given up. Run\n"
        "it on all that are left. 'ckptctl supervise' does so by itself.\n"
        "\n"
        "  srun --ntasks-per-node=1 ckptctl flush melt\n",
    .run = run,
};
