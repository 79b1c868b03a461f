#include "libclient/platform/processor.h"

#include <cpuid.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/memory.h"
#include "libclient/platform/glibc.h"

#define HWCAP2_WRFSBASE 2

static const uint8_t syscall_instruction[] = {0x0f, 0x05};

bool machine_sets_thread_pointer_directly(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_WRFSBASE;
}

enum cpuid_register {
    EAX,
    EBX,
    ECX,
    EDX
};

/* The register state that the kernel must also have switched on. */
#define STATE_AVX 0x6U
#define STATE_AVX512 0xe6U
#define STATE_AMX 0x60000U

/* The names are stored in snapshots, and are those of /proc/cpuinfo. */
static const struct feature {
    const char *name;
    unsigned leaf;
    unsigned subleaf;
    enum cpuid_register in;
    unsigned bit;
    unsigned state;
} features[] = {
    {"pni", 1, 0, ECX, 0, 0},
    {"pclmulqdq", 1, 0, ECX, 1, 0},
    {"ssse3", 1, 0, ECX, 9, 0},
    {"fma", 1, 0, ECX, 12, STATE_AVX},
    {"sse4_1", 1, 0, ECX, 19, 0},
    {"sse4_2", 1, 0, ECX, 20, 0},
    {"movbe", 1, 0, ECX, 22, 0},
    {"popcnt", 1, 0, ECX, 23, 0},
    {"aes", 1, 0, ECX, 25, 0},
    {"avx", 1, 0, ECX, 28, STATE_AVX},
    {"f16c", 1, 0, ECX, 29, STATE_AVX},
    {"rdrand", 1, 0, ECX, 30, 0},
    {"bmi1", 7, 0, EBX, 3, 0},
    {"avx2", 7, 0, EBX, 5, STATE_AVX},
    {"bmi2", 7, 0, EBX, 8, 0},
    {"rtm", 7, 0, EBX, 11, 0},
    {"avx512f", 7, 0, EBX, 16, STATE_AVX512},
    {"avx512dq", 7, 0, EBX, 17, STATE_AVX512},
    {"adx", 7, 0, EBX, 19, 0},
    {"avx512ifma", 7, 0, EBX, 21, STATE_AVX512},
    {"avx512cd", 7, 0, EBX, 28, STATE_AVX512},
    {"sha_ni", 7, 0, EBX, 29, 0},
    {"avx512bw", 7, 0, EBX, 30, STATE_AVX512},
    {"avx512vl", 7, 0, EBX, 31, STATE_AVX512},
    {"avx512vbmi", 7, 0, ECX, 1, STATE_AVX512},
    {"avx512_vbmi2", 7, 0, ECX, 6, STATE_AVX512},
    {"gfni", 7, 0, ECX, 8, 0},
    {"vaes", 7, 0, ECX, 9, STATE_AVX},
    {"vpclmulqdq", 7, 0, ECX, 10, STATE_AVX},
    {"avx512_vnni", 7, 0, ECX, 11, STATE_AVX512},
    {"avx512_vpopcntdq", 7, 0, ECX, 14, STATE_AVX512},
    {"avx512_fp16", 7, 0, EDX, 23, STATE_AVX512},
    {"amx_tile", 7, 0, EDX, 24, STATE_AMX},
    {"avx_vnni", 7, 1, EAX, 4, STATE_AVX},
    {"avx512_bf16", 7, 1, EAX, 5, STATE_AVX512},
    {"xsavec", 0xd, 1, EAX, 1, STATE_AVX},
    {"abm", 0x80000001, 0, ECX, 5, 0},
    {"fma4", 0x80000001, 0, ECX, 16, STATE_AVX},
};
_Static_assert(COUNT_OF(features) <= MACHINE_MAX_FEATURES, "too many features");

static bool cpuid_has(const struct feature *feature)
{
    unsigned words[4] = {0};
    __get_cpuid_count(feature->leaf, feature->subleaf, &words[EAX], &words[EBX], &words[ECX],
                      &words[EDX]);
    return (words[feature->in] >> feature->bit) & 1;
}

size_t machine_list_features(const char *names[MACHINE_MAX_FEATURES])
{
    static const struct feature has_xgetbv = {"osxsave", 1, 0, ECX, 27, 0};
    unsigned state = 0;
    if (cpuid_has(&has_xgetbv)) {
        __asm__("xgetbv" : "=a"(state) : "c"(0) : "edx");
    }
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        if (cpuid_has(&features[i]) && (state & features[i].state) == features[i].state) {
            names[count++] = features[i].name;
        }
    }
    return count;
}

