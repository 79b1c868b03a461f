#include "libclient/tier/retention.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/memory.h"
#include "config.h"
#include "libclient/platform/spawn.h"
#include "libclient/store/catalog.h"
#include "libclient/store/commit.h"
#include "libclient/store/copies.h"
#include "libclient/store/manifest.h"
#include "libclient/tier/folders.h"
#include "libclient/tier/parts.h"

#define SWEEPER_PROGRAM CKPTD_PRIVATE_DIR "/ckpt-sweeper"
/* Less than this is removed as fast as a process is started. */
#define MOST_BYTES_AT_ONCE (UINT64_C(128) << 20)
#define MOST_RANKS_AT_ONCE 32

/* Both are zero if there is none. */
struct spared {
    uint64_t flushed;
    uint64_t under_way;
};

/* Only a flush that this launch has begun can be counted on to end. */
static struct spared find_spared(const char *directory, const Store__Manifest *newest,
                                 const uint64_t *ids, size_t count)
{
    struct spared spared = {0};
    for (size_t i = count; newest->local && i-- > 0 && spared.flushed == 0;) {
        Store__Manifest *manifest = NULL;
        struct error ignored;
        /* Whole, since one that is damaged anywhere is not worth sparing. */
        if (store_read_manifest(directory, ids[i], &manifest, &ignored) < 0) {
            continue;
        }
        if (parts_are_flushed(directory, manifest)) {
            spared.flushed = ids[i];
        } else if (manifest->local->is_flush_due &&
                   folders_are_of_one_launch(manifest->local->folder, newest->local->folder)) {
            spared.under_way = ids[i];
        }
        manifest_free(manifest);
    }
    return spared;
}

static bool start_sweeper(const char *directory, uint64_t id)
{
    char id_text[32];
    snprintf(id_text, sizeof id_text, "%" PRIu64, id);
    const char *const arguments[] = {(SWEEPER_PROGRAM), directory, id_text, NULL};
    struct error ignored;
    return spawn_detached(arguments, -1, &ignored) == 0;
}

/* The old ones are taken to be as large as the newest. */
static int sweep(const char *directory, const Store__Manifest *newest, struct error *error)
{
    bool takes_long =
        newest->n_parts > MOST_RANKS_AT_ONCE || manifest_bytes(newest) > MOST_BYTES_AT_ONCE;
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list_names(directory, SNAPSHOT_RETIRED, &ids, &count, error);
    for (size_t i = 0; i < count; i++) {
        if (!takes_long || !start_sweeper(directory, ids[i])) {
            store_remove_retired(directory, ids[i]);
        }
    }
    return result < 0 ? result : copies_prune(directory, error);
}

int retention_apply(const char *directory, const Store__Manifest *newest, size_t keep,
                    struct error *error)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(directory, &ids, &count, error);
    struct spared spared = find_spared(directory, newest, ids, count > keep ? count : 0);
    for (size_t i = 0; i + keep < count && result == 0; i++) {
        if (ids[i] != spared.flushed && ids[i] != spared.under_way) {
            result = store_retire(directory, ids[i], error);
        }
    }
    return result < 0 ? result : sweep(directory, newest, error);
}
