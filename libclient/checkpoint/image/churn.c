#include "libclient/checkpoint/image/churn.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "common/map.h"
#include "libclient/checkpoint/core/staging.h"
#include "libclient/platform/io.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/procfs.h"
#include "libclient/store/chunk.h"
#include "libclient/store/hash.h"

#define SAMPLE_PAGES ((size_t)128)
/* A fault with its copy costs several times as much as a page that is copied among many. */
#define BREAK_EVEN_PERCENT 25

struct sampled_page {
    uintptr_t address;
    uint64_t hash;
};

static struct {
    struct sampled_page pages[2 * SAMPLE_PAGES];
    size_t count;
} sample;

struct survey {
    int memory_fd;
    uint64_t resident_bytes;
};

/* Through the kernel, since the program may unmap it at any time. Zero if it is not there. */
static uint64_t hash_page(int memory_fd, uintptr_t address)
{
    static uint8_t page[PAGE_BYTES];
    unsigned char state = 0;
    bool is_read = mincore((void *)address, sizeof page, &state) == 0 && (state & 1) &&
                   io_read_at(memory_fd, page, sizeof page, address) == (ssize_t)sizeof page;
    return is_read ? hash_bytes(page, sizeof page) : 0;
}

/* At no regular distance, which an array's rows might share. */
static int sample_mapping(const struct mapping *mapping, void *pointer)
{
    const struct survey *survey = pointer;
    if (mapping->shared || mapping->inode != 0 || staging_holds(mapping->start) ||
        mapping->protection != (PROT_READ | PROT_WRITE)) {
        return 0;
    }
    uint64_t size = mapping->end - mapping->start;
    uint64_t page_count = size / machine_page_bytes();
    uint64_t wanted =
        size < survey->resident_bytes ? SAMPLE_PAGES * size / survey->resident_bytes : SAMPLE_PAGES;
    for (uint64_t i = 0; i < wanted && sample.count < 2 * SAMPLE_PAGES; i++) {
        uint64_t page = hash_u64(mapping->start + i) % page_count;
        uintptr_t address = mapping->start + page * machine_page_bytes();
        uint64_t hash = hash_page(survey->memory_fd, address);
        if (hash != 0) {
            sample.pages[sample.count++] = (struct sampled_page){address, hash};
        }
    }
    return 0;
}

bool churn_favours_copy(void)
{
    AUTO_CLOSE int memory_fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    size_t changed = 0;
    for (size_t i = 0; i < sample.count; i++) {
        changed += hash_page(memory_fd, sample.pages[i].address) != sample.pages[i].hash;
    }
    bool favours_copy = changed * 100 >= sample.count * BREAK_EVEN_PERCENT;

    struct survey survey = {memory_fd, staging_program_bytes()};
    struct error ignored;
    sample.count = 0;
    procfs_each_mapping(MAPPINGS_BRIEF, sample_mapping, &survey, &ignored);
    return favours_copy;
}
