#include "tools/ckptctl/doctor/trial.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/must.h"
#include "config.h"
#include "libclient/platform/io.h"
#include "tools/ckptctl/doctor/probe.h"
#include "tools/ckptctl/system/child.h"

#define CKPTCTL (CKPTD_BIN_DIR "/ckptctl")
#define LAUNCH_TIMEOUT_NS (60 * NS_PER_S)
#define LOOK_INTERVAL_NS (20 * NS_PER_MS)

static int launch(struct child *job, const struct layer *layer, const char *name,
                  struct error *error)
{
    AUTO_FREE char *probe = must_format("%s/probe-%s", CKPTD_PRIVATE_DIR, layer->name);
    const char *words[] = {layer->launcher, "-n",    "1",         CKPTCTL, "exec", "--name", name,
                           "--require",     "--dir", "snapshots", "--",    probe,  NULL};
    return child_start(job, words, OUTPUT_CAPTURED, error);
}

static bool comes_to_run(struct child *job, const char *name)
{
    const char *words[] = {CKPTCTL, "wait", name, "--until=running", "--timeout=60s", NULL};
    struct child waiter;
    struct error ignored;
    if (child_start(&waiter, words, OUTPUT_CAPTURED, &ignored) != 0) {
        return false;
    }
    while (!child_wait(&waiter, clock_now_ns() + LOOK_INTERVAL_NS)) {
        if (child_wait(job, 0)) {
            child_end(&waiter);
        }
    }
    free(child_take_output(&waiter));
    return waiter.status == 0;
}

static bool trigger(const char *name, const char *option, struct error *error)
{
    AUTO_FREE char *output = NULL;
    int result =
        child_ask((const char *[]){CKPTCTL, "trigger", name, option, NULL}, &output, error);
    if (result < 0 && output && *output) {
        error_format(error, "%s", output);
    }
    return result == 0;
}

static char *finish(struct child *job, bool ends_by_itself)
{
    child_wait(job, ends_by_itself ? clock_now_ns() + LAUNCH_TIMEOUT_NS : 0);
    child_end(job);
    return child_take_output(job);
}

static void try_job(struct trial *trial, const struct layer *layer, const char *name)
{
    struct child job;
    if (launch(&job, layer, name, &trial->error) != 0) {
        return;
    }
    bool runs = comes_to_run(&job, name);
    trial->quiesces = runs && trigger(name, "--quiesce-only", &trial->error);
    bool is_saved = trial->quiesces && trigger(name, "--then-stop", &trial->error);
    AUTO_FREE char *first_output = finish(&job, is_saved);
    trial->has_pmix = strstr(first_output, PROBE_HAS_PMIX) != NULL;
    if (!runs) {
        error_format(&trial->error, "a job under %s did not register: %s", layer->launcher,
                     first_output);
    }
    if (!is_saved) {
        return;
    }
    close(open(PROBE_FINISH_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    if (launch(&job, layer, name, &trial->error) == 0) {
        AUTO_FREE char *second_output = finish(&job, true);
        trial->restarts = job.status == 0 && strstr(second_output, PROBE_WENT_ON);
        error_format(&trial->error, "a saved job did not restart: %s", second_output);
    }
}

static bool is_for_users_jobs(const char *name)
{
    static const char *const about_daemon[] = {"CKPTD_SOCKET", "CKPTD_RUNTIME_DIR", "CKPTD_CONFIG"};
    for (size_t i = 0; i < COUNT_OF(about_daemon); i++) {
        if (strcmp(name, about_daemon[i]) == 0) {
            return false;
        }
    }
    return strncasecmp(name, "CKPTD_", strlen("CKPTD_")) == 0;
}

void trial_prepare_environment(void)
{
    for (size_t i = 0; environ[i];) {
        AUTO_FREE char *name = must_format("%.*s", (int)strcspn(environ[i], "="), environ[i]);
        if (is_for_users_jobs(name) && getenv(name)) {
            unsetenv(name);
        } else {
            i++;
        }
    }
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
}

struct trial trial_run(const struct layer *layer)
{
    struct trial trial = {0};
    const char *parent = getenv("TMPDIR");
    AUTO_FREE char *directory =
        must_format("%s/ckptd-doctor-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    AUTO_FREE char *previous = getcwd(NULL, 0);
    if (!mkdtemp(directory) || chdir(directory) < 0) {
        error_from_errno(&trial.error, "cannot make a directory for a trial, %s", directory);
        return trial;
    }
    trial_prepare_environment();
    try_job(&trial, layer, basename(directory));
    (void)!chdir(previous ? previous : "/");
    io_remove_tree(directory);
    return trial;
}
