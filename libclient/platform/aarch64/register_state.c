/*
 * The kernel takes back only a signal frame that has the thread's own vector lengths, and a program
 * may have sized its data by them. So a restart sets the lengths that the process had, or refuses.
 *
 * The keys that sign return addresses are new in every process, and cannot be set. So a process
 * that may be saved does without signing.
 */
#include "libclient/platform/register_state.h"

#include <sys/auxv.h>

#include "libclient/platform/machine.h"

/* Of prctl(), which older headers lack. */
enum {
    SET_SVE_LENGTH = 50,
    GET_SVE_LENGTH = 51,
    SET_ENABLED_KEYS = 60,
    GET_ENABLED_KEYS = 61,
    SET_SME_LENGTH = 63,
    GET_SME_LENGTH = 64,
    LENGTH_MASK = 0xffff,
    ADDRESS_KEYS = 0xf,
};

#define HAS_ADDRESS_SIGNING (1UL << 30)
#define SME_SHIFT 16
#define ZEROING_SHIFT 32

/* In bytes. Zero for a kind of vector that the processor lacks. */
static uint64_t call_for_length(long request, long length)
{
    long result = machine_syscall(SYS_prctl, request, length, 0, 0);
    return result < 0 ? 0 : (uint64_t)result & LENGTH_MASK;
}

/* How much one instruction clears. glibc chooses its memset() by it. */
static uint64_t zeroing_block_bytes(void)
{
    enum {
        LOG_OF_WORDS = 0xf,
        IS_FORBIDDEN = 0x10,
    };
    uint64_t description = 0;
    __asm__("mrs %0, dczid_el0" : "=r"(description));
    return description & IS_FORBIDDEN ? 0 : sizeof(uint32_t) << (description & LOG_OF_WORDS);
}

uint64_t register_state_prepare(void)
{
    return call_for_length(GET_SVE_LENGTH, 0) | call_for_length(GET_SME_LENGTH, 0) << SME_SHIFT |
           zeroing_block_bytes() << ZEROING_SHIFT;
}

int register_state_admit(uint64_t needs, struct error *error)
{
    const struct {
        const char *name;
        long request;
        uint64_t bytes;
    } vectors[] = {
        {"SVE", SET_SVE_LENGTH, needs & LENGTH_MASK},
        {"SME", SET_SME_LENGTH, (needs >> SME_SHIFT) & LENGTH_MASK},
    };
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++) {
        uint64_t bytes = vectors[i].bytes;
        if (bytes > 0 && call_for_length(vectors[i].request, (long)bytes) != bytes) {
            return REFUSE(error, ENOTSUP,
                          "it was taken with %s vectors of %u bits, which this node's processor "
                          "does not have",
                          vectors[i].name, (unsigned)bytes * 8);
        }
    }
    uint64_t block_bytes = needs >> ZEROING_SHIFT;
    if (block_bytes > 0 && block_bytes != zeroing_block_bytes()) {
        return REFUSE(error, ENOTSUP,
                      "it was taken on a processor that clears memory in blocks of %u bytes, which "
                      "this node's does not",
                      (unsigned)block_bytes);
    }
    bool has_signing = getauxval(AT_HWCAP) & HAS_ADDRESS_SIGNING;
    if (has_signing && machine_syscall(SYS_prctl, GET_ENABLED_KEYS, 0, 0, 0) < 0) {
        return REFUSE(error, ENOTSUP,
                      "this kernel cannot turn pointer authentication off, as 5.13 and later can");
    }
    return 0;
}

bool register_state_signs_addresses(void)
{
    return machine_syscall(SYS_prctl, GET_ENABLED_KEYS, 0, 0, 0) > 0;
}

struct frame_record {
    struct frame_record *outer;
    uintptr_t return_address;
};

/* The callers' return addresses are signed already, and nothing would take the signatures off. */
__attribute__((noinline, optimize("no-omit-frame-pointer"))) void register_state_stop_signing(void)
{
    if (!register_state_signs_addresses()) {
        return;
    }
    for (struct frame_record *frame = __builtin_frame_address(0); frame;
         frame = frame->outer > frame ? frame->outer : NULL) {
        register uintptr_t address __asm__("x30") = frame->return_address;
        __asm__("hint #7" : "+r"(address)); /* xpaclri */
        *(volatile uintptr_t *)&frame->return_address = address;
    }
    machine_syscall(SYS_prctl, SET_ENABLED_KEYS, ADDRESS_KEYS, 0, 0);
}

void register_state_note(void)
{
}

void register_state_wake(void)
{
}

unsigned register_state_era(void)
{
    return 0;
}

void register_state_adapt(ucontext_t *context, unsigned era)
{
    (void)context;
    (void)era;
}
