/*
 * ckptctl exec: runs once per rank, under the launcher. It turns its options into the variables
 * that the layer reads, preloads the layer, and becomes the program, or else the restorer. With
 * --dir it does so in a child, and stays as that one's keeper.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/must.h"
#include "common/path.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "config.h"
#include "libclient/steps/start.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/jobs/orphans.h"
#include "tools/ckptctl/jobs/profiling.h"
#include "tools/ckptctl/jobs/unattended.h"
#include "tools/ckptctl/keeper/keeper.h"
#include "tools/ckptctl/keeper/replay.h"
#include "tools/ckptctl/keeper/standard_input.h"
#include "tools/ckptctl/system/forwarding.h"
#include "tools/ckptctl/system/layer.h"
#include "tools/ckptctl/system/layer_guess.h"
#include "tools/ckptctl/system/program.h"

/* A launcher that sees another rank fail first would end rank 0 before it has said why. */
#define DEFERENCE_S 4

/* The program may change its directory before the layer reads these. */
static const enum setting path_settings[] = {SETTING_DIR, SETTING_LOCAL_DIR, SETTING_SOCKET,
                                             SETTING_RUNTIME_DIR};

static int export_options(const struct arguments *arguments, struct error *error)
{
    int result = 0;
    for (enum setting setting = 0; settings[setting].name && result == 0; setting++) {
        const char *text = arguments->values[setting].text;
        if (text && settings[setting].repeats) {
            AUTO_FREE char *lines = must_join_lines(arguments->values[setting].repeats);
            result = setting_export(setting, lines, error);
        } else if (text) {
            result = setting_export(setting, text, error);
        } else {
            setting_unset(setting);
        }
    }
    /* They would be those of a rank that has run this as a command. */
    setting_unset(SETTING_KEEPER);
    setting_unset(SETTING_GUESSED_LAYERS);
    if (result == 0 && !arguments_has(arguments, "name")) {
        result = setting_export(SETTING_NAME, basename(arguments->operands[0]), error);
    }
    return result < 0 ? result
                      : setting_export(SETTING_DAEMON_PROGRAM, CKPTD_BIN_DIR "/ckptd", error);
}

static int make_paths_absolute(struct error *error)
{
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(path_settings) && result == 0; i++) {
        const char *path = setting_text(path_settings[i]);
        if (!path) {
            continue;
        }
        struct path absolute = path_absolute(path);
        if (absolute.text[0] != '/') {
            return error_from_errno(error, "cannot tell where %s is", path);
        }
        result = setting_export(path_settings[i], absolute.text, error);
    }
    return result;
}

/* A warning is the same on all of a node's ranks, so the first one gives it. */
static bool speaks_for_node(void)
{
    static const char *const local_rank_variables[] = {"OMPI_COMM_WORLD_LOCAL_RANK",
                                                       "MPI_LOCALRANKID", "SLURM_LOCALID"};
    for (size_t i = 0; i < COUNT_OF(local_rank_variables); i++) {
        const char *local_rank = getenv(local_rank_variables[i]);
        if (local_rank) {
            return strcmp(local_rank, "0") == 0;
        }
    }
    return true;
}

/* Such a program may have a transport of its own, and the layer for that. */
static bool links_client(const char *program)
{
    struct libraries libraries;
    struct error ignored;
    bool is_found = false;
    program_list_libraries(program, &libraries, &ignored);
    for (size_t i = 0; i < libraries.count; i++) {
        is_found |= text_starts_with(basename(libraries.paths[i]), "libckptclient-");
    }
    libraries_clear(&libraries);
    return is_found;
}

static int choose_layer(const struct arguments *arguments, const char *program,
                        const struct layer **layer, struct error *error)
{
    if (launch_is_serial()) {
        return layer_choose_serial(program, layer, error);
    }
    int result = layer_choose(program, NULL, layer, error);
    if (result == 0 || error->class == ERROR_REFUSED) {
        return result;
    }
    /* Unless it links an MPI that has no layer, the MPI program is behind it. */
    bool is_indirect = result != -ELIBBAD;
    struct error cause;
    int reach = is_indirect ? layer_check_reachable(program, arguments->operands, &cause) : 0;
    const char *wanted = arguments_text(arguments, "mpi");
    if (reach < 0 && (!wanted || arguments_has(arguments, "require"))) {
        *error = cause;
        return reach;
    }
    if (wanted) {
        return layer_choose(program, wanted, layer, error);
    }
    *layer = is_indirect && !links_client(program) ? layer_guess(arguments->operands) : NULL;
    return *layer ? 0 : result;
}

static int prepare_layer(const struct arguments *arguments, const char *program,
                         struct error *error)
{
    const char *wanted = arguments_text(arguments, "mpi");
    const struct layer *layer = NULL;
    int result = choose_layer(arguments, program, &layer, error);
    if (result < 0 || !layer) {
        return result;
    }
    bool is_wanted =
        !wanted || strcasecmp(wanted, layer->name) == 0 || strcasecmp(wanted, layer->family) == 0;
    if (!is_wanted && speaks_for_node()) {
        complain("warning: using the layer for %s, not %s, because %s links %s", layer->name,
                 wanted, program, layer->mpi_library);
    }
    result = layer_preload(layer, error);
    struct error lack;
    if (result == 0 && arguments_has(arguments, "profile") &&
        profiling_attach_annotations(&lack) < 0 && speaks_for_node()) {
        complain("warning: %s", lack.text);
    }
    return result;
}

