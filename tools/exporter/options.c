#include "tools/exporter/options.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

#define DEFAULT_HOST "127.0.0.1"

enum {
    DEFAULT_METRICS_PORT = 9788,
    DEFAULT_LDMS_PORT = 411,
};

const char options_help[] =
    "Usage: ckpt-exporter [OPTION...]\n"
    "Exports this node's checkpoint rounds, events and profiles.\n"
    "\n"
    "  --listen ADDRESS           Serve /metrics at HOST:PORT, or \"none\".\n"
    "                             Default: 127.0.0.1:9788\n"
    "  --json-lines FILE          Append each record to FILE, or \"-\" for standard output\n"
    "  --ldms HOST[:PORT]         Publish each record to this ldmsd. Default port: 411\n"
    "  --ldms-auth NAME           Its authentication, such as munge. Default: none\n"
    "  --ldms-auth-option KEY=VALUE\n"
    "                             An option of that authentication. May be repeated\n"
    "  --ldms-transport NAME      Default: sock\n"
    "  --ldms-library FILE        Default: libldmsd_stream.so.0, where the loader finds it\n"
    "  --socket PATH              Hear only this daemon. Default: $CKPTD_SOCKET, else the\n"
    "                             system's daemon and your private ones\n"
    "  --help, --version\n";

enum option {
    OPTION_LISTEN,
    OPTION_JSON_LINES,
    OPTION_SOCKET,
    OPTION_LDMS,
    /* These need --ldms. */
    OPTION_LDMS_AUTH,
    OPTION_LDMS_AUTH_OPTION,
    OPTION_LDMS_TRANSPORT,
    OPTION_LDMS_LIBRARY,
    OPTION_COUNT,
};

static const char *const names[OPTION_COUNT] = {
    [OPTION_LISTEN] = "--listen",
    [OPTION_JSON_LINES] = "--json-lines",
    [OPTION_SOCKET] = "--socket",
    [OPTION_LDMS] = "--ldms",
    [OPTION_LDMS_AUTH] = "--ldms-auth",
    [OPTION_LDMS_AUTH_OPTION] = "--ldms-auth-option",
    [OPTION_LDMS_TRANSPORT] = "--ldms-transport",
    [OPTION_LDMS_LIBRARY] = "--ldms-library",
};

static bool is_number(const char *text)
{
    return *text && text[strspn(text, "0123456789")] == '\0';
}

/* HOST, PORT, :PORT, HOST:PORT or [IPV6]:PORT. What is left out keeps its default. */
static int parse_address(const char *text, uint16_t default_port, struct address *address,
                         struct error *error)
{
    const char *host = text;
    size_t host_length = is_number(text) ? 0 : strlen(text);
    const char *port = is_number(text) ? text : NULL;
    const char *colon = strchr(text, ':');
    if (*text == '[') {
        const char *bracket = strchr(text, ']');
        if (!bracket || (bracket[1] && bracket[1] != ':')) {
            return FAIL(error, EINVAL, "\"%s\" is not [ADDRESS]:PORT", text);
        }
        host_length = (size_t)(bracket - ++host);
        port = bracket[1] ? bracket + 2 : NULL;
    } else if (colon && colon == strrchr(text, ':')) {
        host_length = (size_t)(colon - text);
        port = colon + 1;
    }
    if (port && (!is_number(port) || strtoul(port, NULL, 10) > UINT16_MAX)) {
        return FAIL(error, EINVAL, "\"%s\" is not HOST:PORT, with a port up to 65535", text);
    }
    if (host_length >= sizeof address->host) {
        return FAIL(error, EINVAL, "the host's name is past the limit of %zu bytes",
                    sizeof address->host - 1);
    }
    *address = (struct address){DEFAULT_HOST, port ? strtoul(port, NULL, 10) : default_port};
    if (host_length > 0) {
        *(char *)mempcpy(address->host, host, host_length) = '\0';
    }
    return 0;
}

static int add_auth_option(struct ldms_options *ldms, const char *value, struct error *error)
{
    if (*value == '=' || !strchr(value, '=')) {
        return FAIL(error, EINVAL, "\"%s\" is not KEY=VALUE", value);
    }
    if (ldms->auth_option_count == MOST_AUTH_OPTIONS) {
        return FAIL(error, EINVAL, "it can be given at most %d times", MOST_AUTH_OPTIONS);
    }
    ldms->auth_options[ldms->auth_option_count++] = value;
    return 0;
}

static int take(struct options *options, enum option option, const char *value, struct error *error)
{
    switch (option) {
    case OPTION_LISTEN:
        options->listen.host[0] = '\0';
        return strcasecmp(value, "none") == 0
                   ? 0
                   : parse_address(value, DEFAULT_METRICS_PORT, &options->listen, error);
    case OPTION_LDMS:
        return parse_address(value, DEFAULT_LDMS_PORT, &options->ldms.server, error);
    case OPTION_LDMS_AUTH_OPTION:
        return add_auth_option(&options->ldms, value, error);
    case OPTION_JSON_LINES:
        options->json_lines = value;
        return 0;
    case OPTION_SOCKET:
        options->socket = value;
        return 0;
    case OPTION_LDMS_AUTH:
        options->ldms.auth = value;
        return 0;
    case OPTION_LDMS_TRANSPORT:
        options->ldms.transport = value;
        return 0;
    default:
        options->ldms.library = value;
        return 0;
    }
}

static int find_option(const char *name, struct error *error)
{
    for (int option = 0; option < OPTION_COUNT; option++) {
        if (strcmp(name, names[option]) == 0) {
            return option;
        }
    }
    const char *nearest = text_nearest(name, names, OPTION_COUNT);
    if (nearest) {
        return FAIL(error, EINVAL, "unknown option %s; did you mean %s?", name, nearest);
    }
    return FAIL(error, EINVAL, "unknown option %s", name);
}

static int check(const struct options *options, const char *needs_ldms, struct error *error)
{
    bool has_ldms = *options->ldms.server.host;
    if (needs_ldms && !has_ldms) {
        return FAIL(error, EINVAL, "%s needs --ldms", needs_ldms);
    }
    if (!*options->listen.host && !options->json_lines && !has_ldms) {
        return FAIL(error, EINVAL, "with --listen none, give --json-lines or --ldms");
    }
    return 0;
}

int options_parse(struct options *options, char **words, struct error *error)
{
    const char *socket = getenv("CKPTD_SOCKET");
    *options = (struct options){
        .socket = socket && *socket ? socket : NULL,
        .listen = {DEFAULT_HOST, DEFAULT_METRICS_PORT},
        .ldms = {.library = "libldmsd_stream.so.0", .transport = "sock", .auth = "none"},
    };
    const char *needs_ldms = NULL;
    for (; *words; words++) {
        options->wants_help = strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0;
        options->wants_version = strcmp(*words, "--version") == 0;
        if (options->wants_help || options->wants_version) {
            return 0;
        }
        const char *equals = strchr(*words, '=');
        AUTO_FREE char *name = must_format("%.*s", (int)strcspn(*words, "="), *words);
        int option = find_option(name, error);
        if (option < 0) {
            return option;
        }
        const char *value = equals ? equals + 1 : *++words;
        if (!value || !*value || (!equals && strncmp(value, "--", 2) == 0)) {
            return FAIL(error, EINVAL, "%s needs a value", name);
        }
        if (take(options, option, value, error) < 0) {
            error_prefix(error, "%s", name);
            return -EINVAL;
        }
        needs_ldms = option > OPTION_LDMS ? names[option] : needs_ldms;
    }
    return check(options, needs_ldms, error);
}
