#include "libclient/steps/layer_switch.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/path.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/launch/launch.h"
#include "libclient/launch/preloads.h"
#include "libclient/store/hash.h"

/* The variable has two lines for each layer: its path, and that of its MPI's library. */

static char **words; /* NULL unless this process may have to switch */
static char *first_directory;

struct search {
    const char *own_layer;
    const char *other_mpi;
    bool has_other_layer;
};

static bool is_same_file(const char *first, const char *second)
{
    struct stat a;
    struct stat b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static struct path take_line(const char **text)
{
    int length = (int)strcspn(*text, "\n");
    struct path line = path_format("%.*s", length, *text);
    *text += length + ((*text)[length] == '\n');
    return line;
}

/* Empty if there is none. */
static struct path find_layer_for(const char *mpi_library)
{
    for (const char *text = setting_text(SETTING_GUESSED_LAYERS); text && *text;) {
        struct path layer = take_line(&text);
        if (is_same_file(take_line(&text).text, mpi_library)) {
            return layer;
        }
    }
    return (struct path){""};
}

static int look_at_library(struct dl_phdr_info *object, size_t size, void *pointer)
{
    (void)size;
    struct search *search = pointer;
    const char *name = basename(object->dlpi_name);
    if (preloads_name_mpi(name)) {
        bool is_own = is_same_file(find_layer_for(object->dlpi_name).text, search->own_layer);
        search->other_mpi = is_own ? search->other_mpi : object->dlpi_name;
    } else if (text_starts_with(name, "libckptclient-") && !strstr(name, "-annotations")) {
        search->has_other_layer |= strcmp(object->dlpi_name, search->own_layer) != 0;
    }
    return 0;
}

/* Returns whether the old one was in the list. An empty new one leaves nothing in its place. */
static bool replace_preloaded(const char *old_layer, const char *new_layer)
{
    const char *list = getenv("LD_PRELOAD");
    const char *old = list && strstr(list, old_layer) ? old_layer : basename(old_layer);
    const char *found = list ? strstr(list, old) : NULL;
    if (!found) {
        return false;
    }
    AUTO_FREE char *replaced =
        try_format("%.*s%s%s", (int)(found - list), list,
                   old == old_layer ? new_layer : basename(new_layer), found + strlen(old));
    return replaced && setenv("LD_PRELOAD", replaced, 1) == 0;
}

static void explain(const struct search *search, const char *layer, bool has_run)
{
    if (!*layer && setting_is_on(SETTING_REQUIRE)) {
        tell_user("the job cannot be checkpointed: %s uses %s, for which there is no layer",
                  words[0], search->other_mpi);
        _exit(EXIT_FAILURE);
    }
    if (!*layer && launch_rank() == 0) {
        tell_user("warning: running without checkpoints: %s uses %s, for which there is no layer",
                  words[0], search->other_mpi);
    } else if (has_run && launch_rank() == 0) {
        tell_user("warning: %s has loaded %s, and starts again with %s; --mpi avoids that",
                  words[0], search->other_mpi, basename(layer));
    }
}

static void switch_if_wrong(bool has_run)
{
    Dl_info own;
    if (!words || !dladdr(&words, &own)) {
        return;
    }
    struct search search = {.own_layer = own.dli_fname};
    dl_iterate_phdr(look_at_library, &search);
    if (!search.other_mpi && !search.has_other_layer) {
        return;
    }
    /* A program that links a layer has made its own choice. */
    struct path layer =
        search.has_other_layer ? (struct path){""} : find_layer_for(search.other_mpi);
    struct path program = {""};
    if (readlink("/proc/self/exe", program.text, PATH_MAX) <= 0 ||
        !replace_preloaded(search.own_layer, layer.text)) {
        return;
    }
    if (!search.has_other_layer) {
        explain(&search, layer.text, has_run);
    }
    struct error error;
    setting_export(SETTING_LAYER_SWITCHED, path_format("%" PRIx64, hash_words(words)).text, &error);
    if (!has_run || !first_directory || chdir(first_directory) == 0) {
        execv(program.text, words);
    }
    tell_user("cannot start %s with another layer: %s", program.text, strerror(errno));
    _exit(EXIT_FAILURE);
}

void layer_switch_at_start(char **argv)
{
    const char *switched = setting_text(SETTING_LAYER_SWITCHED);
    /* Once only, or a program with two MPIs would never start. */
    if (!setting_text(SETTING_GUESSED_LAYERS) ||
        (switched && strtoull(switched, NULL, 16) == hash_words(argv))) {
        return;
    }
    words = argv;
    first_directory = getcwd(NULL, 0);
    switch_if_wrong(false);
}

void layer_switch_at_mpi_init(void)
{
    switch_if_wrong(true);
    words = NULL;
}
