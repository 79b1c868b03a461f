#include "libclient/platform/processor.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>

#include "common/memory.h"
#include "libclient/platform/aarch64/waits.h"

#define SYSTEM_CALL 0xd4000001U
#define BRANCH 0x14000000U
#define BRANCH_OFFSET_MASK 0x03ffffffU
#define BRANCH_REACH_BYTES ((intptr_t)128 << 20)
#define CALL_NUMBER_REGISTER 8
#define LINK_REGISTER 30

bool machine_sets_thread_pointer_directly(void)
{
    return true;
}

/* The names are stored in snapshots, and are those of /proc/cpuinfo. The bits are the kernel's. */
static const struct feature {
    const char *name;
    unsigned long word;
    unsigned bit;
} features[] = {
    {"aes", AT_HWCAP, 3},        {"pmull", AT_HWCAP, 4},       {"sha1", AT_HWCAP, 5},
    {"sha2", AT_HWCAP, 6},       {"crc32", AT_HWCAP, 7},       {"atomics", AT_HWCAP, 8},
    {"fphp", AT_HWCAP, 9},       {"asimdhp", AT_HWCAP, 10},    {"asimdrdm", AT_HWCAP, 12},
    {"jscvt", AT_HWCAP, 13},     {"fcma", AT_HWCAP, 14},       {"lrcpc", AT_HWCAP, 15},
    {"sha3", AT_HWCAP, 17},      {"sm3", AT_HWCAP, 18},        {"sm4", AT_HWCAP, 19},
    {"asimddp", AT_HWCAP, 20},   {"sha512", AT_HWCAP, 21},     {"sve", AT_HWCAP, 22},
    {"asimdfhm", AT_HWCAP, 23},  {"uscat", AT_HWCAP, 25},      {"ilrcpc", AT_HWCAP, 26},
    {"flagm", AT_HWCAP, 27},     {"sve2", AT_HWCAP2, 1},       {"sveaes", AT_HWCAP2, 2},
    {"svepmull", AT_HWCAP2, 3},  {"svebitperm", AT_HWCAP2, 4}, {"svesha3", AT_HWCAP2, 5},
    {"frint", AT_HWCAP2, 8},     {"svei8mm", AT_HWCAP2, 9},    {"svef32mm", AT_HWCAP2, 10},
    {"svef64mm", AT_HWCAP2, 11}, {"svebf16", AT_HWCAP2, 12},   {"i8mm", AT_HWCAP2, 13},
    {"bf16", AT_HWCAP2, 14},     {"rng", AT_HWCAP2, 16},       {"sme", AT_HWCAP2, 23},
    {"sme2", AT_HWCAP2, 37},     {"mops", AT_HWCAP2, 43},
};
_Static_assert(COUNT_OF(features) <= MACHINE_MAX_FEATURES, "too many features");

size_t machine_list_features(const char *names[MACHINE_MAX_FEATURES])
{
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if ((getauxval(features[i].word) >> features[i].bit) & 1) {
            names[count++] = features[i].name;
        }
    }
    return count;
}

static bool write_code(void *place, const void *code, size_t size)
{
    uintptr_t start = (uintptr_t)place & ~(machine_page_bytes() - 1);
    long span = (long)((uintptr_t)place + size - start);
    if (machine_syscall(SYS_mprotect, (long)start, span, PROT_READ | PROT_WRITE | PROT_EXEC, 0) <
        0) {
        return false;
    }
    memcpy(place, code, size);
    /* The compiler's function for this remembers the caches of the node that the job began on. */
    for (char *word = place; word < (char *)place + size; word += sizeof(uint32_t)) {
        __asm__ volatile("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb"
                         :
                         : "r"(word)
                         : "memory");
    }
    machine_syscall(SYS_mprotect, (long)start, span, PROT_READ | PROT_EXEC, 0);
    return true;
}

/* A function may be as short as one instruction, which cannot reach far. So it goes by way of this.
 */
struct veneer {
    uint32_t code[2];
    const void *target;
};

static bool is_in_reach(uintptr_t from, uintptr_t to)
{
    intptr_t distance = (intptr_t)(to - from);
    return distance > -BRANCH_REACH_BYTES && distance < BRANCH_REACH_BYTES;
}

static struct veneer *map_page_near(uintptr_t address)
{
    const intptr_t step = (intptr_t)machine_page_bytes();
    uintptr_t page = address & ~(machine_page_bytes() - 1);
    for (intptr_t turn = 2; turn / 2 * step < BRANCH_REACH_BYTES - step; turn++) {
        intptr_t distance = turn / 2 * (turn % 2 ? -step : step);
        const long arguments[] = {(long)page + distance,
                                  step,
                                  PROT_READ,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
                                  -1,
                                  0};
        if (machine_syscall_of_six(SYS_mmap, arguments) == arguments[0]) {
            return (struct veneer *)arguments[0];
        }
    }
    return NULL;
}

static struct veneer *find_veneer(uintptr_t from, const void *to)
{
    enum {
        MOST_VENEERS = 16
    };
    /* One page for libc, and one for the vDSO if that is far from it. */
    static struct veneer *pages[2];
    struct veneer **page =
        !pages[0] || is_in_reach(from, (uintptr_t)pages[0]) ? &pages[0] : &pages[1];
    if (!*page || !is_in_reach(from, (uintptr_t)*page)) {
        *page = map_page_near(from);
    }
    struct veneer *veneers = *page;
    const struct veneer wanted = {{0x58000050, 0xd61f0200}, to}; /* ldr x16, target; br x16 */
    for (struct veneer *veneer = veneers; veneers && veneer < veneers + MOST_VENEERS; veneer++) {
        if (veneer->target == to ||
            (!veneer->target && write_code(veneer, &wanted, sizeof wanted))) {
            return veneer;
        }
    }
    return NULL;
}

