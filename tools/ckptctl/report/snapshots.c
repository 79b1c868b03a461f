#include "tools/ckptctl/report/snapshots.h"

#include <stdlib.h>

#include "common/must.h"
#include "libclient/store/catalog.h"
#include "libclient/store/manifest.h"
#include "libclient/tier/parts.h"
#include "tools/ckptctl/cli/output.h"

int snapshots_read(struct snapshots *snapshots, const char *directory, struct error *error)
{
    *snapshots = (struct snapshots){.directory = realpath(store_locate(directory).text, NULL)};
    if (!snapshots->directory) {
        snapshots->directory = realpath(directory, NULL);
    }
    if (!snapshots->directory) {
        return error_from_errno(error, "cannot open %s", directory);
    }
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    int result = store_list(snapshots->directory, &ids, &count, error);
    snapshots->items = must_alloc(count, sizeof *snapshots->items);
    for (; snapshots->count < count; snapshots->count++) {
        struct snapshot *snapshot = &snapshots->items[snapshots->count];
        snapshot->id = ids[snapshots->count];
        snapshot->path = must_copy_text(
            store_snapshot_path(snapshots->directory, snapshot->id, SNAPSHOT_COMMITTED).text);
        store_read_manifest(snapshots->directory, snapshot->id, &snapshot->manifest,
                            &snapshot->problem);
        snapshot->is_local =
            snapshot->manifest && !parts_are_flushed(snapshots->directory, snapshot->manifest);
    }
    return result;
}

void snapshots_clear(struct snapshots *snapshots)
{
    for (size_t i = 0; i < snapshots->count; i++) {
        free(snapshots->items[i].path);
        manifest_free(snapshots->items[i].manifest);
    }
    free(snapshots->items);
    free(snapshots->directory);
}

const char *snapshot_tier(const struct snapshot *snapshot)
{
    return snapshot->is_local ? "local" : "dir";
}

json_t *snapshot_json(const struct snapshot *snapshot)
{
    const Store__Manifest *manifest = snapshot->manifest;
    json_t *object = json_object();
    json_object_set_new(object, "id", json_count(snapshot->id));
    json_object_set_new(object, "path", json_text(snapshot->path));
    json_object_set_new(object, "kind",
                        json_text_or_null(manifest ? manifest_kind_name(manifest) : ""));
    json_object_set_new(object, "ranks", json_count_or_null(manifest ? manifest->n_parts : 0));
    json_object_set_new(object, "bytes",
                        json_count_or_null(manifest ? manifest_bytes(manifest) : 0));
    json_object_set_new(object, "created_unix_ns",
                        json_count_or_null(manifest ? manifest->created_unix_ns : 0));
    json_object_set_new(object, "command", json_text_or_null(manifest ? manifest->command : ""));
    json_object_set_new(object, "tier", json_text_or_null(manifest ? snapshot_tier(snapshot) : ""));
    json_object_set_new(object, "error", json_text_or_null(snapshot->problem.text));
    return object;
}
