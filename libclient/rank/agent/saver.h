/*
 * What the agent needs from whatever writes snapshots. checkpoint/saver.c implements it, and the
 * imager a part of it. Only the agent's thread calls these, except where it says otherwise.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/path.h"
#include "libclient/participant/actions.h"

/* Rank 0 fills this in and every rank gets a copy, so that they agree on where and as whom to
 * write. */
struct saver_ticket {
    uint8_t bytes[64];
};

struct saver_job {
    const char *directory;
    int rank;
    int ranks;
    int thread_level; /* that the MPI was initialised with */
};

enum capture_result {
    CAPTURE_FAILED, /* as a refusal, if the program holds something that would not restore */
    CAPTURE_STARTED,
    CAPTURE_RESTORED, /* this is a new process, and every descriptor of the agent's is gone */
};

struct saver {
    /*
     * On joining a job, a restored one too. Rank 0 goes first: it locks the directory and fills in
     * the ticket. Gives the snapshot that the process was restored from, or zero. A refusal means
     * that the job must not run.
     */
    int (*open)(const struct saver_job *job, struct saver_ticket *ticket, uint64_t *restored_from,
                struct error *error);

    /*
     * A collective after open(), on the same thread: finds a snapshot that the program is to
     * restore by itself. Returns false if the job must not run.
     */
    bool (*choose_start)(uint64_t *snapshot);

    /* Whether a capture would be refused now, and why. Asked every few seconds, while the program
     * runs. */
    bool (*find_blocker)(struct error *reason);
    /* One that an image would be refused for, and that may soon end. It allocates nothing. */
    bool (*has_young_child)(void);

    /* On the agent's thread, as it starts. */
    void (*adopt_thread)(void);
    /* Rank 0. */
    int (*prepare)(uint64_t *snapshot, struct error *error);

    /* With each order: whether the job is to be held or stopped. */
    void (*set_purpose)(bool stays_still);
    /* While the program still runs: does what will shorten its pause, until the deadline. */
    void (*prefault)(uint64_t deadline_ns);

    /* With each order: when its lease ends. The pause ends then, whatever the agent is stuck in. */
    void (*set_deadline)(uint64_t deadline_ns);
    /*
     * For an image: stops the other threads. Until the thaw the agent should need no lock and no
     * malloc(). If it blocks on one after all, the threads let themselves go.
     */
    int (*freeze)(struct error *error);
    bool (*is_frozen)(void);
    void (*thaw)(void);
    /* With the gate shut and the channels quiet. Returns again in each process restored from it. */
    enum capture_result (*capture)(uint64_t snapshot, struct error *error);

    /* Readable when poll_writer() has news, or -1 if it need not be waited for. */
    int (*writer_fd)(void);
    /* Returns 1 when the rank's file is durable, 0 while it is being written, or an error. */
    int (*poll_writer)(struct save_status *status, struct error *error);

    /* The processor time that the last snapshot took from this rank, beside its pause. */
    uint64_t (*background_ns)(void);

    /* Rank 0. */
    int (*commit)(uint64_t snapshot, Wire__SavedPart *const *parts, size_t count,
                  struct error *error);

    /* Ends the writer and removes what was not committed. Harmless when there is neither. */
    void (*abandon)(void);

    /* The job has been saved, and is about to exit. */
    void (*leave)(void);

    /* For the program's own files, from the thread of its callback. */
    int (*open_files)(uint64_t snapshot, struct path *path, struct error *error);
    int (*seal_files)(uint64_t snapshot, struct error *error);
    bool (*find_files)(uint64_t snapshot, struct path *path); /* false if this rank has none */
};