static bool write_code(uint8_t *place, const uint8_t *code, size_t code_bytes)
{
    uintptr_t start = (uintptr_t)place & ~(machine_page_bytes() - 1);
    long size = (long)((uintptr_t)place + code_bytes - start);
    if (machine_syscall(SYS_mprotect, (long)start, size, PROT_READ | PROT_WRITE | PROT_EXEC, 0) <
        0) {
        return false;
    }
    memcpy(place, code, code_bytes);
    machine_syscall(SYS_mprotect, (long)start, size, PROT_READ | PROT_EXEC, 0);
    return true;
}

/*
 * The short jump leaves alone the place where a system call's stub comes back from the kernel. A
 * signal's handler that is running may well have interrupted it there.
 */
bool machine_redirect(void *from, const void *to)
{
    uint8_t near[] = {0xe9, 0, 0, 0, 0}; /* jmp to */
    intptr_t distance = (intptr_t)to - ((intptr_t)from + (intptr_t)sizeof near);
    if (distance == (int32_t)distance) {
        memcpy(near + 1, &(int32_t){(int32_t)distance}, sizeof(int32_t));
        return write_code(from, near, sizeof near);
    }
    uint8_t far[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* mov $to, %rax; jmp *%rax */
    memcpy(far + 2, &to, sizeof to);
    return write_code(from, far, sizeof far);
}

void *machine_call_from_nowhere(void *(*function)(const char *, int), const char *text, int number)
{
    static const uint8_t code[] = {
        0x48, 0x83, 0xec, 0x08, /* sub $8, %rsp */
        0xff, 0xd2,             /* call *%rdx */
        0x48, 0x83, 0xc4, 0x08, /* add $8, %rsp */
        0xc3,                   /* ret */
    };
    void *page =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) {
        return NULL;
    }
    memcpy(page, code, sizeof code);
    void *(*relay)(const char *, int, void *(*)(const char *, int)) = page;
    bool may_run = mprotect(page, sizeof code, PROT_READ | PROT_EXEC) == 0;
    void *result = may_run ? relay(text, number, function) : NULL;
    munmap(page, sizeof code);
    return result;
}

void (*const machine_signal_return)(void) = NULL;

uintptr_t context_instruction(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
}

uintptr_t context_stack(const ucontext_t *context)
{
    return (uintptr_t)context->uc_mcontext.gregs[REG_RSP];
}

/* The instruction leaves the address that follows it in RCX. */
static bool last_call_ends_at(const ucontext_t *context, uintptr_t end)
{
    const uint8_t *call = (const uint8_t *)end - sizeof syscall_instruction;
    return (uintptr_t)context->uc_mcontext.gregs[REG_RCX] == end &&
           call[0] == syscall_instruction[0] && call[1] == syscall_instruction[1];
}

bool context_call_has_returned(const ucontext_t *context)
{
    return last_call_ends_at(context, context_instruction(context));
}

bool context_call_was_interrupted(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_RAX] == -EINTR && context_call_has_returned(context);
}

long context_restarting_call(const ucontext_t *context)
{
    return last_call_ends_at(context, context_instruction(context) + sizeof syscall_instruction)
               ? (long)context->uc_mcontext.gregs[REG_RAX]
               : -1;
}

enum {
    REACH_BYTES = 24,
    MOST_FRAME_BYTES = 256,
};

static long if_among(uint64_t number, const long *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (number == (uint64_t)numbers[i]) {
            return numbers[i];
        }
    }
    return -1;
}

/* The one of `numbers` that is moved to %eax shortly before `end`, or -1. */
static long number_named_before(const uint8_t *end, const long *numbers, size_t count)
{
    enum {
        MOVE_TO_EAX = 0xb8
    };
    long number = -1;
    for (const uint8_t *at = end - 1 - sizeof(uint32_t); number < 0 && at >= end - REACH_BYTES;
         at--) {
        uint32_t operand = 0;
        memcpy(&operand, at + 1, sizeof operand);
        number = *at == MOVE_TO_EAX ? if_among(operand, numbers, count) : -1;
    }
    return number;
}

