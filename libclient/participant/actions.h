/*
 * What a participant asks of the rank around it. The agent implements these, and so does the
 * simulator. An action never calls back into the participant, and never waits for another rank.
 */
#pragma once

#include <stddef.h>

#include "libclient/participant/task.h"
#include "proto/round.pb-c.h"

enum {
    WAIT_FOR_LIMIT = 64
};

/* The program's threads at one moment. */
struct thread_counts {
    unsigned parked;
    unsigned aligning;
    unsigned in_collective;
    unsigned abandonable; /* of those, the ones whose call a restart could make anew */
    unsigned busy;        /* inside, and not parked */
};

/* Between two readings, these tell a rank that is blocked from one that computes. */
struct activity_counts {
    uint64_t moves;
    uint64_t idle_polls;
};

struct rank_set {
    size_t count;
    uint32_t ranks[WAIT_FOR_LIMIT];
};

/* What is known of whom the rank waits for, from the surest to the vaguest. */
struct wait_for_clues {
    struct rank_set named; /* by the calls that threads are in */
    int tested;            /* by the last poll in vain since the last reading; negative for none */
    struct rank_set peers; /* all that it has talked to; empty if they are too many */
};

struct save_status {
    uint64_t written_bytes;
    uint64_t total_bytes;
    Wire__SavedPart part; /* once done; its entry is valid until the next capture */
};

/* What the rank adds to a report. */
enum report_contents {
    REPORT_PLAIN,
    REPORT_COLLECTIVES,
    REPORT_BOOKMARK,
    REPORT_BLOBS, /* of the publishers that the fence's order named */
};

/* `rank` is whatever the participant was made with. */
struct participant_actions {
    /* The daemon. A report fails only for its contents: a lost daemon is an event of its own. */
    int (*send_report)(void *rank, Wire__Report *report, enum report_contents contents,
                       struct error *error);
    void (*send_progress)(void *rank, Wire__SaveProgress *progress);

    /* What the program is doing. */
    bool (*find_blocker)(void *rank, bool saving, struct error *reason);
    bool (*is_behind)(void *rank);
    struct thread_counts (*count_threads)(void *rank);
    struct activity_counts (*count_activity)(void *rank);
    void (*read_wait_for)(void *rank, struct wait_for_clues *clues);
    bool (*uses_safepoints)(void *rank);
    bool (*has_callback)(void *rank);
    /* One that an image cannot hold, and that may soon end. Also asked while threads are frozen. */
    bool (*has_young_child)(void *rank);
    uint64_t (*paused_ns)(void *rank);

    /* The gate. */
    void (*begin_round)(void *rank, uint64_t round);
    /* Past it, the threads open the gate themselves. False if they already have. */
    bool (*renew_lease)(void *rank, uint64_t deadline_ns);
    void (*begin_aligning)(void *rank, const Wire__Order *order);
    /* With `abandons`, an abandonable collective counts as not entered until the gate opens. */
    void (*shut_gate)(void *rank, bool abandons);
    /* Also leaves a fence that is still open. */
    void (*open_gate)(void *rank);

    /* Delegated tasks. */
    void (*assign_task)(void *rank, const struct delegated_task *task);
    enum task_state (*check_task)(void *rank, struct delegated_task *task);
    /* Returns true once no thread is at it. */
    bool (*dismiss_task)(void *rank);
    void (*note_quiescent)(void *rank);

    /* The fence. Polling gives 1 once it is complete, 0 until then, or an error. */
    int (*enter_fence)(void *rank, const Wire__Order *order, struct error *error);
    int (*poll_fence)(void *rank, struct error *error);

    /* The snapshot. */
    bool (*has_directory)(void *rank);
    int (*prepare)(void *rank, uint64_t *snapshot, struct error *error);
    /* Returns the time at which it ended. */
    uint64_t (*prefault)(void *rank, uint64_t deadline_ns);
    /* Stops every thread, wherever it is, and flushes what it has written. */
    int (*freeze)(void *rank, struct error *error);
    /* False if the threads have had to let themselves go. */
    bool (*is_frozen)(void *rank);
    void (*thaw)(void *rank);
    /* Its outcome comes as an event, since it takes long, and may end in another process. */
    void (*begin_capture)(void *rank, uint64_t snapshot);
    /* Gives 1 once the rank's part is durable, 0 until then, or an error. */
    int (*poll_writer)(void *rank, struct save_status *status, struct error *error);
    int (*commit)(void *rank, const Wire__Order *order, struct error *error);
    /* Ends the writer, and removes what was not committed. */
    void (*abandon)(void *rank);
    void (*exit)(void *rank, uint64_t round);
};
