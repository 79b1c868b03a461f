#include "libclient/resources/memory/holes.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include "libclient/platform/io.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/procfs.h"

/* PAGEMAP_SCAN, of Linux 6.7, which older headers lack. */
struct page_search {
    uint64_t size;
    uint64_t flags;
    uint64_t start;
    uint64_t end;
    uint64_t walk_end;
    uint64_t results;
    uint64_t result_count;
    uint64_t most_pages;
    uint64_t inverted;
    uint64_t all_of;
    uint64_t any_of;
    uint64_t reported;
};

struct page_run {
    uint64_t start;
    uint64_t end;
    uint64_t categories;
};

#define SEARCH_PAGES _IOWR('f', 16, struct page_search)

enum {
    CATEGORY_PRESENT = 1 << 3,
    CATEGORY_SWAPPED = 1 << 4,

    /* A small step first, since the next page in use is often near. */
    FEWEST_PAGES_AT_ONCE = 256,
    MOST_PAGES_AT_ONCE = 32768,
};

static uintptr_t find_resident(uintptr_t start, uintptr_t end)
{
    static const unsigned char none[MOST_PAGES_AT_ONCE];
    unsigned char resident[MOST_PAGES_AT_ONCE];
    for (size_t step = FEWEST_PAGES_AT_ONCE; start < end;) {
        size_t left = (end - start) / machine_page_bytes();
        size_t count = left < step ? left : step;
        if (mincore((void *)start, count * machine_page_bytes(), resident) < 0) {
            return start;
        }
        if (memcmp(resident, none, count) != 0) {
            size_t first = 0;
            while (resident[first] == 0) {
                first++;
            }
            return start + first * machine_page_bytes();
        }
        start += count * machine_page_bytes();
        step = step < MOST_PAGES_AT_ONCE ? 2 * step : step;
    }
    return end;
}

static uint64_t read_field(const char *path, const char *label, uint64_t fallback)
{
    char text[4096];
    procfs_read(path, text, sizeof text);
    return procfs_field(text, label, fallback);
}

/* mincore() takes a page that is in swap for a hole. */
static uintptr_t skip_unless_swapped(uintptr_t start, uintptr_t end)
{
    if (read_field("/proc/thread-self/status", "VmSwap:", 1) > 0) {
        return start;
    }
    uintptr_t found = find_resident(start, end);
    return read_field("/proc/thread-self/status", "VmSwap:", 1) > 0 ? start : found;
}

uintptr_t holes_skip_private(int pagemap_fd, uintptr_t start, uintptr_t end)
{
    struct page_run found = {.start = end};
    struct page_search search = {
        .size = sizeof search,
        .start = start,
        .end = end,
        .results = (uintptr_t)&found,
        .result_count = 1,
        .most_pages = 1,
        .any_of = CATEGORY_PRESENT | CATEGORY_SWAPPED,
    };
    return ioctl(pagemap_fd, SEARCH_PAGES, &search) >= 0 ? found.start
                                                         : skip_unless_swapped(start, end);
}

/* The kernel's own tmpfs has anonymous memory, memfds and segments, but for huge pages. */
bool holes_can_be_found(uint64_t device)
{
    struct stat status;
    AUTO_CLOSE int fd = (int)machine_syscall(SYS_memfd_create, (long)"", MFD_CLOEXEC, 0, 0);
    if (fstat(fd, &status) == 0 && status.st_dev == device) {
        return true;
    }
    struct statfs system;
    return stat("/dev/shm", &status) == 0 && status.st_dev == device &&
           statfs("/dev/shm", &system) == 0 && system.f_type == TMPFS_MAGIC;
}

bool holes_shared_has_swapped(void)
{
    struct sysinfo node;
    if (sysinfo(&node) == 0 && node.freeswap == node.totalswap) {
        return false;
    }
    uint64_t private_kib = read_field("/proc/thread-self/status", "VmSwap:", 0);
    return read_field("/proc/thread-self/smaps_rollup", "Swap:", UINT64_MAX) > private_kib;
}

uintptr_t holes_skip_shared(uintptr_t start, uintptr_t end)
{
    return find_resident(start, end);
}

void holes_map_shared(uintptr_t start, size_t count, unsigned char *map)
{
    if (mincore((void *)start, count * machine_page_bytes(), map) < 0) {
        memset(map, 1, count);
    }
}
