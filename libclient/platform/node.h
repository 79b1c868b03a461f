/* What node this is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Equal in processes that have the same /dev/shm. Below 2^63, and never zero. */
uint64_t node_identity(void);

/* By the devices of NVIDIA's, AMD's and Intel's drivers. */
bool node_has_gpu(void);
