#include "libclient/resources/channels/fdinfo.h"

#include <stdlib.h>
#include <string.h>

#include "common/path.h"

static struct path locate(int fd)
{
    return path_format("/proc/thread-self/fdinfo/%d", fd);
}

int fdinfo_read(int fd, struct fdinfo *info, struct error *error)
{
    struct path path = locate(fd);
    return procfs_read(path.text, info->text, sizeof info->text)
               ? 0
               : error_from_errno(error, "cannot read %s", path.text);
}

int fdinfo_open(int fd, struct line_reader *reader, struct error *error)
{
    return line_reader_open(reader, locate(fd).text, error);
}

bool fdinfo_find(const char *text, const char *label, int base, uint64_t *number)
{
    const char *found = strstr(text, label);
    *number = found ? strtoull(found + strlen(label), NULL, base) : 0;
    return found != NULL;
}
