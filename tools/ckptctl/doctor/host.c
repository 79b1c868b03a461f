#include "tools/ckptctl/doctor/host.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/must.h"
#include "common/settings/settings.h"
#include "config.h"
#include "tools/ckptctl/client/discovery.h"
#include "tools/ckptctl/doctor/trial.h"
#include "tools/ckptctl/system/child.h"

static void describe_system(struct findings *findings)
{
    struct utsname system;
    uname(&system);
    char libc[64] = "no glibc";
    confstr(_CS_GNU_LIBC_VERSION, libc, sizeof libc);
    AUTO_FREE char *names = layer_list_names();
    AUTO_FREE char *text = must_format("ckptd %s, Linux %s on %s, %s; layers: %s", CKPTD_VERSION,
                                       system.release, system.machine, libc, names);
    findings_add(findings, VERDICT_OK, "system", text, "");
}

static void check_variables(struct findings *findings)
{
    struct error error;
    if (settings_check_names(environ, &error) < 0) {
        findings_add(findings, VERDICT_WARNING, "environment", error.text,
                     "correct the name, or unset it");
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
        findings_add(findings, VERDICT_OK, "daemon", "it answers", "");
    } else if (result == -ENOENT && !named) {
        findings_add(findings, VERDICT_OK, "daemon", "none runs, so each job starts its own", "");
    } else {
        findings_add(findings, VERDICT_FAILED, "daemon",
                     result < 0 ? error.text : "one does not answer",
                     "see `systemctl status ckptd`, and check CKPTD_SOCKET and CKPTD_RUNTIME_DIR");
    }

    AUTO_FREE char *output = NULL;
    const char *words[] = {(CKPTD_BIN_DIR "/ckptd"), "--check-config", NULL};
    if (child_ask(words, &output, &error) == 0) {
        findings_add(findings, VERDICT_OK, "configuration", "ckptd accepts it", "");
    } else {
        findings_add(findings, VERDICT_FAILED, "configuration", error.text, "see `man ckptd.conf`");
    }
}

static void check_mpi(struct findings *findings, const struct layer *layer)
{
    AUTO_FREE char *path = layer_path(layer);
    const char *const needed[] = {layer->mpi_library, layer->launcher, path};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        if (access(needed[i], R_OK) < 0) {
            AUTO_FREE char *text = must_format("%s is not installed", needed[i]);
            findings_add(findings, VERDICT_WARNING, layer->name, text,
                         "install it, if you use this MPI");
            return;
        }
    }
    struct trial trial = trial_run(layer);
    if (!trial.quiesces) {
        findings_add(
            findings, VERDICT_FAILED, layer->name, trial.error.text,
            "make sure that this launcher runs a job without ckptd; if the MPI has been replaced, "
            "build ckptd again");
        return;
    }
    findings_add(findings, VERDICT_OK, layer->name, "a job registered and was quiesced", "");

    AUTO_FREE char *pmix = must_format("%s PMIx", layer->name);
    findings_add(findings, VERDICT_OK, pmix,
                 trial.has_pmix ? "present" : "absent, so bookmarks go over the daemons' links",
                 "");
    AUTO_FREE char *images = must_format("%s images", layer->name);
    if (trial.restarts) {
        findings_add(findings, VERDICT_OK, images, "a job was saved, stopped and restarted", "");
    } else {
        findings_add(
            findings, VERDICT_FAILED, images, trial.error.text,
            "images need glibc, a build with them, and room in TMPDIR for this trial; a program "
            "can also name its state with ckpt_protect()");
    }
}

void host_check_installation(struct findings *findings)
{
    describe_system(findings);
    check_variables(findings);
    check_daemon(findings);
}

void host_check_mpis(struct findings *findings, const char *wanted)
{
    bool has_layer = false;
    for (const struct layer *layer = layers; layer->name; layer++) {
        if (!wanted || layer == layer_find(wanted)) {
            check_mpi(findings, layer);
            has_layer = true;
        }
    }
    if (!has_layer) {
        findings_add(findings, VERDICT_FAILED, wanted ? wanted : "MPI",
                     "this installation has no layer for it",
                     "install the MPI's development files, and build ckptd again");
    }
}

void host_check_slurm(struct findings *findings)
{
    AUTO_FREE char *output = NULL;
    struct error error;
    /* Where srun is absent or has no cluster, jobs are launched some other way. */
    if (child_ask((const char *[]){"srun", "--mpi=list", NULL}, &output, &error) != 0) {
        return;
    }
    if (strstr(output, "pmix")) {
        findings_add(findings, VERDICT_OK, "Slurm", "srun has --mpi=pmix", "");
    } else {
        findings_add(findings, VERDICT_WARNING, "Slurm", "srun lacks --mpi=pmix",
                     "launch with mpirun, or build Slurm with PMIx");
    }
}
