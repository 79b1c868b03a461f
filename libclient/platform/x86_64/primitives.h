/* The primitives of x86-64 that must be inlined. Include machine.h, not this. */
#pragma once

#include <asm/prctl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

#define MACHINE_NAME "x86_64"
#define MACHINE_VDSO_PREFIX "__vdso_"
/* What glibc registers restartable sequences with. */
#define MACHINE_RSEQ_SIGNATURE 0x53053053
#define MACHINE_INLINE static inline __attribute__((always_inline))

MACHINE_INLINE uintptr_t machine_page_bytes(void)
{
    return 4096;
}

/* Returns a negative errno value on failure. Touches no thread-local data, errno included. */
MACHINE_INLINE long machine_syscall(long number, long first, long second, long third, long fourth)
{
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
}

MACHINE_INLINE long machine_syscall_of_six(long number, const long arguments[6])
{
    long fourth = arguments[3];
    long fifth = arguments[4];
    long sixth = arguments[5];
    register long r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = fifth;
    register long r9 __asm__("r9") = sixth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

MACHINE_INLINE uintptr_t machine_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer) : : "memory");
    return pointer;
}

/* `directly` is what machine_sets_thread_pointer_directly() said on this host. */
MACHINE_INLINE void machine_set_thread_pointer(uintptr_t pointer, bool directly)
{
    if (directly) {
        __asm__ volatile("wrfsbase %0" : : "r"(pointer) : "memory");
    } else {
        machine_syscall(SYS_arch_prctl, ARCH_SET_FS, (long)pointer, 0, 0);
    }
}

/* The kernel's name for the clock source that machine_cycles() reads. */
#define MACHINE_CYCLE_SOURCE "tsc"

MACHINE_INLINE uint64_t machine_cycles(void)
{
    return __builtin_ia32_rdtsc();
}
