#include "libclient/resources/process/clocks.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include "common/clock.h"
#include "common/memory.h"
#include "libclient/include/lower_half.h"
#include "libclient/platform/processor.h"
#include "libclient/rank/split/half.h"
#include "libclient/resources/core/module.h"
#include "libclient/resources/process/cpu_time.h"

#define CLOCK_COUNT (CLOCK_BOOTTIME + 1)
/* More than any kernel's vDSO takes. */
#define VDSO_REACH_BYTES 8192
/* Later times mean "never", and would overflow. */
#define LATEST_DEADLINE_S ((time_t)1 << 32)

typedef long vdso_function(long, long, long);

enum vdso_entry {
    VDSO_CLOCK_GETTIME,
    VDSO_CLOCK_GETRES,
    VDSO_GETTIMEOFDAY,
    VDSO_TIME,
    VDSO_GETCPU,
    VDSO_GETRANDOM,
    VDSO_ENTRY_COUNT,
};

static const struct {
    const char *name;
    long system_call;
} entries[VDSO_ENTRY_COUNT] = {
    [VDSO_CLOCK_GETTIME] = {MACHINE_VDSO_PREFIX "clock_gettime", SYS_clock_gettime},
    [VDSO_CLOCK_GETRES] = {MACHINE_VDSO_PREFIX "clock_getres", SYS_clock_getres},
    [VDSO_GETTIMEOFDAY] = {MACHINE_VDSO_PREFIX "gettimeofday", SYS_gettimeofday},
#ifdef SYS_time
    [VDSO_TIME] = {MACHINE_VDSO_PREFIX "time", SYS_time},
#else
    [VDSO_TIME] = {MACHINE_VDSO_PREFIX "time", -1}, /* then no vDSO has it either */
#endif
    [VDSO_GETCPU] = {MACHINE_VDSO_PREFIX "getcpu", SYS_getcpu},
    [VDSO_GETRANDOM] = {MACHINE_VDSO_PREFIX "getrandom", SYS_getrandom},
};

static const clockid_t continued_clocks[] = {
    CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW,      CLOCK_MONOTONIC_COARSE,
    CLOCK_BOOTTIME,  CLOCK_PROCESS_CPUTIME_ID,
};

static struct {
    uintptr_t first_vdso;
    void *first_entries[VDSO_ENTRY_COUNT];
    vdso_function *live_entries[VDSO_ENTRY_COUNT];
    int64_t saved_ns[CLOCK_COUNT];
    int64_t shifts_ns[CLOCK_COUNT]; /* the program's time, less the kernel's */
    atomic_uint restarts;
} clocks;

static THREAD_LOCAL volatile unsigned readings_under_way;
static THREAD_LOCAL struct deadline deadline;

static int64_t to_ns(struct timespec time)
{
    return time.tv_sec * (int64_t)NS_PER_S + time.tv_nsec;
}

static struct timespec from_ns(int64_t ns)
{
    return (struct timespec){ns / (int64_t)NS_PER_S, ns % (int64_t)NS_PER_S};
}

static int64_t shift_ns(unsigned clock)
{
    if (clock == CLOCK_THREAD_CPUTIME_ID) {
        return cpu_time_thread_shift_ns();
    }
    return clock < CLOCK_COUNT ? clocks.shifts_ns[clock] : 0;
}

static long relay(enum vdso_entry entry, long first, long second, long third)
{
    readings_under_way++;
    atomic_signal_fence(memory_order_seq_cst);
    vdso_function *live = clocks.live_entries[entry];
    long result = live ? live(first, second, third)
                       : machine_syscall(entries[entry].system_call, first, second, third, 0);
    int64_t shift = entry == VDSO_CLOCK_GETTIME && (int)result == 0 ? shift_ns((unsigned)first) : 0;
    if (shift != 0) {
        struct timespec *time = (struct timespec *)second;
        *time = from_ns(to_ns(*time) + shift);
    }
    atomic_signal_fence(memory_order_seq_cst);
    readings_under_way--;
    return result;
}

#define RELAY(name, entry)                                \
    static long name(long first, long second, long third) \
    {                                                     \
        return relay(entry, first, second, third);        \
    }

