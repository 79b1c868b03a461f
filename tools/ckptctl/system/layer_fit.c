#include "tools/ckptctl/system/layer_fit.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"
#include "libclient/launch/preloads.h"
#include "tools/ckptctl/system/linkage.h"

const char *layer_fit_find_mpi(const struct libraries *libraries)
{
    for (size_t i = 0; i < libraries->count; i++) {
        if (preloads_name_mpi(libraries->paths[i])) {
            return libraries->paths[i];
        }
    }
    return NULL;
}

/* Names in capitals are constants and predefined callbacks. */
static bool is_mpi_function(const char *symbol)
{
    symbol += *symbol == 'P';
    return (fnmatch("MPI_[A-Z]*", symbol, 0) == 0 || fnmatch("MPIX_[A-Z]*", symbol, 0) == 0) &&
           strpbrk(symbol, "abcdefghijklmnopqrstuvwxyz");
}

static const char *family_of(const char *library, const struct symbols *exports)
{
    /* The standard leaves a status's layout to each library, so that layer serves only its own. */
    if (fnmatch("libmpi_abi.so*", basename(library), 0) == 0) {
        return "";
    }
    /* From release 6 on, it is in a second library. */
    AUTO_SYMBOLS struct symbols imports = linkage_list_symbols(library, SYMBOLS_UNDEFINED);
    if (symbols_have(exports, "ompi_mpi_comm_world") ||
        symbols_have(&imports, "ompi_mpi_comm_world")) {
        return "openmpi";
    }
    /* Behind MPI_DUP_FN, and so part of the interface that MPICH's descendants share. */
    return symbols_have(exports, "MPIR_Dup_fn") ? "mpich" : "";
}

/* How each of a function's names in Fortran begins: "mpi_send_" for PMPI_Send_c. */
static void make_fortran_stem(char *stem, size_t size, const char *function)
{
    function += *function == 'P';
    size_t length = strlen(function) - (fnmatch("*_c", function, 0) == 0 ? strlen("_c") : 0);
    snprintf(stem, size, "%.*s_", (int)length, function);
    for (char *at = stem; *at; at++) {
        *at = (char)tolower((unsigned char)*at);
    }
}

static bool imports_stem(const char *user, const char *stem)
{
    AUTO_SYMBOLS struct symbols imports = linkage_list_symbols(user, SYMBOLS_UNDEFINED);
    for (size_t i = 0; i < imports.count; i++) {
        const char *name = imports.names[i];
        if (text_starts_with(name + (*name == 'p'), stem)) {
            return true;
        }
    }
    return false;
}

/* The MPI's Fortran bindings import every function, and call one only if the program does. */
static bool is_idle_binding(const char *user, const char *function, const char *program,
                            const struct libraries *libraries)
{
    if (!text_starts_with(basename(user), "libmpifort.")) {
        return false;
    }
    char stem[128];
    make_fortran_stem(stem, sizeof stem, function);
    AUTO_SYMBOLS struct symbols bindings = linkage_list_symbols(user, SYMBOLS_DEFINED);
    bool is_idle = symbols_have(&bindings, stem) && !imports_stem(program, stem);
    for (size_t i = 0; is_idle && i < libraries->count; i++) {
        is_idle = !imports_stem(libraries->paths[i], stem);
    }
    return is_idle;
}

/* Open MPI's releases differ in ways that no symbol shows, unless they have the same functions. */
static bool has_same_functions(const struct layer *layer, const struct symbols *exports)
{
    AUTO_SYMBOLS struct symbols own = linkage_list_symbols(layer->mpi_library, SYMBOLS_DEFINED);
    const char *markers[] = {"MPI_Session_init", "MPI_Send_c", "MPI_Abi_get_version"};
    bool is_same = own.count > 0;
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        is_same = is_same && symbols_have(&own, markers[i]) == symbols_have(exports, markers[i]);
    }
    return is_same;
}

int layer_fit_check(const struct layer *layer, const char *program,
                    const struct libraries *libraries, struct error *error)
{
    const char *mpi = layer_fit_find_mpi(libraries);
    AUTO_SYMBOLS struct symbols exports = linkage_list_symbols(mpi, SYMBOLS_DEFINED);
    const char *family = family_of(mpi, &exports);
    if (strcmp(family, layer->family) != 0 ||
        (strcmp(family, "openmpi") == 0 && !has_same_functions(layer, &exports))) {
        return FAIL(error, ENOEXEC, "it has another binary interface");
    }
    AUTO_FREE char *path = layer_path(layer);
    AUTO_SYMBOLS struct symbols wrapped = linkage_list_symbols(path, SYMBOLS_DEFINED);
    /* The layer has only one way to speak MPI, with large counts or without. */
    if (symbols_have(&wrapped, "MPI_Send_c") && !symbols_have(&exports, "MPI_Send_c")) {
        return FAIL(error, ELIBBAD, "it lacks MPI 4, which the layer for %s uses", layer->name);
    }
    for (size_t i = 0; i <= libraries->count; i++) {
        const char *user = i < libraries->count ? libraries->paths[i] : program;
        AUTO_SYMBOLS struct symbols imports = linkage_list_symbols(user, SYMBOLS_UNDEFINED);
        for (size_t j = 0; j < imports.count; j++) {
            const char *name = imports.names[j];
            bool is_unwrapped = is_mpi_function(name) && symbols_have(&exports, name) &&
                                !symbols_have(&wrapped, name);
            if (is_unwrapped && !is_idle_binding(user, name, program, libraries)) {
                return FAIL(error, ELIBBAD, "%s calls %s, which the layer for %s lacks",
                            basename(user), name, layer->name);
            }
        }
    }
    return 0;
}
