#include "tools/ckptctl/doctor/nodes.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/must.h"
#include "common/path.h"
#include "config.h"
#include "libclient/platform/io.h"
#include "tools/ckptctl/cli/command.h"
#include "tools/ckptctl/doctor/survey.h"
#include "tools/ckptctl/doctor/trial.h"
#include "tools/ckptctl/system/child.h"
#include "tools/ckptctl/system/program.h"

#define LAUNCH_TIMEOUT_NS (300 * NS_PER_S)

static const struct layer *layer_launched_by(const char *launcher)
{
    AUTO_FREE char *found = NULL;
    struct error ignored;
    struct path wanted;
    if (program_find(launcher, &found, &ignored) < 0 || !realpath(found, wanted.text)) {
        return NULL;
    }
    for (const struct layer *layer = layers; layer->name; layer++) {
        struct path own;
        if (realpath(layer->launcher, own.text) && strcmp(own.text, wanted.text) == 0) {
            return layer;
        }
    }
    return NULL;
}

const struct layer *nodes_find_layer(const char *launcher)
{
    const struct layer *layer = layer_launched_by(launcher);
    return layer ? layer : layer_launched_by("mpirun");
}

/* Returns all that it printed, which the caller frees. */
static char *launch(const struct layer *layer, char *const *launcher, const char *directory,
                    bool saves, int *status)
{
    AUTO_FREE char *survey = must_format("%s/survey-%s", CKPTD_PRIVATE_DIR, layer->name);
    AUTO_FREE char *name = must_format("--name=%s", basename(directory));
    AUTO_FREE char *snapshots = must_format("--dir=%s/snapshots", directory);
    const char *const rest[] = {
        (CKPTD_BIN_DIR "/ckptctl"), "exec", name, "--require", saves ? snapshots : "--", survey,
        saves ? NULL : directory,   NULL};
    size_t count = 0;
    while (launcher[count]) {
        count++;
    }
    AUTO_FREE const char **words = must_alloc(count + COUNT_OF(rest), sizeof *words);
    memcpy(mempcpy(words, launcher, count * sizeof *words), rest, sizeof rest);

    struct child job;
    struct error error;
    int result = child_start(&job, words, OUTPUT_CAPTURED, &error);
    if (result == 0) {
        child_wait(&job, clock_now_ns() + LAUNCH_TIMEOUT_NS);
        child_end(&job);
    }
    *status = job.status;
    return result == 0 ? child_take_output(&job) : must_copy_text(error.text);
}

/* Makes a finding of the rest of each line that has the prefix. Returns whether there was any. */
static bool report_lines(struct findings *findings, const char *output, const char *prefix,
                         enum verdict verdict, const char *subject, const char *remedy)
{
    bool has_any = false;
    for (const char *line = output; (line = strstr(line, prefix)); has_any = true) {
        line += strlen(prefix);
        AUTO_FREE char *text = must_format("%.*s", (int)strcspn(line, "\r\n"), line);
        findings_add(findings, verdict, subject, text, remedy);
    }
    return has_any;
}

static void report_silence(struct findings *findings, const char *subject, int status,
                           const char *output, const char *remedy)
{
    AUTO_FREE char *text = must_format("the launcher ended with status %d: %s", status, output);
    findings_add(findings, VERDICT_FAILED, subject, text, remedy);
}

/* Returns whether a restart is worth trying. */
static bool judge_survey(struct findings *findings, const char *output, int status)
{
    report_lines(findings, output, SURVEY_MPI, VERDICT_OK, "MPI", "");
    if (!report_lines(findings, output, SURVEY_NODE, VERDICT_OK, "node", "")) {
        report_silence(findings, "launch", status, output,
                       "make sure that this launcher runs a job of this MPI without ckptd, and "
                       "that every node sees ckptd and --dir at the same paths; if it came before "
                       "ckptctl, put it last");
        return false;
    }
    report_lines(findings, output, SURVEY_FILES_GOOD, VERDICT_OK, "file system", "");
    bool files_fail =
        report_lines(findings, output, SURVEY_FILES_BAD, VERDICT_FAILED, "file system",
                     "give --dir a directory that all nodes share, and that has hard links");
    static const char links_remedy[] = "let the nodes reach each other's daemons: see `ports` and "
                                       "`interface` in `man ckptd.conf`";
    if (!report_lines(findings, output, SURVEY_ROUND_GOOD, VERDICT_OK, "links", "")) {
        if (!report_lines(findings, output, SURVEY_ROUND_BAD, VERDICT_FAILED, "links",
                          links_remedy)) {
            report_silence(findings, "links", status, output, links_remedy);
        }
        return false;
    }
    return !files_fail;
}

static void check_restart(struct findings *findings, const struct layer *layer,
                          char *const *launcher, const char *directory)
{
    int status = 0;
    AUTO_FREE char *first = launch(layer, launcher, directory, true, &status);
    if (report_lines(findings, first, SURVEY_NOT_SAVED, VERDICT_FAILED, "restart",
                     "run `ckptctl doctor` by itself on the node that is named")) {
        return;
    }
    AUTO_FREE char *second = launch(layer, launcher, directory, true, &status);
    if (status != 0 || !report_lines(findings, second, SURVEY_WENT_ON, VERDICT_OK, "restart", "")) {
        report_silence(findings, "restart", status, second, "report this, with all these lines");
    }
}

void nodes_check(struct findings *findings, const struct layer *layer, char *const *launcher,
                 const char *directory)
{
    AUTO_FREE char *parent = realpath(directory, NULL);
    AUTO_FREE char *own = parent ? must_format("%s/ckptd-doctor-XXXXXX", parent) : NULL;
    if (!own || !mkdtemp(own)) {
        struct error error;
        error_from_errno(&error, "cannot make a directory in %s", directory);
        findings_add(findings, VERDICT_FAILED, "file system", error.text,
                     "give --dir a directory that you may write to");
        return;
    }
    trial_prepare_environment();
    int status = 0;
    AUTO_FREE char *output = launch(layer, launcher, own, false, &status);
    if (judge_survey(findings, output, status)) {
        check_restart(findings, layer, launcher, own);
    }
    io_remove_tree(own);
}
