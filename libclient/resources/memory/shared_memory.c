#include "libclient/resources/memory/shared_memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "common/text.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/descriptors/name_services.h"
#include "libclient/resources/files/file_list.h"
#include "libclient/resources/memory/holes.h"
#include "libclient/resources/memory/lent_memory.h"
#include "libclient/resources/memory/node_memory.h"
#include "libclient/resources/memory/pages.h"

#define MAX_REMEMBERED 4096
#define MAX_ANONYMOUS 256

/* Whose a mapping is shows only in the detailed listing, which is slow, so the answers are kept. */
static struct {
    struct owner {
        uintptr_t start;
        uint64_t inode;
        bool is_mpis;
        bool is_doubtful; /* a forecast may have come between the MPI's mapping and its mark */
    } items[MAX_REMEMBERED];
    size_t count;
} owners;

struct search {
    struct scan *scan;
    struct view {
        uint64_t inode;
        uint64_t start;
        uint64_t end;
    } anonymous[MAX_ANONYMOUS];
    size_t anonymous_count;
};

static bool is_device(const struct mapping *mapping)
{
    return (text_starts_with(mapping->path, "/dev/") &&
            !text_starts_with(mapping->path, "/dev/zero") &&
            !text_starts_with(mapping->path, "/dev/shm/")) ||
           text_starts_with(mapping->path, "anon_inode:") ||
           text_starts_with(mapping->path, "/sys/");
}

bool shared_memory_includes(const struct mapping *mapping)
{
    return mapping->shared || is_device(mapping);
}

static bool is_of_interest(const struct scan *scan, const struct mapping *mapping)
{
    return shared_memory_includes(mapping) && !arena_holds(scan->arena, mapping->start);
}

static const struct owner *find_owner(const struct mapping *mapping)
{
    for (size_t i = 0; i < owners.count; i++) {
        if (owners.items[i].start == mapping->start && owners.items[i].inode == mapping->inode) {
            return &owners.items[i];
        }
    }
    return NULL;
}

struct device_search {
    const struct scan *scan;
    const struct mapping *mapping;
};

static int is_mpis_way_to_device(int fd, void *pointer)
{
    const struct device_search *search = pointer;
    return !search->scan->is_programs_descriptor(fd) &&
           io_identity(fd) == io_identity_of(search->mapping->device, search->mapping->inode);
}

/* A driver such as XPMEM's makes the mapping itself, in an ioctl(), so no interposer marks it. */
static bool is_of_mpis_device(struct scan *scan, const struct mapping *mapping)
{
    struct device_search search = {scan, mapping};
    return is_device(mapping) && text_starts_with(mapping->path, "/dev/") &&
           procfs_each_number("/proc/self/fd", is_mpis_way_to_device, &search, scan->error) > 0;
}

static int remember_owner(const struct mapping *mapping, void *pointer)
{
    struct scan *scan = pointer;
    if (!is_of_interest(scan, mapping)) {
        return 0;
    }
    if (owners.count == MAX_REMEMBERED) {
        return SCAN_REFUSE(scan, "the process has more than %d shared mappings", MAX_REMEMBERED);
    }
    bool is_mpis = mapping->is_marked || is_of_mpis_device(scan, mapping);
    owners.items[owners.count++] =
        (struct owner){mapping->start, mapping->inode, is_mpis, scan->is_forecast && !is_mpis};
    return 0;
}

/* Its bytes are copied. Two views of the same ones would come back as two copies. */
static int check_single_view(struct search *search, const struct mapping *mapping)
{
    struct view view = {mapping->inode, mapping->offset,
                        mapping->offset + (mapping->end - mapping->start)};
    for (size_t i = 0; i < search->anonymous_count; i++) {
        const struct view *other = &search->anonymous[i];
        if (other->inode == view.inode && other->start < view.end && view.start < other->end) {
            return SCAN_REFUSE(search->scan,
                               "the program has several views of the shared memory %s, which "
                               "cannot be restored",
                               mapping->path);
        }
    }
    if (search->anonymous_count == MAX_ANONYMOUS) {
        return SCAN_REFUSE(search->scan, "the program has more than %d pieces of shared memory",
                           MAX_ANONYMOUS);
    }
    search->anonymous[search->anonymous_count++] = view;
    return 0;
}

static int describe_file(struct scan *scan, const struct mapping *mapping,
                         const struct stat *status, Store__Mapping *described)
{
    described->file = files_find(scan, status);
    const Store__File *held = described->file ? scan->image.files[described->file - 1] : NULL;
    bool is_written =
        (mapping->protection & PROT_WRITE) ||
        (held && (held->is_journaled || held->policy > STORE__RESTORE_POLICY__RESTORE_READ));
    struct file_use use = {
        .path = mapping->path,
        .fd = -1,
        .policy = is_written ? STORE__RESTORE_POLICY__RESTORE_WHOLE
                             : STORE__RESTORE_POLICY__RESTORE_MAPPED,
    };
    int result = files_add(scan, &use, status, &described->file);
    if (result == 0 && !is_written) {
        files_add_mapped_range(scan->image.files[described->file - 1], mapping->offset,
                               mapping->end - mapping->start);
    }
    return result;
}

