#include "daemon/config/keys.h"

#include <ctype.h>
#include <grp.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/must.h"
#include "common/text.h"
#include "common/values/duration.h"
#include "common/values/size.h"

enum {
    LOWEST_PORT = 1024,
    HIGHEST_COUNT = 1 << 30,
    FEWEST_QUEUED_BYTES = 64 << 10,
};

#define SHORTEST_TIMEOUT_NS (100 * NS_PER_MS)

struct value_kind {
    int (*parse)(const char *text, void *field, struct error *error);
    void (*print)(const void *field, FILE *output);
};

static bool starts_a_group_of_digits(const char *text)
{
    return (*text == ',' || *text == '_') && strspn(text + 1, "0123456789") == 3;
}

/* Moves `text` past the number. Takes "16384" and "16,384". */
static bool scan_number(const char **text, uint64_t highest, uint64_t *number)
{
    const char *next = *text + strspn(*text, " \t");
    if (!isdigit((unsigned char)*next)) {
        return false;
    }
    for (*number = 0; isdigit((unsigned char)*next); next += starts_a_group_of_digits(next)) {
        *number = *number * 10 + (uint64_t)(*next++ - '0');
        if (*number > highest) {
            return false;
        }
    }
    *text = next + strspn(next, " \t");
    return true;
}

static int parse_count(const char *text, void *field, struct error *error)
{
    const char *rest = text;
    uint64_t count = 0;
    if (!scan_number(&rest, HIGHEST_COUNT, &count) || *rest || count == 0) {
        return FAIL(error, EINVAL, "\"%s\" is not a whole number from 1 to %d", text,
                    HIGHEST_COUNT);
    }
    *(uint32_t *)field = (uint32_t)count;
    return 0;
}

static void print_count(const void *field, FILE *output)
{
    fprintf(output, "%" PRIu32, *(const uint32_t *)field);
}

static int parse_ports(const char *text, void *field, struct error *error)
{
    const char *rest = text;
    uint64_t first = 0;
    bool is_valid = scan_number(&rest, UINT16_MAX, &first);
    uint64_t last = first;
    if (is_valid && (*rest == '-' || *rest == ':')) {
        rest++;
        is_valid = scan_number(&rest, UINT16_MAX, &last);
    }
    if (!is_valid || *rest || first < LOWEST_PORT || last < first) {
        return FAIL(error, EINVAL,
                    "\"%s\" is not a range of ports between %d and %d, such as 27400-27899", text,
                    LOWEST_PORT, UINT16_MAX);
    }
    *(struct port_range *)field = (struct port_range){(uint16_t)first, (uint16_t)last};
    return 0;
}

static void print_ports(const void *field, FILE *output)
{
    const struct port_range *ports = field;
    fprintf(output, "%u-%u", ports->first, ports->last);
}

static int parse_socket(const char *text, void *field, struct error *error)
{
    size_t size = sizeof config_defaults().socket;
    if (*text != '/' || strlen(text) >= size) {
        return FAIL(error, EINVAL, "\"%s\" is not an absolute path of at most %zu bytes", text,
                    size - 1);
    }
    snprintf(field, size, "%s", text);
    return 0;
}

static int parse_interface(const char *text, void *field, struct error *error)
{
    if (strlen(text) >= IF_NAMESIZE || strpbrk(text, " \t/,")) {
        return FAIL(error, EINVAL, "\"%s\" is not the name of one network interface, such as ib0",
                    text);
    }
    snprintf(field, IF_NAMESIZE, "%s", text);
    return 0;
}

static void print_text(const void *field, FILE *output)
{
    fputs(field, output);
}

static int parse_group(const char *text, void *field, struct error *error)
{
    const struct group *named = *text ? getgrnam(text) : NULL;
    const char *rest = text;
    uint64_t id = named ? named->gr_gid : 0;
    if (*text && !named && (!scan_number(&rest, UINT32_MAX - 1, &id) || *rest)) {
        return FAIL(error, EINVAL, "this host has no group \"%s\"", text);
    }
    *(struct admin_group *)field = (struct admin_group){*text != '\0', (gid_t)id};
    return 0;
}

static void print_group(const void *field, FILE *output)
{
    const struct admin_group *group = field;
    if (group->is_set) {
        fprintf(output, "%u", (unsigned)group->id);
    }
}

static const struct {
    const char *name;
    enum log_level level;
} levels[] = {
    {"error", LOG_LEVEL_ERROR}, {"warning", LOG_LEVEL_WARNING}, {"info", LOG_LEVEL_INFO},
    {"debug", LOG_LEVEL_DEBUG}, {"err", LOG_LEVEL_ERROR},       {"warn", LOG_LEVEL_WARNING},
};

