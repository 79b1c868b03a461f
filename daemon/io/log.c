#include "daemon/io/log.h"

#define SD_JOURNAL_SUPPRESS_LOCATION

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/must.h"
#include "daemon/io/systemd.h"

static enum log_level threshold = LOG_LEVEL_INFO;

void log_set_level(enum log_level level)
{
    threshold = level;
}

/* The variable alone proves nothing: it is inherited past a redirection. */
static bool stderr_is_journal(void)
{
    const char *announced = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!announced || fstat(STDERR_FILENO, &status) < 0) {
        return false;
    }
    AUTO_FREE char *own =
        must_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(announced, own) == 0;
}

static int send_to_journal(const struct log_entry *entry, const char *line)
{
    if (!entry->job_id) {
        return sd_journal_send("MESSAGE=%s", line, "PRIORITY=%d", entry->level, NULL);
    }
    AUTO_FREE char *name = must_escape(entry->job_name);
    /* A round of zero ends the list before its field. */
    return sd_journal_send("MESSAGE=%s", line, "PRIORITY=%d", entry->level, "CKPTD_JOB=%s",
                           entry->job_id, "CKPTD_JOB_NAME=%s", name, "CKPTD_UID=%u", entry->uid,
                           entry->round > 0 ? "CKPTD_ROUND=%" PRIu64 : NULL, entry->round, NULL);
}

static char *compose(const struct log_entry *entry)
{
    if (!entry->job_id) {
        return must_copy_text(entry->text);
    }
    AUTO_FREE char *round =
        entry->round > 0 ? must_format(", round %" PRIu64, entry->round) : must_copy_text("");
    return must_format("job %s (%s, user %u)%s: %s", entry->job_id, entry->job_name, entry->uid,
                       round, entry->text);
}

void log_write(const struct log_entry *entry)
{
    if (entry->level > threshold) {
        return;
    }
    AUTO_FREE char *raw = compose(entry);
    AUTO_FREE char *line = must_escape(raw);
    if (!stderr_is_journal() || send_to_journal(entry, line) < 0) {
        fprintf(stderr, "ckptd: %s\n", line);
    }
}

void log_say(enum log_level level, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_write(&(struct log_entry){.level = level, .text = text});
}
