/*
 * How a rank was started: what tells one job's snapshots from another's. `ckptctl exec` passes it
 * on in the environment, since a wrapper script may stand between it and the MPI program.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LAUNCH_VARIABLE "CKPTD_LAUNCH"
#define LAUNCH_STREAMS 3

struct launch {
    char *command; /* for people to read */
    char *directory;
    uint64_t command_hash;
    uint64_t directory_hash;
    /* Stand for the files that the launcher gave as standard streams. */
    uint64_t streams[LAUNCH_STREAMS];
};

/* Of this process, were it to run `argv` now. */
struct launch launch_describe(char *const *argv);

/* The value for LAUNCH_VARIABLE. The caller frees it. */
char *launch_encode(const struct launch *launch);
/* False if `text` is NULL, or is not from launch_encode(). */
bool launch_decode(const char *text, struct launch *launch);

void launch_clear(struct launch *launch);

/* Stands for the file that `fd` refers to. Zero only if it is closed. */
uint64_t launch_stream_identity(int fd);

/* This process's rank, as the launcher's variables have it before MPI_Init. Zero without them. */
uint32_t launch_rank(void);
