/*
 * What a command of ckptctl is. Each is one file in commands/, or a folder of its own, and one line
 * in the table below. Parsing, --help and completion all come from its description here.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/settings/arguments.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOT_FOUND = 3, /* no such daemon or job */
    EXIT_STOPPED = 75,  /* as from a rank that stopped after a checkpoint */
};

#define JSON_OPTION                                        \
    {                                                      \
        .name = "json", .help = "Print the result as JSON" \
    }

struct command {
    struct syntax syntax;
    const char *summary;
    const char *description; /* lines of up to 80 columns */
    /* The first operand is a JOB, so the command may have to run on another host. */
    bool takes_job;
    enum exit_status (*run)(const struct arguments *arguments);
};

/* Prints the complaint and where to find help, and returns EXIT_USAGE. `command` may be NULL. */
enum exit_status usage_error(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* In the order that --help lists them. Each is defined as NAME_command. */
#define FOR_EACH_COMMAND(X) \
    X(exec)                 \
    X(status)               \
    X(trigger)              \
    X(resume)               \
    X(wait)                 \
    X(events)               \
    X(trace)                \
    X(abort)                \
    X(warn)                 \
    X(list)                 \
    X(output)               \
    X(verify)               \
    X(flush)                \
    X(diff)                 \
    X(supervise)            \
    X(doctor)

#define DECLARE_COMMAND(name) extern const struct command name##_command;
FOR_EACH_COMMAND(DECLARE_COMMAND)

/* Ends with NULL. */
extern const struct command *const commands[];