RELAY(relay_clock_gettime, VDSO_CLOCK_GETTIME)
RELAY(relay_clock_getres, VDSO_CLOCK_GETRES)
RELAY(relay_gettimeofday, VDSO_GETTIMEOFDAY)
RELAY(relay_time, VDSO_TIME)
RELAY(relay_getcpu, VDSO_GETCPU)

/* Its state belongs to one kernel, so the system call takes its place. */
static long relay_getrandom(long buffer, long size, long flags)
{
    return machine_syscall(SYS_getrandom, buffer, size, flags, 0);
}

static vdso_function *const relays[VDSO_ENTRY_COUNT] = {
    [VDSO_CLOCK_GETTIME] = relay_clock_gettime,
    [VDSO_CLOCK_GETRES] = relay_clock_getres,
    [VDSO_GETTIMEOFDAY] = relay_gettimeofday,
    [VDSO_TIME] = relay_time,
    [VDSO_GETCPU] = relay_getcpu,
    [VDSO_GETRANDOM] = relay_getrandom,
};

static void prepare(void)
{
    clocks.first_vdso = getauxval(AT_SYSINFO_EHDR);
    void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; vdso && i < VDSO_ENTRY_COUNT; i++) {
        clocks.first_entries[i] = dlsym(vdso, entries[i].name);
    }
}

bool clocks_are_being_read(uintptr_t instruction)
{
    return half_restarted ? readings_under_way > 0
                          : instruction - clocks.first_vdso < VDSO_REACH_BYTES;
}

static void note(struct scan *scan)
{
    (void)scan;
    for (size_t i = 0; i < COUNT_OF(continued_clocks); i++) {
        struct timespec now;
        clock_gettime(continued_clocks[i], &now);
        clocks.saved_ns[continued_clocks[i]] = to_ns(now);
    }
}

void clocks_find_vdso(const struct lower_half *lower)
{
    for (size_t i = 0; i < VDSO_ENTRY_COUNT; i++) {
        clocks.live_entries[i] = (vdso_function *)lower->vdso_symbol(entries[i].name);
    }
}

/* Should a jump be forbidden, the old code finds zeros for its data, and makes the system call. */
static void wake(void)
{
    bool is_redirected = clocks.first_entries[VDSO_CLOCK_GETTIME] != NULL;
    for (size_t i = 0; i < VDSO_ENTRY_COUNT; i++) {
        if (clocks.first_entries[i] && !machine_redirect(clocks.first_entries[i], relays[i])) {
            is_redirected = false;
        }
    }
    for (size_t i = 0; is_redirected && i < COUNT_OF(continued_clocks); i++) {
        clockid_t clock = continued_clocks[i];
        struct timespec now = {0};
        machine_syscall(SYS_clock_gettime, clock, (long)&now, 0, 0);
        clocks.shifts_ns[clock] = clocks.saved_ns[clock] - to_ns(now);
    }
    clocks.restarts++;
}

/* The process may be restored in the middle of this, too. */
static void translate_deadline(void)
{
    while (deadline.is_set) {
        unsigned restarts = clocks.restarts;
        int64_t ns = to_ns(deadline.programs) - clocks.shifts_ns[deadline.clock];
        deadline.kernels = from_ns(ns > 0 ? ns : 1);
        if (restarts == clocks.restarts) {
            return;
        }
    }
}

void clocks_revive_thread(void)
{
    translate_deadline();
}

const struct timespec *deadline_begin(struct deadline *outer, clockid_t clock,
                                      const struct timespec *time)
{
    *outer = deadline;
    bool may_shift =
        clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME || clock == CLOCK_PROCESS_CPUTIME_ID;
    if (!may_shift || !time || time->tv_sec < 0 || time->tv_sec > LATEST_DEADLINE_S ||
        time->tv_nsec < 0 || time->tv_nsec >= (long)NS_PER_S) {
        return time;
    }
    deadline = (struct deadline){.is_set = true, .clock = clock, .programs = *time};
    translate_deadline();
    return &deadline.kernels;
}

void deadline_end(const struct deadline *outer)
{
    deadline = *outer;
    translate_deadline();
}

const struct resource_module clocks_module = {
    .prepare = prepare,
    .note = note,
    .wake = wake,
};
