#include "tools/ckptctl/system/layer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"
#include "common/path.h"
#include "config.h"
#include "tools/ckptctl/built_layers.h"
#include "tools/ckptctl/system/layer_fit.h"
#include "tools/ckptctl/system/program.h"

const struct layer layers[] = {BUILT_LAYERS{0}};

const struct layer *layer_find(const char *name)
{
    const struct layer *of_family = NULL;
    for (const struct layer *layer = layers; layer->name; layer++) {
        if (strcasecmp(layer->name, name) == 0) {
            return layer;
        }
        if (!of_family && strcasecmp(layer->family, name) == 0) {
            of_family = layer;
        }
    }
    return of_family;
}

bool layer_name_is_valid(const char *name)
{
    return layer_find(name) || strcasecmp(name, "openmpi") == 0 || strcasecmp(name, "mpich") == 0 ||
           strcasecmp(name, "none") == 0;
}

char *layer_list_names(void)
{
    char *list = NULL;
    for (const struct layer *layer = layers; layer->name; layer++) {
        char *longer = must_format("%s%s%s", list ? list : "", list ? ", " : "", layer->name);
        free(list);
        list = longer;
    }
    return list ? list : must_copy_text("none");
}

char *layer_path(const struct layer *layer)
{
    return must_format("%s/libckptclient-%s.so", CKPTD_LIB_DIR, layer->name);
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a;
    struct stat b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static const struct layer *find_by_library(const struct libraries *libraries)
{
    for (size_t i = 0; i < libraries->count; i++) {
        for (const struct layer *layer = layers; layer->name; layer++) {
            if (is_same_file(libraries->paths[i], layer->mpi_library)) {
                return layer;
            }
        }
    }
    return NULL;
}

/* The result stands for that layer with the program's own library, and lasts until the next call.
 */
static const struct layer *find_by_interface(const char *program, const struct libraries *libraries,
                                             struct error *error)
{
    static struct layer borrowed;
    static struct path library;
    library = path_format("%s", layer_fit_find_mpi(libraries));
    error_format(error, "%s uses %s, for which there is no layer", program, library.text);
    struct error nearest = {0};
    for (const struct layer *layer = layers; layer->name; layer++) {
        struct error misfit;
        int result = layer_fit_check(layer, program, libraries, &misfit);
        if (result == 0) {
            borrowed = *layer;
            borrowed.mpi_library = library.text;
            borrowed.is_borrowed = true;
            return &borrowed;
        }
        nearest = result == -ELIBBAD ? misfit : nearest;
    }
    if (*nearest.text) {
        error_advise(error, "%s", nearest.text);
    }
    return NULL;
}

/* Fails, as a refusal if --mpi would not help. Gives no layer for an MPI that has none. */
static int detect(const char *program, const struct layer **layer, struct error *error)
{
    struct libraries libraries;
    int result = program_list_libraries(program, &libraries, error);
    *layer = result == 0 ? find_by_library(&libraries) : NULL;
    if (result == 0 && !*layer) {
        if (layer_fit_find_mpi(&libraries)) {
            *layer = find_by_interface(program, &libraries, error);
        } else {
            result = FAIL(error, ENOEXEC, "%s links no MPI library", program);
        }
    }
    libraries_clear(&libraries);
    return result;
}

int layer_choose_serial(const char *program, const struct layer **layer, struct error *error)
{
    static const struct layer serial = {.name = "none", .family = "none"};
    int result = detect(program, layer, error);
    if (result == 0) {
        return REFUSE(error, EINVAL, "%s links an MPI, so leave out --mpi none", program);
    }
    *layer = &serial;
    return error->class == ERROR_REFUSED ? result : 0;
}

int layer_choose(const char *program, const char *wanted, const struct layer **layer,
                 struct error *error)
{
    int result = detect(program, layer, error);
    if (*layer || (result < 0 && error->class == ERROR_REFUSED)) {
        return result;
    }
    AUTO_FREE char *names = layer_list_names();
    if (wanted) {
        *layer = layer_find(wanted);
        if (*layer) {
            return 0;
        }
        error_format(error, "this installation has no layer for %s", wanted);
    } else if (result < 0) {
        error_advise(error, "if it loads an MPI later, name that with --mpi (layers: %s)", names);
        return result;
    }
    error_advise(error, "build ckptd with -Dmpi=NAME=/path/to/its/mpicc (layers: %s)", names);
    return -ELIBBAD;
}

static void prepend(const char *variable, const char *item)
{
    const char *list = getenv(variable);
    bool is_empty = !list || !*list;
    AUTO_FREE char *longer = must_format("%s%s%s", item, is_empty ? "" : ":", is_empty ? "" : list);
    setenv(variable, longer, 1);
}

int library_preload(const char *path, struct error *error)
{
    if (strchr(path, ':')) {
        return FAIL(error, EINVAL, "%s cannot be preloaded, because its path has a colon", path);
    }
    /* A space separates the items of LD_PRELOAD, but not those of the search path. */
    if (strchr(path, ' ')) {
        prepend("LD_LIBRARY_PATH", path_parent(path).text);
        prepend("LD_PRELOAD", basename(path));
    } else {
        prepend("LD_PRELOAD", path);
    }
    return 0;
}

int layer_preload(const struct layer *layer, struct error *error)
{
    AUTO_FREE char *path = layer_path(layer);
    if (access(path, R_OK) < 0) {
        return error_from_errno(error, "the layer for %s is not installed: %s", layer->name, path);
    }
    /* It would end the program for not being the first library. The layer passes every call on. */
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    /* Or the one that the layer was built for might be loaded in its place. */
    int result = layer->is_borrowed ? library_preload(layer->mpi_library, error) : 0;
    return result < 0 ? result : library_preload(path, error);
}
