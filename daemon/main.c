/* ckptd's command line. */
#include <getopt.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/text.h"
#include "common/variables.h"
#include "config.h"
#include "daemon/config/config.h"
#include "daemon/server.h"

enum {
    EXIT_USAGE = 2
};

enum task {
    TASK_SERVE,
    TASK_CHECK_CONFIG,
    TASK_HELP,
    TASK_VERSION,
};

static const char help[] =
    "Usage: ckptd [--socket PATH] [--config FILE]\n"
    "       ckptd --check-config [--config FILE]\n"
    "\n"
    "Coordinates the checkpoints of the MPI jobs on this node, in the foreground.\n"
    "A job starts a daemon of its own where none runs.\n"
    "\n"
    "  --socket PATH    Listen here. Default: the configuration's, or /run/ckptd/ckptd.sock\n"
    "  --config FILE    Read this. Default: $CKPTD_CONFIG, or " CONFIG_DEFAULT_PATH "\n"
    "  --check-config   Check the configuration, print the settings and exit\n"
    "  --private        Serve one job on descriptor 3, then exit. For libckptclient\n"
    "  --version        Print the version\n"
    "  --help           Print this\n";

static const struct option known_options[] = {
    {"socket", required_argument, NULL, 's'},
    {"config", required_argument, NULL, 'c'},
    {"check-config", no_argument, NULL, 'k'},
    {"private", no_argument, NULL, 'p'},
    {"version", no_argument, NULL, 'v'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static int read_option(int option, const char *word, struct server_options *options,
                       enum task *task, struct error *error)
{
    switch (option) {
    case 's':
        options->socket_path = optarg;
        return *optarg ? 0 : FAIL(error, EINVAL, "--socket needs a path");
    case 'c':
        options->config_path = optarg;
        return 0;
    case 'p':
        options->is_private = true;
        return 0;
    case 'k':
        *task = TASK_CHECK_CONFIG;
        return 0;
    case 'v':
        *task = TASK_VERSION;
        return 0;
    case 'h':
        *task = TASK_HELP;
        return 0;
    case ':':
        return FAIL(error, EINVAL, "%s needs a value", word);
    default:
        return FAIL(error, EINVAL, "unknown option %s", word);
    }
}

static int read_arguments(int count, char **words, struct server_options *options, enum task *task,
                          struct error *error)
{
    const char *from_environment = getenv("CKPTD_CONFIG");
    options->config_path = from_environment && *from_environment ? from_environment : NULL;
    for (;;) {
        const char *word = words[optind];
        int option = getopt_long(count, words, "+:h", known_options, NULL);
        if (option == -1) {
            break;
        }
        int result = read_option(option, word, options, task, error);
        if (result < 0) {
            return result;
        }
    }
    if (optind < count) {
        return FAIL(error, EINVAL, "unexpected argument \"%s\"", words[optind]);
    }
    if (options->is_private && !options->socket_path) {
        return FAIL(error, EINVAL, "--private needs --socket");
    }
    return 0;
}

static void complain(const struct error *error, const char *advice)
{
    AUTO_FREE char *text = text_escape(error->text);
    fprintf(stderr, "ckptd: %s%s\n", text, advice);
}

static int check_config(const char *path, struct error *error)
{
    struct config config;
    int result = config_load(path, &config, error);
    if (result < 0) {
        return result;
    }
    config_print(&config, stdout);
    /* No error, since it may come up later than the daemon. */
    if (*config.interface && if_nametoindex(config.interface) == 0) {
        error_format(error, "warning: this node has no interface %s", config.interface);
        complain(error, "");
    }
    return 0;
}

static int perform(enum task task, const struct server_options *options, struct error *error)
{
    switch (task) {
    case TASK_SERVE:
        return server_run(options, error);
    case TASK_CHECK_CONFIG:
        return check_config(options->config_path, error);
    case TASK_HELP:
        fputs(help, stdout);
        return 0;
    default:
        puts("ckptd " CKPTD_VERSION);
        return 0;
    }
}

int main(int count, char **words)
{
    struct server_options options = {0};
    enum task task = TASK_SERVE;
    struct error error;
    if (read_arguments(count, words, &options, &task, &error) < 0) {
        complain(&error, "; see ckptd --help");
        return EXIT_USAGE;
    }
    /* A private daemon has its rank's variables, of which `ckptctl exec` has spoken. */
    if (!options.is_private && variables_check(environ, &error) < 0) {
        error_prefix(&error, "warning");
        complain(&error, "");
    }
    if (perform(task, &options, &error) < 0) {
        complain(&error, "");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
