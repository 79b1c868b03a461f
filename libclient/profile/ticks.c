#include "libclient/profile/ticks.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define CLOCK_SOURCE_FILE "/sys/devices/system/clocksource/clocksource0/current_clocksource"

bool ticks_are_cycles;

struct reading {
    uint64_t ticks;
    uint64_t ns;
};

static struct reading origin;
static double ns_per_tick = 1;

/* The kernel takes the counter only if its rate is constant, and the same on every processor. */
static bool kernel_trusts_counter(void)
{
    char source[32] = "";
    int fd = open(CLOCK_SOURCE_FILE, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    bool is_read = read(fd, source, sizeof source - 1) > 0;
    close(fd);
    return is_read && strcmp(source, MACHINE_CYCLE_SOURCE "\n") == 0;
}

/* The closest of a few tries, since the thread may lose its processor between the two clocks. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t least_gap_ns = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before_ns = clock_now_ns();
        struct reading reading = {.ticks = ticks_now()};
        reading.ns = clock_now_ns();
        if (reading.ns - before_ns < least_gap_ns) {
            least_gap_ns = reading.ns - before_ns;
            best = reading;
        }
    }
    return best;
}

void ticks_choose(void)
{
    ticks_are_cycles = kernel_trusts_counter();
    origin = read_both();
}

void ticks_calibrate(void)
{
    struct reading now = read_both();
    if (now.ticks > origin.ticks) {
        ns_per_tick = (double)(now.ns - origin.ns) / (double)(now.ticks - origin.ticks);
    }
}

uint64_t ticks_to_ns(uint64_t ticks)
{
    return (uint64_t)((double)ticks * ns_per_tick);
}
