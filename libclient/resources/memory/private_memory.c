/* Private mappings. Only those pages are saved that no file can give back. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "common/memory.h"
#include "libclient/platform/glibc.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/files/file_list.h"
#include "libclient/resources/memory/pages.h"
#include "libclient/resources/memory/shared_memory.h"

#define ADVICE_GUARD_INSTALL 102

/* Saved whole, so that upgrading ckptd strands no snapshot. */
static const char *const own_libraries[] = {"libckptclient", "libprotobuf-c.", "libzstd."};

static bool is_own_library(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(own_libraries); i++) {
        if (strncmp(basename(path), own_libraries[i], strlen(own_libraries[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* Whether a restart will find the file as it is now. */
static bool can_rely_on_file(const struct scan *scan, const struct mapping *mapping,
                             struct stat *status)
{
    if (is_own_library(mapping->path) || stat(mapping->path, status) < 0 ||
        status->st_ino != mapping->inode || !S_ISREG(status->st_mode) ||
        strncmp(mapping->path, "/dev/shm/", strlen("/dev/shm/")) == 0) {
        return false;
    }
    uint32_t number = files_find(scan, status);
    return number == 0 ||
           scan->image.files[number - 1]->policy <= STORE__RESTORE_POLICY__RESTORE_READ;
}

static int write_file_mapping(const struct dump *dump, const struct mapping *mapping,
                              Store__Mapping *described)
{
    struct scan *scan = dump->save->scan;
    struct stat status;
    if (!can_rely_on_file(scan, mapping, &status)) {
        bool is_gap = mapping->protection == PROT_NONE && !mapping->has_private_pages &&
                      strstr(mapping->path, ".so");
        return pages_write(dump, described, is_gap ? CONTENT_NONE : CONTENT_ALL);
    }
    struct file_use use = {
        .path = mapping->path, .fd = -1, .policy = STORE__RESTORE_POLICY__RESTORE_MAPPED};
    int result = files_add(scan, &use, &status, &described->file);
    if (result < 0) {
        return result;
    }
    described->file_offset = mapping->offset;
    files_add_mapped_range(scan->image.files[described->file - 1], mapping->offset,
                           mapping->end - mapping->start);
    /* MPIs patch libc's code to hear of munmap(). Taking it from the file undoes that. */
    bool is_libc_code = (mapping->protection & PROT_EXEC) && mapping->start < glibc.code.end &&
                        mapping->end > glibc.code.start;
    bool has_changes = mapping->has_private_pages && !is_libc_code;
    return pages_write(dump, described, has_changes ? CONTENT_CHANGED : CONTENT_NONE);
}

/* Only the first run's vDSO is the program's: see clocks.h. Its data comes back as zeros. */
static bool is_left_out(const struct scan *scan, const struct mapping *mapping)
{
    if (mapping_is_the_kernels(mapping)) {
        return scan->is_restarted || (strcmp(mapping->path, "[vdso]") != 0 &&
                                      strncmp(mapping->path, "[vvar", strlen("[vvar")) != 0);
    }
    return shared_memory_includes(mapping) || arena_holds(scan->arena, mapping->start) ||
           (scan->is_restarted && mapping->is_marked);
}

static int fail_as_wiped(struct scan *scan)
{
    scan->has_missed_wiped_memory = true;
    return FAIL(
        scan->error, EAGAIN,
        "the program has marked memory MADV_WIPEONFORK past libc; the next round will save it");
}

static int write_private_mapping(const struct mapping *mapping, void *pointer)
{
    const struct dump *dump = pointer;
    if (is_left_out(dump->save->scan, mapping)) {
        return 0;
    }
    Store__Mapping *described = pages_add_mapping(dump->save->scan, mapping);
    if (!described) {
        return SCAN_OUT_OF_MEMORY(dump->save->scan);
    }
    if (mapping->is_wiped_on_fork) {
        return fail_as_wiped(dump->save->scan);
    }
    if (mapping_is_the_kernels(mapping)) {
        return pages_write(dump, described,
                           mapping->protection & PROT_EXEC ? CONTENT_ALL : CONTENT_NONE);
    }
    if (mapping->inode != 0) {
        return write_file_mapping(dump, mapping, described);
    }
    return pages_write(dump, described,
                       mapping->has_private_pages ? CONTENT_TOUCHED : CONTENT_NONE);
}

static int write_private(const struct save *save)
{
    AUTO_CLOSE int memory_fd = pages_open_memory(save->scan->error);
    if (memory_fd < 0) {
        return memory_fd;
    }
    AUTO_CLOSE int pagemap_fd = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    struct dump dump = {save, pagemap_fd, memory_fd};
    return procfs_each_mapping(MAPPINGS_DETAILED, write_private_mapping, &dump, save->scan->error);
}

static bool mapping_is_sound(const struct part_reader *reader, const Store__Image *image,
                             const Store__Mapping *mapping)
{
    return mapping->start < mapping->end && mapping->start % PAGE_BYTES == 0 &&
           mapping->end % PAGE_BYTES == 0 && mapping->file <= image->n_files &&
           part_reader_blob_has_size(reader, mapping->blob, mapping->end - mapping->start);
}

/* The shared ones too. */
static bool are_sound(const struct part_reader *reader, const Store__Image *image)
{
    bool is_sound = true;
    for (size_t i = 0; i < image->n_mappings && is_sound; i++) {
        is_sound = mapping_is_sound(reader, image, image->mappings[i]);
    }
    return is_sound;
}

/* Its file is not right before the journal has been played back. */
static bool must_wait(const Store__Image *image, const Store__Mapping *mapping)
{
    return mapping->file && image->files[mapping->file - 1]->is_journaled;
}

static int load(struct restore *restore, struct error *error)
{
    const Store__Image *image = restore->image;
    int result = 0;
    for (size_t i = 0; i < image->n_mappings && result == 0 && !restore->is_trial; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        const Store__Blob *blob = part_reader_blob(restore->reader, mapping->blob);
        if (!mapping->shared && must_wait(image, mapping) == restore->is_undone) {
            result = pages_load(restore->reader, mapping, error);
        } else if (!mapping->shared && !restore->is_undone && blob) {
            result = part_reader_read_blob(restore->reader, blob, NULL, error);
        }
    }
    return result;
}

/* A kernel that has no guards gets mappings without access. */
static int guard(struct restore *restore, struct error *error)
{
    for (size_t i = 0; i < restore->image->n_guards; i++) {
        void *start = (void *)restore->image->guards[i]->start;
        size_t size = restore->image->guards[i]->end - (uintptr_t)start;
        if (madvise(start, size, ADVICE_GUARD_INSTALL) < 0 &&
            mprotect(start, size, PROT_NONE) < 0) {
            return error_from_errno(error, "cannot guard the program's memory at %p", start);
        }
    }
    return 0;
}

const struct resource_module private_memory_module = {
    .save = write_private,
    .is_sound = are_sound,
    .check = load,
    .restore = load,
    .settle = guard,
};
