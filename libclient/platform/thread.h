/* Threads of the library's own. */
#pragma once

#include <pthread.h>
#include <stdint.h>

/* With every signal blocked: signals are the program's. Returns as pthread_create() does. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* As the kernel has them, past every hook: the caller's, and the whole process's in the kernel. */
uint64_t thread_cpu_ns(void);
uint64_t process_system_ns(void);
