#include "libclient/resources/memory/pages.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "common/values/size.h"
#include "libclient/platform/io.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/watch/mapping_watch.h"
#include "libclient/resources/memory/holes.h"

#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)
/* A library's zeroed data merges with the mapping above it, and the writer needs libc's and its
 * own. */
#define KEPT_HEAD_BYTES (4 * CHUNK_BYTES)

/* How many of the format's pages make one of the kernel's. Counts here are in the format's. */
static size_t page_ratio(void)
{
    return machine_page_bytes() / PAGE_BYTES;
}

Store__Mapping *pages_add_mapping(struct scan *scan, const struct mapping *mapping)
{
    Store__Mapping *added = arena_alloc(scan->arena, 1, sizeof *added);
    if (!added || !ARENA_APPEND(scan->arena, scan->image.mappings, scan->image.n_mappings, added)) {
        return NULL;
    }
    store__mapping__init(added);
    added->start = mapping->start;
    added->end = mapping->end;
    added->protection = (uint32_t)mapping->protection;
    added->shared = mapping->shared;
    added->grows_down = mapping->grows_down;
    added->huge_pages = mapping->huge_pages;
    return added;
}

int pages_open_memory(struct error *error)
{
    int fd = open("/proc/thread-self/mem", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? error_from_errno(error, "cannot open /proc/thread-self/mem") : fd;
}

static bool page_set_is_empty(const struct page_set *pages)
{
    static const struct page_set none;
    return memcmp(pages, &none, sizeof none) == 0;
}

/* To read one of the others would give it memory. */
static void find_allotted_pages(uintptr_t start, size_t count, struct page_set *pages)
{
    unsigned char allotted[CHUNK_PAGES];
    holes_map_shared(start, count / page_ratio(), allotted);
    for (size_t page = 0; page < count; page++) {
        if (allotted[page / page_ratio()]) {
            page_set_add(pages, page);
        }
    }
}

/* Some of those that count as swapped are guards, and to touch one is a crash. */
static void find_pages(const struct dump *dump, uintptr_t start, size_t count, enum content content,
                       struct page_set *pages, struct page_set *swapped)
{
    if (content == CONTENT_ALLOTTED) {
        find_allotted_pages(start, count, pages);
        return;
    }
    uint64_t entries[CHUNK_PAGES];
    size_t ratio = page_ratio();
    size_t size = count / ratio * sizeof entries[0];
    bool is_known = content != CONTENT_ALL &&
                    io_read_at(dump->pagemap_fd, entries, size,
                               start / machine_page_bytes() * sizeof entries[0]) == (ssize_t)size;
    for (size_t page = 0; page < count; page++) {
        if (!is_known || ((entries[page / ratio] & (PAGE_PRESENT | PAGE_SWAPPED)) &&
                          !(entries[page / ratio] & PAGE_OF_FILE))) {
            page_set_add(pages, page);
        }
        if (is_known && (entries[page / ratio] & PAGE_SWAPPED)) {
            page_set_add(swapped, page);
        }
    }
}

bool pages_add_range(struct arena *arena, Store__Range ***ranges, size_t *count, uintptr_t start,
                     uintptr_t end)
{
    if (*count > 0 && (*ranges)[*count - 1]->end == start) {
        (*ranges)[*count - 1]->end = end;
        return true;
    }
    Store__Range *range = arena_alloc(arena, 1, sizeof *range);
    if (!range || !ARENA_APPEND(arena, *ranges, *count, range)) {
        return false;
    }
    store__range__init(range);
    range->start = start;
    range->end = end;
    return true;
}

static int note_guard(struct scan *scan, uintptr_t address, uint8_t *copy)
{
    memset(copy, 0, PAGE_BYTES);
    return pages_add_range(scan->arena, &scan->image.guards, &scan->image.n_guards, address,
                           address + PAGE_BYTES)
               ? 0
               : SCAN_OUT_OF_MEMORY(scan);
}

/* Through the kernel, a page that is protected can be read, and one past its file's end is no
 * crash. */
static int read_page(const struct dump *dump, uintptr_t address, uint8_t *copy,
                     enum content content)
{
    if (io_read_at(dump->memory_fd, copy, PAGE_BYTES, address) == (ssize_t)PAGE_BYTES) {
        return 0;
    }
    if (content < CONTENT_ALLOTTED || errno != EIO) {
        return error_from_errno(dump->save->scan->error, "cannot read the program's memory at %p",
                                (void *)address);
    }
    memset(copy, 0, PAGE_BYTES);
    return 0;
}

static int write_full_chunk(const struct save *save, uint64_t position, const uint8_t *bytes)
{
    *save->progress_bytes += CHUNK_BYTES;
    if (part_writer_reuse_chunk(save->writer, position, bytes)) {
        return 0;
    }
    memcpy(part_writer_buffer(save->writer), bytes, CHUNK_BYTES);
    return part_writer_add_chunk(save->writer, position, NULL, false, save->scan->error);
}

/* What is written is a copy: the kernel writes into a thread's memory even while it is frozen. */
static int write_chunk(const struct dump *dump, const Store__Mapping *mapping, uint64_t position,
                       enum content content)
{
    const struct save *save = dump->save;
    uintptr_t start = mapping->start + position;
    size_t count = chunk_page_count(chunk_span(mapping->end - mapping->start, position));
    struct page_set pages = {0};
    struct page_set swapped = {0};
    find_pages(dump, start, count, content, &pages, &swapped);

    bool is_safe_to_touch = content == CONTENT_TOUCHED && (mapping->protection & PROT_READ);
    if (is_safe_to_touch && page_set_is_full(&pages) && page_set_is_empty(&swapped)) {
        return write_full_chunk(save, position, (const uint8_t *)start);
    }
    size_t found = 0;
    int result = 0;
    for (size_t page = 0; page < count && result == 0; page++) {
        if (!page_set_has(&pages, page)) {
            continue;
        }
        found++;
        uint8_t *copy = part_writer_buffer(save->writer) + page * PAGE_BYTES;
        uintptr_t address = start + page * PAGE_BYTES;
        bool may_be_guard = page_set_has(&swapped, page);
        if (is_safe_to_touch && !may_be_guard) {
            memcpy(copy, (const void *)address, PAGE_BYTES);
        } else {
            result = read_page(dump, address, copy, content);
        }
        if (result == -EIO && may_be_guard) {
            result = note_guard(save->scan, address, copy);
        }
    }
    *save->progress_bytes += found * PAGE_BYTES;
    return result < 0 ? result
                      : part_writer_add_chunk(save->writer, position, &pages,
                                              content == CONTENT_CHANGED, save->scan->error);
}

/* Once the writer has let a page go, the program can change it without the cost of a copy. */
static void let_go(const Store__Mapping *mapping, uint64_t position)
{
    uintptr_t start = mapping->start + position;
    uintptr_t thread = machine_thread_pointer();
    bool is_near_thread = start < thread + CHUNK_BYTES && start + 2 * CHUNK_BYTES > thread;
    if (position >= KEPT_HEAD_BYTES && start + CHUNK_BYTES <= mapping->end && !is_near_thread) {
        machine_syscall(SYS_madvise, (long)start, CHUNK_BYTES, MADV_DONTNEED, 0);
    }
}

/* The chunk at or after `position` that may have a page to save, or one past the mapping's end. */
static uint64_t skip_holes(const struct dump *dump, const Store__Mapping *mapping,
                           uint64_t position, enum content content)
{
    uintptr_t start = mapping->start + position;
    uintptr_t found = start;
    if (content == CONTENT_TOUCHED) {
        found = holes_skip_private(dump->pagemap_fd, start, mapping->end);
    } else if (content == CONTENT_ALLOTTED) {
        found = holes_skip_shared(start, mapping->end);
    }
    uint64_t offset = found - mapping->start;
    return found == mapping->end ? offset : offset / CHUNK_BYTES * CHUNK_BYTES;
}

int pages_write(const struct dump *dump, Store__Mapping *mapping, enum content content)
{
    if (content == CONTENT_NONE) {
        return 0;
    }
    const struct save *save = dump->save;
    uint64_t size = mapping->end - mapping->start;
    int result = part_writer_add_blob(save->writer, size, &mapping->blob, save->scan->error);
    bool is_in_hole = false;
    for (uint64_t position = 0; position < size && result == 0; position += CHUNK_BYTES) {
        position = is_in_hole ? skip_holes(dump, mapping, position, content) : position;
        if (position >= size) {
            break;
        }
        uint64_t progress_bytes = *save->progress_bytes;
        result = write_chunk(dump, mapping, position, content);
        is_in_hole = *save->progress_bytes == progress_bytes;
        if (save->is_a_copy && content == CONTENT_TOUCHED) {
            let_go(mapping, position);
        }
        if (result == 0 && !mapping->shared) {
            result = part_writer_pace(save->writer, save->scan->error);
        }
    }
    return result;
}

int pages_map(const Store__Mapping *mapping, int protection, int fd)
{
    int flags = MAP_FIXED | MAP_NORESERVE | (mapping->shared ? MAP_SHARED : MAP_PRIVATE) |
                (mapping->grows_down ? MAP_GROWSDOWN : 0) | (fd < 0 ? MAP_ANONYMOUS : 0);
    void *start = (void *)mapping->start;
    size_t size = mapping->end - mapping->start;
    if (mapping_make(start, size, protection, flags, fd,
                     fd < 0 ? 0 : (off_t)mapping->file_offset) != start) {
        return -1;
    }
    if (mapping->huge_pages) {
        madvise(start, size, MADV_HUGEPAGE);
    }
    return 0;
}

/* To touch a page that is wholly past its file's end is a crash. */
static bool file_reaches_stored_pages(int fd, const Store__Mapping *mapping,
                                      const Store__Blob *blob)
{
    uint64_t end = blob ? blob_stored_end(blob) : 0;
    uint64_t last_page = (end - 1) / machine_page_bytes() * machine_page_bytes();
    struct stat status;
    return end == 0 ||
           (fstat(fd, &status) == 0 && (uint64_t)status.st_size > mapping->file_offset &&
            (uint64_t)status.st_size - mapping->file_offset > last_page);
}

/* A stored copy may lie on a file system that is mounted noexec. */
static bool may_run(int fd, const Store__Mapping *mapping)
{
    struct statvfs system;
    return !(mapping->protection & PROT_EXEC) || fstatvfs(fd, &system) < 0 ||
           !(system.f_flag & ST_NOEXEC);
}

static int read_into_memory(int fd, const Store__Mapping *mapping, int protection)
{
    void *start = (void *)mapping->start;
    size_t size = mapping->end - mapping->start;
    if (pages_map(mapping, PROT_READ | PROT_WRITE, -1) < 0 ||
        io_read_at(fd, start, size, mapping->file_offset) < 0) {
        return -1;
    }
    return mprotect(start, size, protection);
}

static int map_for_loading(const struct part_reader *reader, const Store__Mapping *mapping,
                           struct error *error)
{
    int protection = mapping->blob ? PROT_READ | PROT_WRITE : (int)mapping->protection;
    if (!mapping->file) {
        return pages_map(mapping, protection, -1) == 0
                   ? 0
                   : error_from_errno(error, "cannot map %s of memory",
                                      size_format(mapping->end - mapping->start).text);
    }
    const char *path = reader->index->image->files[mapping->file - 1]->path;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || (may_run(fd, mapping) ? pages_map(mapping, protection, fd)
                                        : read_into_memory(fd, mapping, protection)) < 0) {
        return error_from_errno(error, "cannot map %s", path);
    }
    if (!file_reaches_stored_pages(fd, mapping, part_reader_blob(reader, mapping->blob))) {
        return REFUSE(error, ESTALE, "%s, which the program has mapped, has shrunk", path);
    }
    return 0;
}

int pages_load(const struct part_reader *reader, const Store__Mapping *mapping, struct error *error)
{
    int result = map_for_loading(reader, mapping, error);
    return result < 0 ? result : pages_fill(reader, mapping, error);
}

int pages_fill(const struct part_reader *reader, const Store__Mapping *mapping, struct error *error)
{
    if (!mapping->blob) {
        return 0;
    }
    uint8_t *start = (uint8_t *)mapping->start;
    int result =
        part_reader_read_blob(reader, part_reader_blob(reader, mapping->blob), start, error);
    if (result == 0 &&
        mprotect(start, mapping->end - mapping->start, (int)mapping->protection) < 0) {
        return error_from_errno(error, "cannot protect the program's memory at %p as it was",
                                (void *)start);
    }
    return result;
}