static int check_variables(const struct arguments *arguments, struct error *error)
{
    int result = settings_check_names(environ, error);
    if (result == 0 || arguments_has(arguments, "require")) {
        return result;
    }
    if (speaks_for_node()) {
        complain("warning: %s", error->text);
    }
    return 0;
}

static int check_snapshot_options(const struct arguments *arguments, struct error *error)
{
    if (arguments_has(arguments, "from") && arguments_has(arguments, "fresh")) {
        return FAIL(error, EINVAL, "--from and --fresh contradict each other");
    }
    if (arguments_number(arguments, "redundancy") > MOST_REDUNDANCY) {
        return FAIL(error, EINVAL, "--redundancy is past its limit of %d", MOST_REDUNDANCY);
    }
    return 0;
}

static int decide_start(struct keeper_plan *plan, struct error *error)
{
    static struct path store;
    replay_prepare(store.text);
    struct feed feed = standard_input_identify();
    int result = start_rank(setting_text(SETTING_DIR), plan->argv, plan->program, &feed,
                            &plan->start, error);
    store = path_format("%s", setting_text(SETTING_DIR));
    plan->store = store.text;
    return result;
}

/* Returns whether the rank may run. */
static bool protect(const struct arguments *arguments, struct keeper_plan *plan)
{
    struct error error;
    plan->expects_mpi =
        plan->start.kind == START_RESTORER || prepare_layer(arguments, plan->program, &error) == 0;
    if (plan->expects_mpi) {
        return true;
    }
    if (plan->start.kind == START_WRAPPER) {
        complain("cannot continue from %s: %s", plan->store, error.text);
        return false;
    }
    if (arguments_has(arguments, "require")) {
        complain("the job cannot be checkpointed: %s", error.text);
        return false;
    }
    unattended_mask_signals(arguments, SIG_UNBLOCK);
    if (speaks_for_node()) {
        complain("warning: running without checkpoints: %s", error.text);
    }
    return true;
}

static enum exit_status become_rank(const struct keeper_plan *plan)
{
    /* A drain must see every envelope, and libfabric's TCP would stop at 64 from each peer. */
    setenv("FI_TCP_MAX_SAVED", "1000000", 0);
    struct error error;
    if ((plan->store && keeper_start(plan, &error) < 0) ||
        (plan->start.kind == START_RESTORER && start_restorer(&error) < 0)) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    if (launch_is_serial() &&
        setting_export(SETTING_SERIAL_PID, path_format("%d", getpid()).text, &error) < 0) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    /* Not execv(): this also runs a script that has no #! line. */
    execvp(plan->program, plan->argv);
    complain("cannot run %s: %s", plan->program, strerror(errno));
    return EXIT_FAILED;
}

static enum exit_status run(const struct arguments *arguments)
{
    pid_t parent = getppid();
    const char *mpi = arguments_text(arguments, "mpi");
    if (mpi && !layer_name_is_valid(mpi)) {
        AUTO_FREE char *names = layer_list_names();
        return usage_error(&exec_command, "unknown MPI \"%s\" (layers: %s)", mpi, names);
    }
    struct error error;
    if (check_snapshot_options(arguments, &error) < 0 || unattended_check(arguments, &error) < 0 ||
        profiling_check(arguments, &error) < 0 || check_variables(arguments, &error) < 0) {
        return usage_error(&exec_command, "%s", error.text);
    }
    AUTO_FREE char *program = NULL;
    unattended_mask_signals(arguments, SIG_BLOCK);
    forwarding_receive();
    if (export_options(arguments, &error) < 0 ||
        program_find(arguments->operands[0], &program, &error) < 0 ||
        make_paths_absolute(&error) < 0 || unattended_export_deadline(arguments, &error) < 0) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    /* Before the directory is looked at: every rank of an MPI job would take itself for the first.
     */
    const struct layer *layer = NULL;
    if (launch_is_serial() && layer_choose_serial(program, &layer, &error) == -EINVAL) {
        return usage_error(&exec_command, "%s", error.text);
    }
    orphans_end();
    struct keeper_plan plan = {.program = program, .argv = arguments->operands, .launcher = parent};
    if (arguments_has(arguments, "dir") && decide_start(&plan, &error) < 0) {
        complain("%s", error.text);
        return EXIT_FAILED;
    }
    if (plan.start.kind == START_FINISHED) {
        keeper_skip(plan.store, plan.start.step);
        return EXIT_DONE;
    }
    if (plan.start.kind == START_REFUSED) {
        sleep(DEFERENCE_S);
        return EXIT_FAILED;
    }
    return protect(arguments, &plan) ? become_rank(&plan) : EXIT_FAILED;
}

const struct command exec_command = {
    .syntax =
        {
            .name = "exec",
            .operands = "[--] PROGRAM [ARGUMENT...]",
            .least_operands = 1,
            .most_operands = SIZE_MAX,
            .runs_program = true,
            .options = settings,
        },
    .summary = "Run one rank of a program, under mpirun or srun",
    .description =
        "Runs PROGRAM with the layer for its MPI, so that the job can be checkpointed.\n"
        "Put it between the launcher and the program:\n"
        "\n"
        "  mpirun -n 64 ckptctl exec --dir /scratch/melt -- lmp -in in.melt\n"
        "  srun ckptctl exec --dir /scratch/fit --name fit -- python3 fit.py\n"
        "\n"
        "If DIR holds snapshots of the same command, the job continues from the newest\n"
        "good one. A finished step is skipped, unless its program or inputs have changed.\n"
        "Its earlier output is repeated to a file or a pipe that lacks it.\n"
        "If there is no layer for the program, it warns and runs it all the same.\n",
    .run = run,
};
