/*
 * Every CKPTD_ variable, in one table. The options of `ckptctl exec` come from it, and so their
 * help, manual page and completion. exec passes them on to the library as these variables, which a
 * program that links the library sets by hand. Nothing here allocates, except setting_export().
 */
#pragma once

#include "common/settings/option.h"

#define MOST_REDUNDANCY 8

enum setting {
    /* The options of exec, in the order of its help. */
    SETTING_NAME,
    SETTING_REQUIRE,
    SETTING_DIR,
    SETTING_FRESH,
    SETTING_FROM,
    SETTING_KEEP,
    SETTING_SYNC,
    SETTING_INCREMENTAL,
    SETTING_COMPRESS,
    SETTING_LOCAL_DIR,
    SETTING_FLUSH,
    SETTING_REDUNDANCY,
    SETTING_FILE_LIMIT,
    SETTING_LEAVE,
    SETTING_OUTPUT,
    SETTING_OUTPUT_LIMIT,
    SETTING_MAP,
    SETTING_INTERVAL,
    SETTING_MTBF,
    SETTING_ON_SIGNAL,
    SETTING_BEFORE_DEADLINE,
    SETTING_DEADLINE,
    SETTING_TIMEOUT,
    SETTING_SAVE_TIMEOUT,
    SETTING_PROFILE,
    SETTING_PROFILE_INTERVAL,
    SETTING_MPI,
    SETTING_STASH_LIMIT,

    /* Variables alone, which say where the daemon is and what it reads. */
    SETTING_CONFIG,
    SETTING_RUNTIME_DIR,
    SETTING_SOCKET,

    /* From one part of ckptd to another. */
    SETTING_COMMAND_LOCKS, /* a file of the rank's, in which each of its commands locks a byte */
    SETTING_DAEMON_PROGRAM,
    SETTING_FEED,
    SETTING_FROM_REGIONS,   /* the program is to run from main, and restore its regions */
    SETTING_GUESSED_LAYERS, /* to choose from, should the preloaded one prove wrong */
    SETTING_INHERITED,
    SETTING_KEEPER,
    SETTING_LAST_HEARTBEAT, /* of the job before, which is known to have stopped there */
    SETTING_LAUNCH,
    SETTING_LAYER_SWITCHED, /* for the program whose words have this hash */
    SETTING_MOVES,          /* from the restorer to the image: see journal/core/moves.h */
    SETTING_SEGMENTS,       /* System V ids in pairs: the program's, and the kernel's */
    SETTING_SERIAL_PID,     /* with --mpi none: of the process that is to be the rank */
    SETTING_PARENTAGE,      /* under a supervisor: "PID PARENT" of `ckptctl exec` */
    SETTING_RELAUNCH,
    SETTING_RESTORE_BELOW, /* only snapshots with a smaller id may be restored */
    SETTING_RESTORER_ATTEMPT,
    SETTING_RESTORER_STACK, /* the true limit, in KiB */
    SETTING_SUPERVISOR,

    SETTING_COUNT,
};

extern const struct command_option settings[SETTING_COUNT];

/* The environment that the current launcher gave, which after a restart is not the program's. */
char **launcher_environment(void);
void launcher_environment_replace(char **environment);
/* For a variable that is not ours. */
const char *launcher_getenv(const char *name);

/* NULL if it is unset or empty. */
const char *setting_text(enum setting setting);
/* As option_parse() gives it. If it is unset, or on an error, that is its fallback's or zero. */
int setting_read(enum setting setting, uint64_t *number, struct error *error);
/* The same, for a caller that does not report errors. */
uint64_t setting_number(enum setting setting);
bool setting_is_on(enum setting setting);

/* For this process and those that it starts. */
int setting_export(enum setting setting, const char *text, struct error *error);
void setting_unset(enum setting setting);

/* Fails if there is a CKPTD_ variable that nothing reads, and names each with the nearest one. */
int settings_check_names(char *const *environment, struct error *error);
