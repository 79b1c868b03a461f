/*
 * The rank's state with its daemon: who it is, and the connection, which is made again whenever
 * it is lost. Only the agent uses it, or the thread that joins the job before the agent starts.
 */
#pragma once

#include <stdbool.h>

#include "libclient/rank/agent/locate.h"
#include "libclient/rank/agent/saver.h"
#include "libclient/rank/gate/transport.h"

/* What a rank needs in order to take part. The pointers outlive the job. */
struct rank_setup {
    int rank;
    int ranks;
    int thread_level;
    bool may_fence; /* false if the transport makes its own use of PMIx fences */
    const struct transport *transport;
    const struct saver *saver;
};

struct session {
    struct rank_setup setup;
    uint8_t key[JOB_KEY_SIZE];
    bool several_nodes;
    bool coordinator;
    Wire__Rendezvous *rendezvous; /* owned; NULL on one node */

    bool has_directory;         /* false if the job is only ever quiesced */
    struct error saver_failure; /* why it cannot be saved there after all, or empty */
    struct error saver_blocker; /* what the saver last found in the way, or empty */
    bool is_broken;             /* a collective has failed */
    uint64_t last_round;
    uint64_t last_snapshot;
    uint64_t last_snapshot_unix_ns; /* on rank 0; zero if it is not known */
    _Atomic uint64_t epoch;         /* of the last fault heard of; any thread may read it */

    struct daemon_place place;
    struct channel channel;
};

extern struct session session;
/* From joining a job, with or without a daemon, to leaving it. Any thread may read it. */
extern _Atomic bool session_is_open;

/*
 * Collectives over the job. After a failure the ranks can agree on nothing more. So the first one
 * tells the user and marks the session broken, later ones do nothing, and a maximum is UINT64_MAX.
 */
void session_broadcast(void *bytes, size_t size, int root);
uint64_t session_maximum(uint64_t value);
/* Only for a job of one rank, or a transport that has gather(). */
void session_gather(uint64_t *by_rank);

int session_connect(struct error *error);
/* Waits for the answer. The first one to rank 0 supplies the rendezvous. */
int session_register(struct error *error);
void session_disconnect(void);

static inline bool session_is_connected(void)
{
    return session.channel.fd >= 0;
}

/* A failure shows as the session no longer being connected. */
void session_send(const Wire__Message *message);

/* Why a round would be refused now, as far as is known without asking the saver. */
bool session_find_blocker(bool saving, struct error *reason);
/* Tells the daemon the rank's state, if that has changed. */
void session_update_state(void);
/* As the daemon was last told; empty if there is none. */
const char *session_reported_blocker(void);

/* In a restored process, which is about to join a new job. Closes no descriptor. */
void session_forget(void);
