/* PMIx's fence, with its flaw: it has no identity, so each rank's nth meets every other's nth. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "tests/sim/world.h"

void fence_reset(void);
void fence_enter(unsigned rank, uint64_t round, ProtobufCBinaryData blob);
bool fence_is_complete(unsigned rank);
/* What the rank last published, however long ago. */
ProtobufCBinaryData fence_read(unsigned publisher);
