/*
 * For programs that work until they are told otherwise, and are saved and killed at any moment.
 * tests/restart/run.py gives the orders, as the target of a symbolic link.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * A collective, for the head of the main loop. On an order, every rank runs `check`, and rank 0
 * then prints "checked NUMBER". False once the order has been to stop, or if there is no driver.
 */
bool orders_follow(void (*check)(void));

/* Pseudo-random, and the same everywhere. */
uint64_t scramble(uint64_t value);

uint64_t monotonic_ns(void);
