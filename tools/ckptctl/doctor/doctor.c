/* ckptctl doctor: checks this host, or a launcher's nodes, and says how to mend what is wrong. */
#include <unistd.h>

#include "common/must.h"
#include "libclient/launch/launch.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/doctor/host.h"
#include "tools/ckptctl/doctor/nodes.h"
#include "tools/ckptctl/doctor/outer_launch.h"
#include "tools/ckptctl/system/launcher.h"

/* A shell that a launcher has started is no launch of the doctor, nor is a single rank. */
static bool is_one_of_several_ranks(void)
{
    struct ancestry ancestry = launcher_find_ancestry();
    return ancestry.starter != 0 && ancestry.top == getpid() && launch_ranks(1) > 1;
}

static enum exit_status run(const struct arguments *arguments)
{
    const char *wanted = arguments_text(arguments, "mpi");
    AUTO_FREE char *names = layer_list_names();
    if (wanted && !layer_name_is_valid(wanted)) {
        return usage_error(&doctor_command, "unknown MPI \"%s\" (layers: %s)", wanted, names);
    }
    char *const *launcher = arguments->operand_count > 0 ? arguments->operands : NULL;
    AUTO_FREE char **outer = NULL;
    if (!launcher && is_one_of_several_ranks()) {
        if (launch_rank() != 0) {
            return EXIT_DONE;
        }
        outer = outer_launch_adopt();
        launcher = outer;
        if (!launcher) {
            return usage_error(&doctor_command, "the launcher is on another host than rank 0: "
                                                "put it last, as in `ckptctl doctor -- srun -N 2`");
        }
    }
    const struct layer *layer = NULL;
    if (launcher && !(layer = wanted ? layer_find(wanted) : nodes_find_layer(launcher[0]))) {
        return usage_error(&doctor_command, "choose a layer for %s with --mpi (layers: %s)",
                           launcher[0], names);
    }

    struct findings findings = {.list = arguments_has(arguments, "json") ? json_array() : NULL};
    host_check_installation(&findings);
    if (launcher) {
        const char *directory = arguments_text(arguments, "dir");
        nodes_check(&findings, layer, launcher, directory ? directory : ".");
    } else {
        host_check_mpis(&findings, wanted);
    }
    host_check_slurm(&findings);
    if (findings.list) {
        json_print(json_pack("{so}", "checks", findings.list));
    }
    return findings.any_failed ? EXIT_FAILED : EXIT_DONE;
}

static const struct command_option options[] = {
    {.name = "mpi", .kind = OPTION_TEXT, .placeholder = "NAME", .help = "Try only this MPI"},
    {.name = "dir",
     .kind = OPTION_TEXT,
     .placeholder = "DIR",
     .help = "Where the nodes are to save. Default: here"},
    JSON_OPTION,
    {0},
};

const struct command doctor_command = {
    .syntax =
        {
            .name = "doctor",
            .operands = "[-- LAUNCHER [ARGUMENT...]]",
            .most_operands = SIZE_MAX,
            .runs_program = true,
            .options = options,
        },
    .summary = "Check this host or several, and say how to mend what is wrong",
    .description =
        "Checks the daemon and its configuration. Then, for each MPI, it launches a job\n"
        "of one rank, and quiesces, saves and restarts it. Any failure gives status 1.\n"
        "\n"
        "With a launcher, before or after it, the job runs on that launcher's nodes, and\n"
        "checks their links, their file system and a restart over their network.\n"
        "\n"
        "  mpirun -n 4 ckptctl doctor\n"
        "  ckptctl doctor --dir /scratch/me -- srun -N 2 --mpi=pmix\n",
    .run = run,
};
