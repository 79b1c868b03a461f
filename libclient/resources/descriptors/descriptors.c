/* The program's descriptors. Each goes to the module of its kind, or refuses the image. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "common/text.h"
#include "libclient/platform/io.h"
#include "libclient/platform/procfs.h"
#include "libclient/platform/watch/descriptor_watch.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/descriptors/numbers.h"

/* Linux gives out none this high. */
#define DESCRIPTOR_BOUND (UINT32_C(1) << 30)

static const char *name_kind(const struct open_file *file)
{
    if (S_ISFIFO(file->status.st_mode)) {
        return "a named pipe";
    }
    if (text_starts_with(file->path, "/dev/nvidia") || text_starts_with(file->path, "/dev/dri/") ||
        text_starts_with(file->path, "/dev/kfd")) {
        return "a GPU";
    }
    return file->path[0] == '/' ? "a device" : "a kernel object";
}

static int describe(struct scan *scan, struct open_file *file)
{
    for (size_t i = 0; resource_modules[i]; i++) {
        const struct descriptor_kind *kind = resource_modules[i]->descriptor_kind;
        if (kind && kind->matches && kind->matches(scan, file)) {
            file->descriptor->source = kind->source;
            return kind->describe(scan, file);
        }
    }
    return SCAN_REFUSE(scan, "the program holds %s (descriptor %d, %s), which cannot be restored",
                       name_kind(file), file->fd, file->path);
}

static bool is_ordinary_file(const struct open_file *file)
{
    mode_t type = io_cached_type(file->fd);
    return (type == S_IFREG || type == S_IFDIR) && scan_is_ordinary_path(file->path);
}

static int scan_descriptor(int fd, void *pointer)
{
    struct scan *scan = pointer;
    struct open_file file = {.fd = fd};
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    /* Unless the threads are frozen, it may have been closed since it was listed. */
    if (readlink(link, file.path, sizeof file.path - 1) < 0) {
        return errno == ENOENT ? 0 : error_from_errno(scan->error, "cannot read %s", link);
    }
    if ((scan->is_forecast && is_ordinary_file(&file)) || !scan->is_programs_descriptor(fd) ||
        fstat(fd, &file.status) < 0) {
        return 0;
    }
    Store__Image *image = &scan->image;
    file.descriptor = arena_alloc(scan->arena, 1, sizeof *file.descriptor);
    if (!file.descriptor ||
        !ARENA_APPEND(scan->arena, image->descriptors, image->n_descriptors, file.descriptor)) {
        return SCAN_OUT_OF_MEMORY(scan);
    }
    store__descriptor__init(file.descriptor);
    file.descriptor->number = (uint32_t)fd;
    file.descriptor->object = file.status.st_ino;
    file.descriptor->flags =
        (uint32_t)fcntl(fd, F_GETFL) | (fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
    return describe(scan, &file);
}

static int scan_descriptors(struct scan *scan)
{
    return procfs_each_number("/proc/self/fd", scan_descriptor, scan, scan->error);
}

static const struct descriptor_kind *kind_of(const Store__Descriptor *descriptor)
{
    for (size_t i = 0; resource_modules[i]; i++) {
        const struct descriptor_kind *kind = resource_modules[i]->descriptor_kind;
        if (kind && kind->source == descriptor->source) {
            return kind;
        }
    }
    return NULL;
}

static bool are_sound(const struct part_reader *reader, const Store__Image *image)
{
    (void)reader;
    for (size_t i = 0; i < image->n_descriptors; i++) {
        const Store__Descriptor *descriptor = image->descriptors[i];
        const struct descriptor_kind *kind = kind_of(descriptor);
        if (!kind || descriptor->number >= DESCRIPTOR_BOUND || descriptor->file > image->n_files ||
            (kind->is_sound && !kind->is_sound(image, descriptor))) {
            return false;
        }
    }
    return true;
}

static int reopen_all(struct restore *restore, struct error *error)
{
    const Store__Image *image = restore->image;
    for (size_t i = 0; i < image->n_descriptors; i++) {
        const Store__Descriptor *descriptor = image->descriptors[i];
        int fd = kind_of(descriptor)->reopen(restore, descriptor);
        if (fd < 0) {
            return error_from_errno(error, "cannot open %s again",
                                    descriptor->file
                                        ? image->files[descriptor->file - 1]->path
                                        : "a pipe, a socket or a stream of the program's");
        }
        numbers_place(fd, descriptor);
    }
    return 0;
}

/* The lower half keeps the claims from now on. */
static int forget_claims(struct error *error)
{
    (void)error;
    descriptor_forget_claims();
    return 0;
}

const struct resource_module descriptors_module = {
    .scan = scan_descriptors,
    .is_sound = are_sound,
    .restore = reopen_all,
    .resume = forget_claims,
};
