#include "libclient/restorer/addresses.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/must.h"
#include "common/settings/settings.h"
#include "libclient/platform/machine.h"
#include "libclient/platform/watch/mapping_watch.h"

#define MAX_ATTEMPTS 200
/*
 * The kernel places stacks within 16 GiB, or on some processors within 1 GiB. So the room is halved
 * after every so many attempts, lest it always meet the restorer's stack.
 */
#define MAX_STACK_ROOM (UINT64_C(4) << 30)
#define ATTEMPTS_FOR_EACH_ROOM 16
/* It places libraries below the stack's limit, so that moves them past an image of any size. */
#define ATTEMPTS_BY_CHANCE 3
#define LIBRARY_STEP_BYTES (UINT64_C(256) << 30)
/* Under ulimit -v, addresses count even while they are only reserved. */
#define MAX_COUNTED_STACK_ROOM (UINT64_C(8) << 20)
/* The kernel keeps a stack this far from what is below it. */
#define STACK_GAP_PAGES 256
#define RESERVATION (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

struct range {
    uintptr_t start;
    uintptr_t end;
};

struct ranges {
    struct range *items;
    size_t count;
};

static struct ranges wanted;

static void add_ranges(struct ranges *ranges, const Store__Image *image, bool with_stack_room)
{
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    uint64_t most = limit.rlim_max == RLIM_INFINITY ? MAX_STACK_ROOM : MAX_COUNTED_STACK_ROOM;
    uint64_t halvings = setting_number(SETTING_RESTORER_ATTEMPT) / ATTEMPTS_FOR_EACH_ROOM;
    while (halvings-- > 0 && most > MAX_COUNTED_STACK_ROOM) {
        most /= 2;
    }
    uint64_t room = image->stack_limit < most ? image->stack_limit : most;
    room = (room + STACK_GAP_PAGES * machine_page_bytes()) & ~(machine_page_bytes() - 1);
    ranges->items =
        must_resize(ranges->items, ranges->count + image->n_mappings, sizeof(struct range));
    for (size_t i = 0; i < image->n_mappings; i++) {
        const Store__Mapping *mapping = image->mappings[i];
        bool needs_room = with_stack_room && mapping->grows_down && mapping->start > room;
        ranges->items[ranges->count++] =
            (struct range){mapping->start - (needs_room ? room : 0), mapping->end};
    }
}

static int compare_ranges(const void *left, const void *right)
{
    uintptr_t first = ((const struct range *)left)->start;
    uintptr_t second = ((const struct range *)right)->start;
    return (first > second) - (first < second);
}

static void merge(struct ranges *ranges)
{
    qsort(ranges->items, ranges->count, sizeof(struct range), compare_ranges);
    size_t count = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct range range = ranges->items[i];
        if (count == 0 || range.start > ranges->items[count - 1].end) {
            ranges->items[count++] = range;
        } else if (range.end > ranges->items[count - 1].end) {
            ranges->items[count - 1].end = range.end;
        }
    }
    ranges->count = count;
}

void addresses_want(const Store__Image *image)
{
    add_ranges(&wanted, image, true);
    merge(&wanted);
}

static int move_libraries(uint64_t attempts, struct error *error)
{
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    if (attempts < ATTEMPTS_BY_CHANCE || attempts * LIBRARY_STEP_BYTES > stack.rlim_max) {
        return 0;
    }
    AUTO_FREE char *text = must_format("%" PRIu64, (uint64_t)stack.rlim_cur >> 10);
    stack.rlim_cur = attempts * LIBRARY_STEP_BYTES;
    setrlimit(RLIMIT_STACK, &stack);
    return setting_export(SETTING_RESTORER_STACK, text, error);
}

/* libc has taken that limit for the size of every thread's stack. */
void addresses_restore_stack_limit(void)
{
    uint64_t kib = setting_number(SETTING_RESTORER_STACK);
    setting_unset(SETTING_RESTORER_STACK);
    if (kib == 0) {
        return;
    }
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    bool is_unlimited = kib == RLIM_INFINITY >> 10;
    stack.rlim_cur = is_unlimited ? RLIM_INFINITY : kib << 10;
    setrlimit(RLIMIT_STACK, &stack);
    pthread_attr_t attributes;
    pthread_getattr_default_np(&attributes);
    pthread_attr_setstacksize(&attributes, is_unlimited ? MAX_COUNTED_STACK_ROOM : stack.rlim_cur);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

static int run_again(char **argv, struct range clash, struct error *error)
{
    uint64_t attempts = setting_number(SETTING_RESTORER_ATTEMPT) + 1;
    if (attempts >= MAX_ATTEMPTS) {
        return FAIL(error, EADDRINUSE,
                    "the addresses at %" PRIxPTR " are taken each time; is address randomisation "
                    "off on this node?",
                    clash.start);
    }
    AUTO_FREE char *text = must_format("%" PRIu64, attempts);
    int result = setting_export(SETTING_RESTORER_ATTEMPT, text, error);
    if (result < 0 || (result = move_libraries(attempts, error)) < 0) {
        return result;
    }
    personality((unsigned long)personality(0xffffffff) & ~(unsigned long)ADDR_NO_RANDOMIZE);
    execv("/proc/self/exe", argv);
    return error_from_errno(error, "cannot run %s again", argv[0]);
}

int addresses_reserve(char **argv, struct error *error)
{
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_AS, &limit);
    for (size_t i = 0; i < wanted.count; i++) {
        struct range range = wanted.items[i];
        void *start = mapping_make((void *)range.start, range.end - range.start, PROT_NONE,
                                   RESERVATION | MAP_FIXED_NOREPLACE, -1, 0);
        if (start == MAP_FAILED && errno != EEXIST) {
            wanted.count = i;
            return error_from_errno(error, "cannot reserve the program's addresses%s",
                                    limit.rlim_max == RLIM_INFINITY ? "" : " under this ulimit -v");
        }
        if (start != (void *)range.start) {
            wanted.count = i;
            return run_again(argv, range, error);
        }
    }
    setting_unset(SETTING_RESTORER_ATTEMPT);
    return 0;
}

void addresses_clear(void)
{
    for (size_t i = 0; i < wanted.count; i++) {
        struct range range = wanted.items[i];
        mapping_make((void *)range.start, range.end - range.start, PROT_NONE,
                     RESERVATION | MAP_FIXED, -1, 0);
    }
}

static void release(uintptr_t start, uintptr_t end)
{
    if (start < end) {
        munmap((void *)start, end - start);
    }
}

/* Each range that is used lies within one that was reserved. */
void addresses_release(const Store__Image *image)
{
    struct ranges used = {0};
    add_ranges(&used, image, false);
    merge(&used);
    size_t next = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        struct range rest = wanted.items[i];
        for (; next < used.count && used.items[next].start < rest.end; next++) {
            release(rest.start, used.items[next].start);
            rest.start = used.items[next].end;
        }
        release(rest.start, rest.end);
    }
    free(used.items);
    free(wanted.items);
    wanted = (struct ranges){0};
}
