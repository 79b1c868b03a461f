#include "libclient/checkpoint/saver.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "libclient/checkpoint/core/directory.h"
#include "libclient/checkpoint/core/local_tier.h"
#include "libclient/checkpoint/core/staging.h"
#include "libclient/checkpoint/image/imager.h"
#include "libclient/checkpoint/regions/region_writer.h"
#include "libclient/checkpoint/regions/registry.h"
#include "libclient/checkpoint/regions/restore.h"
#include "libclient/platform/thread.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/gate/safepoint.h"
#include "libclient/steps/keeper_link.h"
#include "libclient/store/attachments.h"

static bool allows_regions;
static struct error no_images; /* empty if the imager works */

/* A thread of the program's seals them, and may still be at it when its round has failed. */
static struct {
    pthread_mutex_t mutex;
    uint64_t snapshot;
    ProtobufCBinaryData packed;
} attached = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Page faults, which are most of what a fork costs, show as the process's time in the kernel. */
static struct {
    uint64_t began_system_ns;
    uint64_t background_ns;
} cost;

void snapshot_allow_regions(void)
{
    allows_regions = true;
}

static int open_saver(const struct saver_job *job, struct saver_ticket *ticket,
                      uint64_t *restored_from, struct error *error)
{
    int result = imager_check_support(error);
    if (result < 0 && !allows_regions) {
        return result;
    }
    if (result < 0) {
        error_set(&no_images, ERROR_REFUSED, "%s", error->text);
    }
    return directory_open(job, ticket, restored_from, error);
}

static bool choose_start(uint64_t *snapshot)
{
    local_tier_join();
    return restore_choose(snapshot);
}

static bool find_blocker(struct error *reason)
{
    if (safepoints_are_enabled() || restore_is_expected()) {
        return false;
    }
    if (no_images.text[0]) {
        *reason = no_images;
        return true;
    }
    return imager_saver()->find_blocker(reason);
}

static bool has_young_child(void)
{
    return !no_images.text[0] && imager_saver()->has_young_child();
}

static void set_purpose(bool stays_still)
{
    directory.stays_still = stays_still;
}

static void prefault(uint64_t deadline_ns)
{
    cost.began_system_ns = process_system_ns();
    if (safepoints_are_enabled()) {
        staging_prepare(registry_total_bytes(), deadline_ns);
    } else if (!no_images.text[0]) {
        imager_saver()->prefault(deadline_ns);
    }
}

static uint64_t background_ns(void)
{
    return cost.background_ns;
}

static void adopt_thread(void)
{
    imager_saver()->adopt_thread();
}

static void set_deadline(uint64_t deadline_ns)
{
    if (imager_saver()->set_deadline) {
        imager_saver()->set_deadline(deadline_ns);
    }
}

static int freeze(struct error *error)
{
    if (no_images.text[0]) {
        *error = no_images;
        return -ENOTSUP;
    }
    return imager_saver()->freeze(error);
}

static bool is_frozen(void)
{
    return imager_saver()->is_frozen();
}

static void thaw(void)
{
    if (!no_images.text[0]) {
        imager_saver()->thaw();
    }
}

static uint64_t capturing;
static uint64_t shared_round; /* the last that wrote straight to the snapshot directory */

static enum capture_result capture(uint64_t snapshot, struct error *error)
{
    capturing = snapshot;
    shared_round = local_tier_is_used() ? 0 : session.last_round;
    keeper_tell(KEEPER_CAPTURED, snapshot);
    if (safepoints_are_enabled()) {
        directory.kind = STORE__KIND__KIND_REGIONS;
        enum capture_result result = region_writer_capture(snapshot, error);
        staging_drop();
        return result;
    }
    directory.kind = STORE__KIND__KIND_IMAGE;
    return imager_saver()->capture(snapshot, error);
}

static int writer_fd(void)
{
    if (local_tier_fd() >= 0) {
        return local_tier_fd();
    }
    return region_writer_is_busy() ? region_writer_fd() : imager_saver()->writer_fd();
}

/* Two packed messages, one after the other, read as one with the fields of both. */
static int add_attachments(ProtobufCBinaryData *entry, struct error *error)
{
    static uint8_t *joined;
    pthread_mutex_lock(&attached.mutex);
    size_t added = attached.snapshot == capturing ? attached.packed.len : 0;
    bool has_room = added == 0 || TRY_GROW(joined, entry->len + added);
    if (added > 0 && has_room) {
        memcpy(mempcpy(joined, entry->data, entry->len), attached.packed.data, added);
        *entry = (ProtobufCBinaryData){entry->len + added, joined};
    }
    pthread_mutex_unlock(&attached.mutex);
    return has_room ? 0 : NO_MEMORY(error, "to list the program's files");
}

static int poll_own_file(struct save_status *status, struct error *error)
{
    int result = region_writer_is_busy() ? region_writer_poll(status, error)
                                         : imager_saver()->poll_writer(status, error);
    if (result > 0) {
        cost.background_ns = directory.writer_cpu_ns + process_system_ns() - cost.began_system_ns;
        keeper_tell(KEEPER_SAVED, capturing);
    }
    if (result > 0 && add_attachments(&status->part.entry, error) < 0) {
        return -ENOMEM;
    }
    return result;
}

static int poll_writer(struct save_status *status, struct error *error)
{
    int result = local_tier_fd() >= 0 ? 1 : poll_own_file(status, error);
    return result > 0 ? local_tier_protect(capturing, error) : result;
}

static void leave(void)
{
    if (shared_round == session.last_round) {
        local_tier_leave();
    }
}

static void abandon(void)
{
    local_tier_abandon();
    region_writer_abandon();
    imager_saver()->abandon();
    staging_drop();
    directory_discard();
}

static int open_files(uint64_t snapshot, struct path *path, struct error *error)
{
    return attachments_open(directory.path, snapshot, directory.rank, path, error);
}

static int seal_files(uint64_t snapshot, struct error *error)
{
    ProtobufCBinaryData packed = {0};
    int result = attachments_seal(directory.path, snapshot, directory.rank, &packed, error);
    pthread_mutex_lock(&attached.mutex);
    free(attached.packed.data);
    attached.snapshot = snapshot;
    attached.packed = packed;
    pthread_mutex_unlock(&attached.mutex);
    return result;
}

static bool find_files(uint64_t snapshot, struct path *path)
{
    return *directory.path && attachments_find(directory.path, snapshot, directory.rank, path);
}

const struct saver *snapshot_saver(void)
{
    static const struct saver saver = {
        .open = open_saver,
        .choose_start = choose_start,
        .find_blocker = find_blocker,
        .has_young_child = has_young_child,
        .prepare = directory_prepare,
        .set_purpose = set_purpose,
        .prefault = prefault,
        .background_ns = background_ns,
        .adopt_thread = adopt_thread,
        .set_deadline = set_deadline,
        .freeze = freeze,
        .is_frozen = is_frozen,
        .thaw = thaw,
        .capture = capture,
        .writer_fd = writer_fd,
        .poll_writer = poll_writer,
        .commit = directory_commit,
        .abandon = abandon,
        .leave = leave,
        .open_files = open_files,
        .seal_files = seal_files,
        .find_files = find_files,
    };
    return &saver;
}
