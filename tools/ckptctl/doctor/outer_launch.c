#include "tools/ckptctl/doctor/outer_launch.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/ckptctl/system/launcher.h"
#include "tools/ckptctl/system/processes.h"

/* Hydra cuts "a:2,b:1" into pieces where it stands, and /proc then shows each as a word. */
static void rejoin_hosts(char **words)
{
    char **list = words;
    while (*list && strcmp(*list + strspn(*list, "-"), "hosts") != 0) {
        list++;
    }
    if (!*list || !*++list) {
        return;
    }
    char **rest = list + 1;
    for (; *rest && **rest != '-'; rest++) {
        (*rest)[-1] = strspn(*rest, "0123456789") == strlen(*rest) ? ':' : ',';
    }
    do {
        *++list = *rest;
    } while (*rest++);
}

char **outer_launch_adopt(void)
{
    int launcher = launcher_find();
    if (launcher == 0) {
        return NULL;
    }
    char **words = process_arguments(launcher);
    char **end = words;
    while (*end && strcmp(basename(*end), "ckptctl") != 0) {
        end++;
    }
    if (!*end || end == words || chdir(path_format("/proc/%d/cwd", launcher).text) < 0) {
        free(words);
        return NULL;
    }
    *end = NULL;
    rejoin_hosts(words);
    environ = process_environment(launcher);
    /* The step that this process is in holds the processors. */
    setenv("SLURM_OVERLAP", "1", 1);
    cpu_set_t processors;
    if (sched_getaffinity(launcher, sizeof processors, &processors) == 0) {
        sched_setaffinity(0, sizeof processors, &processors);
    }
    return words;
}
