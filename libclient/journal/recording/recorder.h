/*
 * Makes entries. Each goes into the journal of every snapshot that lacks it, oldest first, so that
 * any one journal is enough for a restart, and one in the newest is in them all.
 *
 * It opens the program's files, and closing one drops the POSIX locks that the caller has on it. So
 * it runs in a task of its own: a helper (hooks/helper.h), or a snapshot's writer. It does not
 * allocate.
 */
#pragma once

#include <stdatomic.h>

#include "libclient/journal/core/entry.h"
#include "libclient/journal/core/journals.h"
#include "libclient/journal/core/leave.h"

#define TO_THE_END UINT64_MAX

struct recorder {
    /* Given. */
    const struct leave *leave;
    _Atomic uint64_t *progress_bytes; /* may be NULL */
    bool is_staging; /* what is new in a scratch place is to stay there, like a batch script's */
    /* For recorder_save_name(): a memory, which may forget, of entries that are durable. */
    bool (*was_synced)(uint64_t entry);
    void (*note_synced)(uint64_t entry);

    struct journal_list journals;
    bool has_added; /* or tried to */
    bool is_shared_only;
    struct path subject; /* of the latest entry */
    struct error error;
    struct path gap; /* the latest subject that some journal lacks; empty if there is none */
    struct error gap_cause;
    struct entry_buffer buffer;
};

/* What is about to become of whatever has a name now. */
enum fate {
    FATE_NONE,  /* nothing has it */
    FATE_MOVES, /* it keeps this name, or gets another that has an entry */
    FATE_GOES,
};

/* For the snapshots up to `newest`. */
int recorder_open(struct recorder *recorder, uint64_t newest);

/* Before the name is made, removed or replaced. `follows` says so of a link that leads nowhere. */
int recorder_save_name(struct recorder *recorder, int at, const char *path, enum fate fate,
                       bool follows);
/* Before a rename, with all that it moves. An exchange needs it in both directions. */
int recorder_save_move(struct recorder *recorder, int from_at, const char *from, int to_at,
                       const char *to, enum fate to_fate);

/*
 * Before bytes of a regular file change. Without a path, `at` is the file itself. Gives the length
 * that the file had at the instant, past which nothing need be saved: zero for one that is left
 * alone.
 */
int recorder_save_content(struct recorder *recorder, int at, const char *path, uint64_t start,
                          uint64_t end, uint64_t *old_length);

/* After a failure: marks the journals as lacking the subject. */
void recorder_note_gap(struct recorder *recorder);
