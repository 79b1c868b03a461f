#include "tools/ckptctl/jobs/last_flush.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/memory.h"
#include "common/must.h"
#include "common/text.h"
#include "libclient/tier/parts.h"
#include "tools/ckptctl/cli/output.h"
#include "tools/ckptctl/jobs/exec_words.h"
#include "tools/ckptctl/report/snapshots.h"
#include "tools/ckptctl/system/child.h"

#define LONGEST_FLUSH_NS (3600 * NS_PER_S)

/* Zero if the newest snapshot is in the directory. */
static uint64_t find_unflushed(const char *directory)
{
    AUTO_SNAPSHOTS struct snapshots snapshots;
    struct error ignored;
    if (snapshots_read(&snapshots, directory, &ignored) < 0 || snapshots.count == 0) {
        return 0;
    }
    const struct snapshot *newest = &snapshots.items[snapshots.count - 1];
    return newest->is_local ? newest->id : 0;
}

void last_flush_run(char *const *launcher, const char *directory)
{
    uint64_t id = directory ? find_unflushed(directory) : 0;
    if (id == 0) {
        return;
    }
    size_t count = exec_words_find(launcher);
    if (!launcher[count]) {
        complain("snapshot %" PRIu64 " is only on the nodes; run 'ckptctl flush' on each", id);
        return;
    }
    const char *root = exec_words_option(launcher, "--local-dir");
    const char *const own[] = {"flush", directory, root ? "--local-dir" : NULL, root, NULL};
    AUTO_FREE const char **words = must_alloc(count + COUNT_OF(own), sizeof *words);
    memcpy(words, launcher, count * sizeof *words);
    memcpy(words + count, own, sizeof own);

    complain("flushing snapshot %" PRIu64 " from the nodes to %s", id, directory);
    struct child child;
    struct error error;
    if (child_start(&child, words, OUTPUT_TO_STDERR, &error) < 0) {
        complain("%s", error.text);
    } else if (!child_wait(&child, clock_now_ns() + LONGEST_FLUSH_NS)) {
        child_end(&child);
    }
}
