/*
 * Which ranks hold the same file or memory. Whoever has all the parts works that out and notes it
 * in them, so that a rank need not read them all.
 */
#pragma once

#include <stdbool.h>

#include "proto/snapshot.pb-c.h"

#define NO_OWNER_RANK UINT32_MAX

/* Once, for parts that protobuf-c has unpacked. False if there is no memory. */
bool holders_note(Store__Manifest *manifest);

/* The rank whose part says who rolls back the file with this key. */
uint32_t holders_registrar(const Store__Manifest *manifest, uint64_t key);
/* With that part read. NO_OWNER_RANK if no rank had the file open for writing. */
uint32_t holders_find_owner(const Store__Manifest *manifest, uint64_t key);
