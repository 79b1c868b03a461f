/*
 * The writer: a process that writes one rank's file. It comes from a bare clone() with no exit
 * signal, so the program's wait() and SIGCHLD never see it, and libc runs no fork handlers.
 *
 * A forked writer has a copy of the rank's memory, and the rank runs on. One that writes in place
 * shares that memory, and the rank stays frozen. Either way it runs on a stack in the arena, keeps
 * all its state there, and has its own descriptors, so it leaves the image as it found it.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "libclient/checkpoint/image/precopy.h"
#include "libclient/resources/core/scan.h"

enum writer_way {
    WAY_FORK, /* the program pays for each page that it then changes */
    WAY_COPY, /* it pays at once, and less for each: see precopy.h */
    WAY_IN_PLACE,
};

/* It must lie in the scan's arena, and so must the strings and the scan's error. */
struct writer {
    /* Given. */
    struct scan scan;
    const char *directory;
    struct spool_place place;
    int lock_fd;
    uint64_t snapshot;
    uint32_t rank;
    bool compresses;
    const char *previous_path; /* of a file to reuse chunks from, or NULL */
    Store__Part previous_part;
    Store__Part part; /* the writer adds to it */

    _Atomic uint64_t progress_bytes;
    bool is_in_place;
    uint64_t cpu_ns; /* that it has used, once the file is durable */

    /* The rest is writer.c's. */
    struct precopy precopy;
    uint64_t mapped_pages; /* that it should find */
    uint64_t oom_kills;    /* on this node, before it started */
    pid_t parent;
    pid_t pid;
    int news_fds[2];
    atomic_int result;
};

/*
 * With the threads frozen. Returns once they may run again. It writes in place if that is asked
 * for, or if a copy of the memory would lack some. Call writer_end() whatever the result.
 */
int writer_start(struct writer *writer, enum writer_way way, uint64_t deadline_ns);

/* Readable when the writer has ended. */
int writer_fd(const struct writer *writer);
/* Returns 1 when the file is durable, 0 while it is being written, or an error. */
int writer_poll(struct writer *writer);

/* Kills it if it still runs. False if it will not die: its arena must then be left alone. */
bool writer_end(struct writer *writer);
