/* ckptctl: finds the command, parses its arguments and runs it. */
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "config.h"
#include "tools/ckptctl/arguments.h"
#include "tools/ckptctl/help.h"
#include "tools/ckptctl/output.h"

#define COMMAND_ADDRESS(name) &name##_command,
const struct command *const commands[] = {FOR_EACH_COMMAND(COMMAND_ADDRESS) NULL};

#define COMMAND_NAME(name) #name,
static const char *const command_names[] = {FOR_EACH_COMMAND(COMMAND_NAME)};

static enum exit_status refuse_command(const char *word)
{
    if (word[0] == '-') {
        return usage_error(NULL, "unknown option %s; options come after the command", word);
    }
    const char *nearest = text_nearest(word, command_names, COUNT_OF(command_names));
    if (nearest) {
        return usage_error(NULL, "unknown command \"%s\"; did you mean %s?", word, nearest);
    }
    return usage_error(NULL, "unknown command \"%s\"", word);
}

static enum exit_status run_command(const char *name, char **words)
{
    const struct command *const *command = commands;
    while (*command && strcmp((*command)->name, name) != 0) {
        command++;
    }
    if (!*command) {
        return refuse_command(name);
    }
    struct arguments arguments;
    struct error error;
    if (arguments_parse(&arguments, *command, words, &error) < 0) {
        return usage_error(*command, "%s", error.text);
    }
    if (arguments.wants_help) {
        help_print_command(*command);
        return EXIT_DONE;
    }
    return (*command)->run(&arguments);
}

static enum exit_status run(char **words)
{
    const char *first = words[0];
    if (!first) {
        help_print_overview(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(first, "help") == 0 && words[1]) {
        return run_command(words[1], (char *[]){"--help", NULL});
    }
    if (strcmp(first, "help") == 0 || strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        help_print_overview(stdout);
        return EXIT_DONE;
    }
    if (strcmp(first, "--version") == 0) {
        puts("ckptctl " CKPTD_VERSION);
        return EXIT_DONE;
    }
    return run_command(first, words + 1);
}

int main(int argc, char **argv)
{
    enum exit_status status = run(argc > 0 ? argv + 1 : argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        complain("cannot write the output: %s", strerror(errno));
        return EXIT_FAILED;
    }
    return (int)status;
}
