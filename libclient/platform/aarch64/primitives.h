/* The primitives of AArch64 that must be inlined. Include machine.h, not this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MACHINE_NAME "aarch64"
#define MACHINE_VDSO_PREFIX "__kernel_"
/* What glibc registers restartable sequences with. */
#define MACHINE_RSEQ_SIGNATURE 0xd428bc00
#define MACHINE_INLINE static inline __attribute__((always_inline))

/* 4, 16 or 64 KiB, as the kernel was built. */
MACHINE_INLINE uintptr_t machine_page_bytes(void)
{
    return (uintptr_t)getpagesize();
}

/* Returns a negative errno value on failure. Touches no thread-local data, errno included. */
MACHINE_INLINE long machine_syscall_of_six(long number, const long arguments[6])
{
    const long copied[] = {arguments[0], arguments[1], arguments[2],
                           arguments[3], arguments[4], arguments[5]};
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = copied[0];
    register long x1 __asm__("x1") = copied[1];
    register long x2 __asm__("x2") = copied[2];
    register long x3 __asm__("x3") = copied[3];
    register long x4 __asm__("x4") = copied[4];
    register long x5 __asm__("x5") = copied[5];
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

MACHINE_INLINE long machine_syscall(long number, long first, long second, long third, long fourth)
{
    return machine_syscall_of_six(number, (const long[]){first, second, third, fourth, 0, 0});
}

MACHINE_INLINE uintptr_t machine_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer) : : "memory");
    return pointer;
}

MACHINE_INLINE void machine_set_thread_pointer(uintptr_t pointer, bool directly)
{
    (void)directly;
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(pointer) : "memory");
}

/* The kernel's name for the clock source that machine_cycles() reads. */
#define MACHINE_CYCLE_SOURCE "arch_sys_counter"

MACHINE_INLINE uint64_t machine_cycles(void)
{
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}
