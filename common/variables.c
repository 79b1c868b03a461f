#include "common/variables.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "common/memory.h"
#include "common/text.h"

#define PREFIX "CKPTD_"

static const char *const known_names[] = {
    /* For users. */
    "BEFORE_DEADLINE",
    "COMPRESS",
    "CONFIG",
    "DEADLINE",
    "DIR",
    "FILE_LIMIT",
    "FRESH",
    "FROM",
    "INCREMENTAL",
    "INTERVAL",
    "KEEP",
    "MPI",
    "MTBF",
    "NAME",
    "ON_SIGNAL",
    "PROFILE",
    "PROFILE_INTERVAL",
    "REQUIRE",
    "RUNTIME_DIR",
    "SOCKET",
    "STASH_LIMIT",
    "SYNC",
    /* From one part of ckptd to another. */
    "DAEMON_PROGRAM",
    "FROM_REGIONS",
    "INHERITED",
    "LAUNCH",
    "RELAUNCH",
    "RESTORE_BELOW",
    "SUPERVISOR",
};

static bool is_known(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(known_names); i++) {
        if (strcmp(name + strlen(PREFIX), known_names[i]) == 0) {
            return strncmp(name, PREFIX, strlen(PREFIX)) == 0;
        }
    }
    return false;
}

static void add_complaint(struct error *error, const char *name)
{
    const char *nearest = text_nearest(name + strlen(PREFIX), known_names, COUNT_OF(known_names));
    AUTO_FREE char *hint = nearest ? must_format(" (did you mean " PREFIX "%s?)", nearest) : NULL;
    struct error earlier = *error;
    error_format(error, "%s%sunknown variable %.64s%s", earlier.text, *earlier.text ? "; " : "",
                 name, hint ? hint : "");
}

int variables_check(char *const *environment, struct error *error)
{
    error->text[0] = '\0';
    for (char *const *entry = environment; *entry; entry++) {
        if (strncasecmp(*entry, PREFIX, strlen(PREFIX)) != 0) {
            continue;
        }
        AUTO_FREE char *name = must_format("%.*s", (int)strcspn(*entry, "="), *entry);
        if (!is_known(name)) {
            add_complaint(error, name);
        }
    }
    return error->text[0] ? -EINVAL : 0;
}
