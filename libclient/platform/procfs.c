#include "libclient/platform/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/text.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/io.h"

bool procfs_read(const char *path, char *text, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = 0;
    ssize_t count = fd < 0 ? -1 : 1;
    while (count > 0 && length < size - 1) {
        count = read(fd, text + length, size - 1 - length);
        length += count > 0 ? (size_t)count : 0;
    }
    text[count < 0 ? 0 : length] = '\0';
    return count >= 0;
}

uint64_t procfs_field(const char *text, const char *label, uint64_t fallback)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (text_starts_with(line, label)) {
            char *end = NULL;
            uint64_t value = strtoull(line + strlen(label), &end, 10);
            return end == line + strlen(label) ? fallback : value;
        }
    }
    return fallback;
}

struct process_stat procfs_stat(void)
{
    struct process_stat stat = {0};
    char text[2048];
    procfs_read("/proc/self/stat", text, sizeof text);
    /* The name may hold anything. After it comes the state, a letter. */
    char *rest = strrchr(text, ')');
    rest = rest ? rest + strlen(") R") : NULL;
    for (size_t number = 4; rest && number < STAT_FIELD_COUNT; number++) {
        stat.fields[number] = strtoull(rest, &rest, 10);
    }
    return stat;
}

int line_reader_open(struct line_reader *reader, const char *path, struct error *error)
{
    reader->failed = false;
    reader->start = 0;
    reader->end = 0;
    reader->fd = open(path, O_RDONLY | O_CLOEXEC);
    return reader->fd < 0 ? error_from_errno(error, "cannot open %s", path) : 0;
}

char *line_reader_next(struct line_reader *reader)
{
    for (;;) {
        char *line = reader->buffer + reader->start;
        size_t held = reader->end - reader->start;
        char *newline = memchr(line, '\n', held);
        if (newline) {
            *newline = '\0';
            reader->start += (size_t)(newline + 1 - line);
            return line;
        }
        memmove(reader->buffer, line, held);
        ssize_t count = read(reader->fd, reader->buffer + held, sizeof reader->buffer - held);
        if (count <= 0) {
            reader->failed = count < 0 || held > 0;
            return NULL;
        }
        reader->start = 0;
        reader->end = held + (size_t)count;
    }
}

int line_reader_close(struct line_reader *reader, struct error *error)
{
    close(reader->fd);
    return reader->failed ? FAIL(error, EIO, "cannot read all of a file in /proc") : 0;
}

int procfs_each_number(const char *directory, int (*visit)(int number, void *context),
                       void *context, struct error *error)
{
    AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return error_from_errno(error, "cannot open %s", directory);
    }
    long hidden = strcmp(basename(directory), "fd") == 0 && strstr(directory, "self/") ? fd : -1;
    _Alignas(struct dirent64) char buffer[8192];
    ssize_t size = 0;
    while ((size = getdents64(fd, buffer, sizeof buffer)) > 0) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(buffer + offset);
            offset += entry->d_reclen;
            long number = strtol(entry->d_name, NULL, 10);
            int result =
                entry->d_name[0] == '.' || number == hidden ? 0 : visit((int)number, context);
            if (result != 0) {
                return result;
            }
        }
    }
    return size < 0 ? error_from_errno(error, "cannot read %s", directory) : 0;
}

/* The kernel writes a newline in octal, and all else as it is. */
static void copy_path(char path[PATH_MAX], const char *text)
{
    static const char newline[] = "\\012";
    size_t length = 0;
    while (*text && length < PATH_MAX - 1) {
        bool is_newline = *text == '\\' && text_starts_with(text, newline);
        path[length++] = is_newline ? '\n' : *text;
        text += is_newline ? strlen(newline) : 1;
    }
    path[length] = '\0';
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH" */
static void parse_heading(char *line, struct mapping *mapping)
{
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    mapping->protection = (line[1] == 'r' ? PROT_READ : 0) | (line[2] == 'w' ? PROT_WRITE : 0) |
                          (line[3] == 'x' ? PROT_EXEC : 0);
    mapping->shared = line[4] == 's';
    mapping->offset = strtoull(line + 5, &line, 16);
    unsigned major = (unsigned)strtoul(line, &line, 16);
    mapping->device = makedev(major, (unsigned)strtoul(line + 1, &line, 16));
    mapping->inode = strtoull(line, &line, 10);
    copy_path(mapping->path, line + strspn(line, " "));
    mapping->has_private_pages = false;
    mapping->anonymous_bytes = 0;
    mapping->may_fault = false;
}

/* Returns whether it was the mapping's last line. */
static bool parse_detail(const char *line, struct mapping *mapping)
{
    mapping->anonymous_bytes += procfs_field(line, "Anonymous:", 0) << 10;
    mapping->may_fault |= procfs_field(line, "ProtectionKey:", 0) != 0;
    if (mapping->anonymous_bytes > 0 || procfs_field(line, "Swap:", 0) ||
        procfs_field(line, "Private_Hugetlb:", 0) || procfs_field(line, "Shared_Hugetlb:", 0)) {
        mapping->has_private_pages = true;
    }
    if (!text_starts_with(line, "VmFlags:")) {
        return false;
    }
    mapping->grows_down = strstr(line, " gd") != NULL;
    mapping->huge_pages = strstr(line, " hg") != NULL;
    /* What is droppable, as libc's state for getrandom() is, may turn to zeros at any time anyway.
     */
    mapping->is_wiped_on_fork = strstr(line, " wf") && !strstr(line, " dp");
    mapping->has_private_pages |= strstr(line, " gu") != NULL; /* guards */
    mapping->may_fault |= strstr(line, " gu") || strstr(line, " um");
    mapping->is_unforkable = strstr(line, " dc") != NULL;
    mapping->is_marked = strstr(line, " " LOWER_HALF_VM_FLAG) != NULL;
    return true;
}

int procfs_each_mapping(enum mapping_detail detail,
                        int (*visit)(const struct mapping *mapping, void *context), void *context,
                        struct error *error)
{
    bool is_brief = detail == MAPPINGS_BRIEF;
    struct line_reader reader;
    int result = line_reader_open(
        &reader, is_brief ? "/proc/thread-self/maps" : "/proc/thread-self/smaps", error);
    if (result < 0) {
        return result;
    }
    struct mapping mapping = {0};
    bool is_complete = true;
    char *line = NULL;
    while (result == 0 && (line = line_reader_next(&reader))) {
        if (is_complete) {
            parse_heading(line, &mapping);
            is_complete = is_brief;
        } else {
            is_complete = parse_detail(line, &mapping);
        }
        result = is_complete ? visit(&mapping, context) : 0;
    }
    int closed = line_reader_close(&reader, error);
    return result != 0 ? result : closed;
}

bool mapping_is_the_kernels(const struct mapping *mapping)
{
    return text_starts_with(mapping->path, "[v") || strcmp(mapping->path, "[uprobes]") == 0;
}
