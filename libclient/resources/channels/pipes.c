/*
 * Pipes that lead to no other process: the program holds both ends, or one has been closed. They
 * come back with what was left unread.
 */
#include <fcntl.h>
#include <unistd.h>

#include "common/path.h"
#include "libclient/platform/io.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/descriptors/numbers.h"

enum {
    READ_END = 0,
    WRITE_END = 1,
};

static bool reads(const Store__Descriptor *descriptor)
{
    return (descriptor->flags & O_ACCMODE) != O_WRONLY;
}

static bool writes(const Store__Descriptor *descriptor)
{
    return (descriptor->flags & O_ACCMODE) != O_RDONLY;
}

static bool sends_packets(const Store__Descriptor *descriptor)
{
    return descriptor->flags & O_DIRECT;
}

static bool is_any(const Store__Descriptor *descriptor)
{
    (void)descriptor;
    return true;
}

/* The lowest descriptor of the same pipe that passes the test. */
static Store__Descriptor *find_end(const Store__Image *image, const Store__Descriptor *descriptor,
                                   bool (*test)(const Store__Descriptor *))
{
    for (size_t i = 0; i < image->n_descriptors; i++) {
        Store__Descriptor *other = image->descriptors[i];
        if (other->source == STORE__SOURCE__SOURCE_PIPE && other->object == descriptor->object &&
            test(other)) {
            return other;
        }
    }
    return NULL;
}

/* Anybody may open a named one later, unless it is the launcher's input and has ended. */
static bool is_pipe(const struct scan *scan, const struct open_file *file)
{
    (void)scan;
    bool is_named = file->path[0] == '/';
    return S_ISFIFO(file->status.st_mode) &&
           (!is_named || (!writes(file->descriptor) && io_has_lost_other_end(file->fd)));
}

static int describe(struct scan *scan, struct open_file *file)
{
    (void)scan;
    file->descriptor->capacity = (uint32_t)fcntl(file->fd, F_GETPIPE_SZ);
    return 0;
}

/* Through a second pipe, which leaves the bytes in the first. */
static int copy_unread(struct scan *scan, int fd, Store__Descriptor *first)
{
    size_t size = io_unread_bytes(fd);
    if (size == 0) {
        return 0;
    }
    if (find_end(&scan->image, first, sends_packets)) {
        return SCAN_REFUSE(scan,
                           "the program has unread packets in a pipe with O_DIRECT (descriptor "
                           "%d), which cannot be restored",
                           fd);
    }
    int ends[2];
    first->input.data = arena_alloc(scan->arena, size, 1);
    if (!first->input.data || pipe2(ends, O_NONBLOCK | O_CLOEXEC) < 0) {
        return error_from_errno(scan->error, "cannot save what the program's pipe %d holds", fd);
    }
    fcntl(ends[WRITE_END], F_SETPIPE_SZ, first->capacity);
    tee(fd, ends[WRITE_END], size, SPLICE_F_NONBLOCK);
    ssize_t count = read(ends[READ_END], first->input.data, size);
    close(ends[READ_END]);
    close(ends[WRITE_END]);
    first->input.len = size;
    return count == (ssize_t)size
               ? 0
               : FAIL(scan->error, EIO, "cannot save what the program's pipe %d holds", fd);
}

static int scan_pipe(struct scan *scan, Store__Descriptor *first)
{
    const Store__Descriptor *reader = find_end(&scan->image, first, reads);
    bool has_both_ends = reader && find_end(&scan->image, first, writes);
    if (!has_both_ends && !io_has_lost_other_end((int)first->number)) {
        return SCAN_REFUSE(scan,
                           "the program holds a pipe to another process (descriptor %u), which "
                           "cannot be restored",
                           first->number);
    }
    return reader && !scan->is_forecast ? copy_unread(scan, (int)reader->number, first) : 0;
}

static int scan_pipes(struct scan *scan)
{
    int result = 0;
    for (size_t i = 0; i < scan->image.n_descriptors && result == 0; i++) {
        Store__Descriptor *descriptor = scan->image.descriptors[i];
        if (descriptor->source == STORE__SOURCE__SOURCE_PIPE &&
            descriptor == find_end(&scan->image, descriptor, is_any)) {
            result = scan_pipe(scan, descriptor);
        }
    }
    return result;
}

/* Returns the end that it reads from. The bytes stay for as long as that is open. */
static int make_filled(const ProtobufCBinaryData *input, size_t capacity)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return -1;
    }
    AUTO_CLOSE int write_end = ends[WRITE_END];
    fcntl(write_end, F_SETPIPE_SZ, (int)capacity);
    fcntl(write_end, F_SETFL, O_NONBLOCK);
    errno = ENOBUFS;
    if (write(write_end, input->data, input->len) != (ssize_t)input->len) {
        close_indirect(&ends[READ_END]);
        return -1;
    }
    return ends[READ_END];
}

/* Through /proc, either end of a pipe can be opened by way of the other. */
static int open_end(int any_end, const Store__Descriptor *descriptor)
{
    struct path path = path_format("/proc/thread-self/fd/%d", any_end);
    int fd = open(path.text, (int)(descriptor->flags & O_ACCMODE) | O_CLOEXEC);
    if (fd >= 0) {
        fcntl(fd, F_SETFL, descriptor->flags);
    }
    return fd;
}

static int reopen(const struct restore *restore, const Store__Descriptor *descriptor)
{
    const Store__Descriptor *first = find_end(restore->image, descriptor, is_any);
    if (first->number != descriptor->number) {
        return open_end(numbers_current(first->number), descriptor);
    }
    AUTO_CLOSE int read_end = make_filled(&descriptor->input, descriptor->capacity);
    return read_end < 0 ? -1 : open_end(read_end, descriptor);
}

/* The only kind of pipe in format 1, and what stands in for a name service's socket. */
static int reopen_input(const struct restore *restore, const Store__Descriptor *descriptor)
{
    (void)restore;
    return make_filled(&descriptor->input, descriptor->input.len);
}

static const struct descriptor_kind kind = {
    .source = STORE__SOURCE__SOURCE_PIPE,
    .matches = is_pipe,
    .describe = describe,
    .reopen = reopen,
};

const struct resource_module pipes_module = {
    .scan = scan_pipes,
    .descriptor_kind = &kind,
};

static const struct descriptor_kind input_kind = {
    .source = STORE__SOURCE__SOURCE_INPUT,
    .reopen = reopen_input,
};

const struct resource_module finished_input_module = {
    .descriptor_kind = &input_kind,
};