static int describe(struct search *search, const struct mapping *mapping)
{
    struct scan *scan = search->scan;
    if (is_device(mapping)) {
        return SCAN_REFUSE(scan, "the program has mapped the device %s, which cannot be restored",
                           mapping->path);
    }
    if (scan->is_forecast && scan_is_ordinary_path(mapping->path)) {
        return 0;
    }
    Store__Mapping *described = pages_add_mapping(scan, mapping);
    if (!described) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    described->file_offset = mapping->offset;
    described->is_tmpfs = !scan->is_forecast && holes_can_be_found(mapping->device);
    /* The listing gives a segment's id in its inode's place. See segment_scan.c for the rest. */
    if (text_starts_with(mapping->path, "/SYSV")) {
        described->is_segment = true;
        described->share = mapping->inode;
        return 0;
    }
    if (scan_is_named_shared_memory(mapping->path)) {
        return node_memory_describe(scan, mapping, described);
    }
    struct stat status;
    if (stat(mapping->path, &status) == 0 && S_ISREG(status.st_mode)) {
        return describe_file(scan, mapping, &status, described);
    }
    if (mapping->path[0] == '/' && !strstr(mapping->path, " (deleted)")) {
        return SCAN_REFUSE(scan, "the program has mapped %s, which cannot be found", mapping->path);
    }
    /* No other rank can have what never had a name or a descriptor. */
    bool is_anonymous = mapping->path[0] != '/' || text_starts_with(mapping->path, "/dev/zero ") ||
                        text_starts_with(mapping->path, "/anon_hugepage ");
    return is_anonymous ? check_single_view(search, mapping)
                        : node_memory_describe_nameless(scan, mapping, described);
}

static int describe_name_cache(struct scan *scan, const struct mapping *mapping)
{
    Store__Mapping *described = pages_add_mapping(scan, mapping);
    if (!described) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    name_services_describe(scan, mapping, described);
    return 0;
}

static int scan_mapping(const struct mapping *mapping, void *pointer)
{
    struct search *search = pointer;
    struct scan *scan = search->scan;
    scan->footprint_bytes += mapping->end - mapping->start;
    scan->mapping_count++;
    if (!is_of_interest(scan, mapping) || (!scan->is_forecast && lent_memory_has(mapping->start))) {
        return 0;
    }
    const struct owner *known = find_owner(mapping);
    if (!known || (known->is_doubtful && !scan->is_forecast)) {
        owners.count = 0;
        int result = procfs_each_mapping(MAPPINGS_DETAILED, remember_owner, scan, scan->error);
        if (result < 0) {
            return result;
        }
    }
    /* Unless the threads are frozen, it may have gone since it was listed. */
    const struct owner *owner = find_owner(mapping);
    if (!owner || (owner->is_mpis && scan->is_restarted)) {
        return 0;
    }
    /* libc goes on using what it has mapped for the first MPI. */
    if (name_services_have_mapping(mapping)) {
        return describe_name_cache(scan, mapping);
    }
    return owner->is_mpis ? 0 : describe(search, mapping);
}

static int scan_shared(struct scan *scan)
{
    struct search search = {.scan = scan};
    int result = procfs_each_mapping(MAPPINGS_BRIEF, scan_mapping, &search, scan->error);
    if (result < 0) {
        owners.count = 0; /* the MPI may have been caught between mapping and marking */
    }
    return result;
}

static enum content choose_content(const struct scan *scan, const Store__Mapping *mapping,
                                   bool has_swapped)
{
    if (!mapping->shared || (mapping->file && !node_memory_is_only_mapped(scan, mapping->file))) {
        return CONTENT_NONE;
    }
    return mapping->is_tmpfs && !has_swapped ? CONTENT_ALLOTTED : CONTENT_ALL;
}

/* Those that no file holds. So far the image has only these, and the stale caches. */
static int write_shared(const struct save *save)
{
    AUTO_CLOSE int memory_fd = pages_open_memory(save->scan->error);
    struct dump dump = {save, -1, memory_fd};
    const Store__Image *image = &save->scan->image;
    int result = memory_fd < 0 ? memory_fd : 0;
    bool had_swapped = image->n_mappings == 0 || holes_shared_has_swapped();
    for (size_t i = 0; i < image->n_mappings && result == 0; i++) {
        Store__Mapping *mapping = image->mappings[i];
        result = pages_write(&dump, mapping, choose_content(save->scan, mapping, had_swapped));
    }
    if (result == 0 && !had_swapped && holes_shared_has_swapped()) {
        return FAIL(save->scan->error, EAGAIN, "its shared memory went to swap as it was saved");
    }
    return result;
}

static int load(struct restore *restore, struct error *error)
{
    const Store__Image *image = restore->image;
    int result = 0;
    for (size_t i = 0; i < image->n_mappings && result == 0; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        if (mapping->shared && !mapping->file && !mapping->is_segment && !restore->is_trial) {
            result = pages_load(restore->reader, mapping, error);
        } else if (mapping->shared && mapping->blob && !restore->is_trial) {
            const Store__Blob *blob = part_reader_blob(restore->reader, mapping->blob);
            result = part_reader_read_blob(restore->reader, blob, NULL, error);
        }
    }
    return result;
}

static int map_files(struct restore *restore, struct error *error)
{
    const Store__Image *image = restore->image;
    for (size_t i = 0; i < image->n_mappings; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        if (!mapping->shared || !mapping->file) {
            continue;
        }
        const Store__File *file = image->files[mapping->file - 1];
        int access = file->policy == STORE__RESTORE_POLICY__RESTORE_MAPPED ? O_RDONLY : O_RDWR;
        AUTO_CLOSE int fd = files_open(restore, mapping->file, access | O_CLOEXEC);
        int protection = mapping->blob ? PROT_READ | PROT_WRITE : (int)mapping->protection;
        if (fd < 0 || pages_map(mapping, protection, fd) < 0) {
            return error_from_errno(error, "cannot map %s", file->path);
        }
        int result = pages_fill(restore->reader, mapping, error);
        if (result < 0) {
            return result;
        }
    }
    return 0;
}

static void forget_owners(void)
{
    owners.count = 0;
}

const struct resource_module shared_memory_module = {
    .scan = scan_shared,
    .save_paused = write_shared,
    .check = load,
    .restore = map_files,
    .wake = forget_owners,
};
