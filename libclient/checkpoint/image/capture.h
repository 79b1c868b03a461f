/* One image: the moment at which it is taken, which is also where a restored process wakes up. */
#pragma once

#include "libclient/checkpoint/image/writer.h"
#include "libclient/rank/agent/saver.h"

/* In the first run, before MPI_Init. Fails if this system cannot take images. */
int capture_prepare(struct error *error);

/* Freezes the other threads, and flushes what they have written. freezer_thaw() ends it. */
int capture_freeze(struct error *error);

/* Then: fills in the rest of the writer's image, and starts the writer. An error is in its scan. */
enum capture_result capture_process(struct writer *writer, enum writer_way way);