/* The word of a frame that is loaded into the register shortly before `end`, or NULL. */
static const uintptr_t *slot_loaded_before(const uint8_t *end, uint8_t register_code,
                                           uintptr_t stack, uintptr_t frame)
{
    const uint8_t from_stack[] = {0x48, 0x8b, 0x44 | register_code << 3, 0x24};
    const uint8_t from_frame[] = {0x48, 0x8b, 0x45 | register_code << 3};
    for (const uint8_t *at = end - sizeof from_stack; at >= end - REACH_BYTES; at--) {
        if (memcmp(at, from_stack, sizeof from_stack) == 0) {
            return (const uintptr_t *)(stack + at[sizeof from_stack]);
        }
        if (memcmp(at, from_frame, sizeof from_frame) == 0 && frame - stack < MOST_FRAME_BYTES) {
            return (const uintptr_t *)(frame + at[sizeof from_frame]);
        }
    }
    return NULL;
}

/*
 * Since 2.41, glibc makes all calls that can be cancelled in one function, which gets the number on
 * the stack. It loads that for the call itself, or for a helper that has no frame. The stack cannot
 * be searched instead, because its padding holds the numbers of earlier calls.
 */
static const uintptr_t *find_number_on_stack(const ucontext_t *context)
{
    enum {
        CODE_OF_RAX = 0,
        CODE_OF_RSI = 6,
    };
    if (!glibc_has_code_at(context_instruction(context))) {
        return NULL;
    }
    uintptr_t stack = context_stack(context);
    uintptr_t frame = (uintptr_t)context->uc_mcontext.gregs[REG_RBP];
    const uint8_t *call =
        (const uint8_t *)context_instruction(context) - sizeof syscall_instruction;
    const uintptr_t *slot = slot_loaded_before(call, CODE_OF_RAX, stack, frame);
    uintptr_t caller = *(const uintptr_t *)stack;
    if (!slot && glibc_has_code_at(caller) && glibc_has_code_at(caller - REACH_BYTES)) {
        slot =
            slot_loaded_before((const uint8_t *)caller, CODE_OF_RSI, stack + sizeof caller, frame);
    }
    /* Such an argument lies just above the return address. */
    return slot && glibc_has_code_at(slot[-1]) ? slot : NULL;
}

long context_guess_call(const ucontext_t *context, const long *numbers, size_t count)
{
    uintptr_t instruction = context_instruction(context);
    const uint8_t *call = (const uint8_t *)instruction - sizeof syscall_instruction;
    long number = number_named_before(call, numbers, count);
    const uintptr_t *slot = number < 0 ? find_number_on_stack(context) : NULL;
    return slot ? if_among(*slot, numbers, count) : number;
}

bool context_may_be_call(const ucontext_t *context, long number)
{
    return context_guess_call(context, &number, 1) >= 0 || !find_number_on_stack(context);
}

static const int argument_registers[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};

long context_call_argument(const ucontext_t *context, size_t index)
{
    return (long)context->uc_mcontext.gregs[argument_registers[index]];
}

void context_set_call_argument(ucontext_t *context, size_t index, long value)
{
    context->uc_mcontext.gregs[argument_registers[index]] = value;
}

bool context_recover_arguments(ucontext_t *context, const long *foreseen, bool is_in_libc)
{
    (void)context;
    (void)foreseen;
    (void)is_in_libc;
    return true;
}

void context_repeat_call(ucontext_t *context, long number)
{
    context->uc_mcontext.gregs[REG_RAX] = number;
    context->uc_mcontext.gregs[REG_RIP] -= (greg_t)sizeof syscall_instruction;
}

void context_divert(ucontext_t *context, void (*function)(void *), void *argument)
{
    enum {
        STACK_ALIGNMENT = 16,
        DIRECTION_FLAG = 1 << 10,
    };
    greg_t *registers = context->uc_mcontext.gregs;
    /* As after a call, which has pushed an address, and at which the x87 stack is empty. */
    registers[REG_RSP] = (registers[REG_RSP] & -STACK_ALIGNMENT) - (greg_t)sizeof(void *);
    registers[REG_RIP] = (greg_t)function;
    registers[REG_RDI] = (greg_t)argument;
    registers[REG_EFL] &= ~DIRECTION_FLAG;
    context->uc_mcontext.fpregs->ftw = 0;
}