static int parse_level(const char *text, void *field, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (strcasecmp(text, levels[i].name) == 0) {
            *(enum log_level *)field = levels[i].level;
            return 0;
        }
    }
    return FAIL(error, EINVAL, "\"%s\" is not error, warning, info or debug", text);
}

static void print_level(const void *field, FILE *output)
{
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (levels[i].level == *(const enum log_level *)field) {
            fputs(levels[i].name, output);
            return;
        }
    }
}

static int parse_timeout(const char *text, void *field, struct error *error)
{
    int result = duration_parse(text, field, error);
    if (result == 0 && *(uint64_t *)field < SHORTEST_TIMEOUT_NS) {
        return FAIL(error, EINVAL, "\"%s\" is less than 100ms", text);
    }
    return result;
}

static void print_timeout(const void *field, FILE *output)
{
    uint64_t span_ns = *(const uint64_t *)field;
    bool is_whole = span_ns % NS_PER_S == 0;
    fprintf(output, "%" PRIu64 "%s", span_ns / (is_whole ? NS_PER_S : NS_PER_MS),
            is_whole ? "s" : "ms");
}

static int parse_bytes(const char *text, void *field, struct error *error)
{
    int result = size_parse(text, field, error);
    if (result == 0 && *(uint64_t *)field < FEWEST_QUEUED_BYTES) {
        return FAIL(error, EINVAL, "\"%s\" is less than 64K", text);
    }
    return result;
}

static void print_bytes(const void *field, FILE *output)
{
    uint64_t bytes = *(const uint64_t *)field;
    bool is_whole = bytes % (1 << 20) == 0;
    fprintf(output, "%" PRIu64 "%s", is_whole ? bytes >> 20 : bytes, is_whole ? "M" : "");
}

#define FIELD(member) offsetof(struct config, member)

static const struct {
    const char *name;
    size_t offset;
    struct value_kind kind;
} keys[] = {
    {"socket", FIELD(socket), {parse_socket, print_text}},
    {"ports", FIELD(ports), {parse_ports, print_ports}},
    {"interface", FIELD(interface), {parse_interface, print_text}},
    {"admin_group", FIELD(admin_group), {parse_group, print_group}},
    {"log_level", FIELD(log_level), {parse_level, print_level}},
    {"join_timeout", FIELD(core.join_timeout_ns), {parse_timeout, print_timeout}},
    {"link_timeout", FIELD(link_timeout_ns), {parse_timeout, print_timeout}},
    {"straggler_timeout", FIELD(core.patience_ns), {parse_timeout, print_timeout}},
    {"jobs_per_user", FIELD(core.jobs_per_user), {parse_count, print_count}},
    {"ranks_per_user", FIELD(core.ranks_per_user), {parse_count, print_count}},
    {"connections_per_user", FIELD(connections_per_user), {parse_count, print_count}},
    {"queued_bytes_per_user", FIELD(queued_bytes_per_user), {parse_bytes, print_bytes}},
    {"unauthenticated_links", FIELD(unauthenticated_links), {parse_count, print_count}},
};

_Static_assert(COUNT_OF(keys) == CONFIG_KEY_COUNT, "keys.h has the wrong count");

int config_key_find(const char *name, struct error *error)
{
    AUTO_FREE char *plain = must_copy_text(name);
    for (char *letter = plain; *letter; letter++) {
        *letter = (char)(*letter == '-' || *letter == ' ' ? '_' : tolower((unsigned char)*letter));
    }
    const char *names[CONFIG_KEY_COUNT];
    for (int key = 0; key < CONFIG_KEY_COUNT; key++) {
        if (strcmp(plain, keys[key].name) == 0) {
            return key;
        }
        names[key] = keys[key].name;
    }
    const char *nearest = text_nearest(plain, names, CONFIG_KEY_COUNT);
    if (nearest) {
        return FAIL(error, EINVAL, "unknown key \"%s\"; did you mean %s?", name, nearest);
    }
    return FAIL(error, EINVAL, "unknown key \"%s\"; ckptd.conf(5) lists the keys", name);
}

const char *config_key_name(int key)
{
    return keys[key].name;
}

int config_key_set(int key, const char *value, struct config *config, struct error *error)
{
    int result = keys[key].kind.parse(value, (char *)config + keys[key].offset, error);
    if (result < 0) {
        error_prefix(error, "%s", keys[key].name);
    }
    return result;
}

void config_key_print(int key, const struct config *config, FILE *output)
{
    keys[key].kind.print((const char *)config + keys[key].offset, output);
}
