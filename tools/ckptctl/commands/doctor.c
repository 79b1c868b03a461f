/* ckptctl doctor: checks this host and this installation, and says how to mend what is wrong. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/must.h"
#include "common/settings/settings.h"
#include "config.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/client/discovery.h"
#include "tools/ckptctl/jobs/trial.h"
#include "tools/ckptctl/system/child.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING,
    VERDICT_FAILED
};

struct findings {
    json_t *list; /* NULL if they are printed as they come */
    bool any_failed;
};

static void add(struct findings *findings, enum verdict verdict, const char *subject,
                const char *text, const char *remedy)
{
    static const struct {
        const char *word;
        enum colour colour;
    } styles[] = {{"ok", COLOUR_GOOD}, {"warning", COLOUR_BUSY}, {"failed", COLOUR_BAD}};
    findings->any_failed |= verdict == VERDICT_FAILED;
    if (findings->list) {
        json_array_append_new(findings->list,
                              json_pack("{sosssoso}", "check", json_text(subject), "verdict",
                                        styles[verdict].word, "detail", json_text(text), "remedy",
                                        json_text_or_null(remedy)));
        return;
    }
    AUTO_FREE char *label = must_format("%-9s", styles[verdict].word);
    print_coloured(styles[verdict].colour, label);
    say("%s: %s", subject, text);
    if (*remedy) {
        say("%-9sTo mend: %s", "", remedy);
    }
    fflush(stdout);
}

static void check_variables(struct findings *findings)
{
    struct error error;
    if (settings_check_names(environ, &error) < 0) {
        add(findings, VERDICT_WARNING, "environment", error.text, "correct the name, or unset it");
    }
}

static void check_daemon(struct findings *findings)
{
    AUTO_DISCOVERY struct discovery discovery;
    discovery_take(&discovery);
    struct error error;
    int result = discovery_check(&discovery, &error);
    const char *named = setting_text(SETTING_SOCKET);
    if (result == 0 && discovery.troubled_count == 0) {
        add(findings, VERDICT_OK, "daemon", "it answers", "");
    } else if (result == -ENOENT && !named) {
        add(findings, VERDICT_OK, "daemon", "none runs, so each job starts its own", "");
    } else {
        add(findings, VERDICT_FAILED, "daemon", result < 0 ? error.text : "one does not answer",
            "see `systemctl status ckptd`, and check CKPTD_SOCKET and CKPTD_RUNTIME_DIR");
    }

    AUTO_FREE char *output = NULL;
    const char *words[] = {(CKPTD_BIN_DIR "/ckptd"), "--check-config", NULL};
    if (child_ask(words, &output, &error) == 0) {
        add(findings, VERDICT_OK, "configuration", "ckptd accepts it", "");
    } else {
        add(findings, VERDICT_FAILED, "configuration", error.text, "see `man ckptd.conf`");
    }
}

static void check_mpi(struct findings *findings, const struct layer *layer)
{
    AUTO_FREE char *path = layer_path(layer);
    const char *const needed[] = {layer->mpi_library, layer->launcher, path};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        if (access(needed[i], R_OK) < 0) {
            AUTO_FREE char *text = must_format("%s is not installed", needed[i]);
            add(findings, VERDICT_WARNING, layer->name, text, "install it, if you use this MPI");
            return;
        }
    }
    struct trial trial = trial_run(layer);
    if (!trial.quiesces) {
        add(findings, VERDICT_FAILED, layer->name, trial.error.text,
            "make sure that this launcher runs a job without ckptd; if the MPI has been replaced, "
            "build ckptd again");
        return;
    }
    add(findings, VERDICT_OK, layer->name, "a job registered and was quiesced", "");

    AUTO_FREE char *pmix = must_format("%s PMIx", layer->name);
    add(findings, VERDICT_OK, pmix,
        trial.has_pmix ? "present" : "absent, so bookmarks go over the daemons' links", "");
    AUTO_FREE char *images = must_format("%s images", layer->name);
    if (trial.restarts) {
        add(findings, VERDICT_OK, images, "a job was saved, stopped and restarted", "");
    } else {
        add(findings, VERDICT_FAILED, images, trial.error.text,
            "images need glibc, a build with them, and room in TMPDIR for this trial; a program "
            "can also "
            "name its state with ckpt_protect()");
    }
}

static void check_slurm(struct findings *findings)
{
    AUTO_FREE char *output = NULL;
    struct error error;
    /* Where srun is absent or has no cluster, jobs are launched some other way. */
    if (child_ask((const char *[]){"srun", "--mpi=list", NULL}, &output, &error) != 0) {
        return;
    }
    if (strstr(output, "pmix")) {
        add(findings, VERDICT_OK, "Slurm", "srun has --mpi=pmix", "");
    } else {
        add(findings, VERDICT_WARNING, "Slurm", "srun lacks --mpi=pmix",
            "launch with mpirun, or build Slurm with PMIx");
    }
}

static enum exit_status run(const struct arguments *arguments)
{
    const char *wanted = arguments_text(arguments, "mpi");
    if (wanted && !layer_name_is_valid(wanted)) {
        AUTO_FREE char *names = layer_list_names();
        return usage_error(&doctor_command, "unknown MPI \"%s\" (layers: %s)", wanted, names);
    }
    struct findings findings = {.list = arguments_has(arguments, "json") ? json_array() : NULL};
    check_variables(&findings);
    check_daemon(&findings);
    bool has_layer = false;
    for (const struct layer *layer = layers; layer->name; layer++) {
        if (!wanted || layer == layer_find(wanted)) {
            check_mpi(&findings, layer);
            has_layer = true;
        }
    }
    if (!has_layer) {
        add(&findings, VERDICT_FAILED, wanted ? wanted : "MPI",
            "this installation has no layer for it",
            "install the MPI's development files, and build ckptd again");
    }
    check_slurm(&findings);
    if (findings.list) {
        json_print(json_pack("{so}", "checks", findings.list));
    }
    return findings.any_failed ? EXIT_FAILED : EXIT_DONE;
}

static const struct command_option options[] = {
    {.name = "mpi", .kind = OPTION_TEXT, .placeholder = "NAME", .help = "Try only this MPI"},
    JSON_OPTION,
    {0},
};

const struct command doctor_command = {
    .syntax =
        {
            .name = "doctor",
            .operands = "",
            .options = options,
        },
    .summary = "Check this host, and say how to mend what is wrong",
    .description =
        "Checks the daemon and its configuration. Then, for each MPI, it launches a job\n"
        "of one rank, and quiesces, saves and restarts it. Any failure gives status 1.\n",
    .run = run,
};