bool machine_redirect(void *from, const void *to)
{
    const struct veneer *veneer = find_veneer((uintptr_t)from, to);
    uint32_t words = (uint32_t)(((uintptr_t)veneer - (uintptr_t)from) / sizeof(uint32_t));
    uint32_t branch = BRANCH | (words & BRANCH_OFFSET_MASK);
    return veneer && write_code(from, &branch, sizeof branch);
}

void *machine_call_from_nowhere(void *(*function)(const char *, int), const char *text, int number)
{
    static const uint32_t code[] = {
        0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
        0xd63f0040, /* blr x2 */
        0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
        0xd65f03c0, /* ret */
    };
    void *page = mmap(NULL, sizeof code, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return NULL;
    }
    void *(*relay)(const char *, int, void *(*)(const char *, int)) = page;
    void *result = write_code(page, code, sizeof code) ? relay(text, number, function) : NULL;
    munmap(page, sizeof code);
    return result;
}

/* Unwinders know these two instructions, if nothing describes them or the one before. */
__asm__(".text\n"
        ".p2align 2\n"
        "    nop\n"
        ".hidden return_from_signal\n"
        "return_from_signal:\n"
        "    mov x8, #139\n"
        "    svc #0\n");
__attribute__((visibility("hidden"))) void return_from_signal(void);

/* The kernel's own lies in the vDSO, which a later restart does not bring back. */
void (*const machine_signal_return)(void) = return_from_signal;

uintptr_t context_instruction(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

uintptr_t context_stack(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

static long call_number(const ucontext_t *context)
{
    return (long)context->uc_mcontext.regs[CALL_NUMBER_REGISTER];
}

static long find_call(const ucontext_t *context, const long *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (numbers[i] == call_number(context)) {
            return numbers[i];
        }
    }
    return -1;
}

bool context_call_has_returned(const ucontext_t *context)
{
    const uint32_t *next = (const uint32_t *)context_instruction(context);
    unsigned char state = 0;
    uintptr_t page_before = (uintptr_t)next - machine_page_bytes();
    bool has_predecessor = (uintptr_t)next % machine_page_bytes() != 0 ||
                           machine_syscall(SYS_mincore, (long)page_before, 1, (long)&state, 0) == 0;
    return has_predecessor && next[-1] == SYSTEM_CALL;
}

bool context_call_was_interrupted(const ucontext_t *context)
{
    return (long)context->uc_mcontext.regs[0] == -EINTR && context_call_has_returned(context);
}

/* A call that is yet to be made looks the same, so only those count in which a thread may rest. */
long context_restarting_call(const ucontext_t *context)
{
    static const long waits[] = {SYS_futex,   SYS_read,  SYS_recvfrom, SYS_recvmsg, SYS_accept,
                                 SYS_accept4, SYS_ppoll, SYS_pselect6, SYS_ioctl,   SYS_wait4};
    bool is_at_call = *(const uint32_t *)context_instruction(context) == SYSTEM_CALL;
    return is_at_call ? find_call(context, waits, COUNT_OF(waits)) : -1;
}

long context_guess_call(const ucontext_t *context, const long *numbers, size_t count)
{
    return find_call(context, numbers, count);
}

bool context_may_be_call(const ucontext_t *context, long number)
{
    return call_number(context) == number;
}

long context_call_argument(const ucontext_t *context, size_t index)
{
    return (long)context->uc_mcontext.regs[index];
}

void context_set_call_argument(ucontext_t *context, size_t index, long value)
{
    context->uc_mcontext.regs[index] = (unsigned long)value;
}

/* The call's result has taken the place of its first argument. */
bool context_recover_arguments(ucontext_t *context, const long *foreseen, bool is_in_libc)
{
    /* Whoever waits on a futex must expect to be woken for nothing, and then waits again. */
    if (call_number(context) == SYS_futex) {
        context_set_call_argument(context, 0, 0);
        return false;
    }
    long first = CLOCK_MONOTONIC; /* which is as good as any, for a span of time */
    bool is_known = foreseen != NULL;
    if (foreseen) {
        first = foreseen[0];
    } else if (is_in_libc) {
        is_known = waits_find_first_argument(call_number(context), context_stack(context), &first);
    }
    is_known |= call_number(context) == SYS_clock_nanosleep &&
                !(context_call_argument(context, 1) & TIMER_ABSTIME);
    if (is_known) {
        context_set_call_argument(context, 0, first);
    }
    return is_known;
}

void context_repeat_call(ucontext_t *context, long number)
{
    context->uc_mcontext.regs[CALL_NUMBER_REGISTER] = (unsigned long)number;
    context->uc_mcontext.pc -= sizeof(uint32_t);
}

void context_divert(ucontext_t *context, void (*function)(void *), void *argument)
{
    enum {
        STACK_ALIGNMENT = 16,
        BRANCH_TYPE_BITS = 3 << 10,
    };
    mcontext_t *registers = &context->uc_mcontext;
    registers->sp &= -(unsigned long)STACK_ALIGNMENT;
    registers->pc = (uintptr_t)function;
    registers->regs[0] = (uintptr_t)argument;
    registers->regs[LINK_REGISTER] = 0;
    registers->pstate &= ~(unsigned long)BRANCH_TYPE_BITS;
}
