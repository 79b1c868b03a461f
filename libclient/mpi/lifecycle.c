#include "libclient/mpi/lifecycle.h"

#include <stdlib.h>

#include "libclient/checkpoint/image/imager.h"
#include "libclient/checkpoint/saver.h"
#include "libclient/mpi/collectives/barrier.h"
#include "libclient/mpi/core/f08_check.h"
#include "libclient/mpi/deferred_free.h"
#include "libclient/mpi/drain/carry_over.h"
#include "libclient/mpi/drain/drain.h"
#include "libclient/mpi/objects/attribute.h"
#include "libclient/mpi/objects/environment.h"
#include "libclient/mpi/objects/session.h"
#include "libclient/mpi/p2p/buffered.h"
#include "libclient/mpi/p2p/partitioned.h"
#include "libclient/mpi/rebuild.h"
#include "libclient/mpi/requests/control.h"
#include "libclient/mpi/requests/freed_requests.h"
#include "libclient/mpi/requests/synchronous.h"
#include "libclient/mpi/windows/active.h"
#include "libclient/mpi/windows/settling.h"
#include "libclient/mpi/windows/window.h"
#include "libclient/rank/agent/agent.h"
#include "libclient/rank/agent/layer.h"
#include "libclient/rank/agent/supervision.h"
#include "libclient/steps/layer_switch.h"
#include "libclient/steps/start.h"

/* Where the world that the program sees differs from the MPI's, for the sake of its sessions. */
static struct {
    _Atomic bool is_hidden;   /* the program has not started it */
    _Atomic bool is_outlived; /* the program has ended it */
} world;

static int broadcast(void *bytes, size_t size, int root, struct error *error)
{
    int result = REAL(Bcast, bytes, (int)size, PREDEFINED(MPI_BYTE), root, job.everyone);
    return result == MPI_SUCCESS ? 0 : job_describe_error(result, "MPI_Bcast", error);
}

static int gather(uint64_t *by_rank, int ranks, struct error *error)
{
    int result = job_maximum(job.everyone, by_rank, ranks);
    return result == MPI_SUCCESS ? 0 : job_describe_error(result, "MPI_Allreduce", error);
}

static int maximum(uint64_t *value, struct error *error)
{
    return gather(value, 1, error);
}

static const struct transport transport = {
    .broadcast = broadcast,
    .maximum = maximum,
    .gather = gather,
    .is_needless = drain_is_needless,
    .advance = drain_advance,
    .allows_stand_in = drain_allows_stand_in,
    .conclude = drain_conclude,
    .progress = control_poll_all,
    .must_serve = windows_exist,
    .reconnect = rebuild_connection,
    .rebuild = rebuild_all,
    .find_live_operation = carry_over_find_live_operation,
    .number_communicators = carry_over_number_communicators,
    .list_stash = carry_over_list_stash,
    .can_stash = carry_over_can_stash,
    .stash = carry_over_stash,
};

int lifecycle_open_traffic(void)
{
    control_open();
    synchronous_open();
    active_epochs_open();
    settling_open();
    drain_open();
    return barriers_open();
}

static void close_traffic(void)
{
    control_close();
    job_close();
}

int lifecycle_join(void)
{
    imager_after_mpi_init();
    int result = job_open();
    if (result != MPI_SUCCESS) {
        return result;
    }
    wtime_start();
    result = message_counters_open(job.ranks) ? comms_open() : MPI_ERR_NO_MEM;
    if (result == MPI_SUCCESS) {
        result = lifecycle_open_traffic();
    }
    if (result == MPI_SUCCESS) {
        result = partitioned_open();
    }
    if (result != MPI_SUCCESS) {
        return result;
    }
    struct rank_setup setup = {
        .rank = job.rank,
        .ranks = job.ranks,
        .transport = &transport,
        .may_fence = true,
        .saver = snapshot_saver(),
    };
    result = REAL(Query_thread, &setup.thread_level);
    if (result != MPI_SUCCESS) {
        return result;
    }

    const char *call = callback_begin();
    gate_set_locking(setup.thread_level == MPI_THREAD_MULTIPLE || job.has_used_sessions);
    enum join_result joined = agent_start(&setup);
    if (joined == JOIN_FATAL) {
        close_traffic();
        REAL(Finalize);
        exit(EXIT_FAILURE);
    }
    callback_end(call);
    return joined == JOIN_BROKEN ? MPI_ERR_OTHER : MPI_SUCCESS;
}

void lifecycle_before_init(void)
{
    if (!job.is_open) {
        layer_switch_at_mpi_init();
        f08_check_module();
        /* It has reached the program, past any wrapper script, and children do not need it. */
        start_stop_preloading();
        imager_before_mpi_init();
    }
}

int lifecycle_init(int *argc, char ***argv)
{
    if (atomic_exchange(&world.is_hidden, false)) {
        return MPI_SUCCESS;
    }
    lifecycle_before_init();
    int result = REAL(Init, argc, argv);
    return result == MPI_SUCCESS ? lifecycle_join() : result;
}

int lifecycle_init_thread(int *argc, char ***argv, int required, int *provided)
{
    if (atomic_exchange(&world.is_hidden, false)) {
        return REAL(Query_thread, provided);
    }
    lifecycle_before_init();
    int result = REAL(Init_thread, argc, argv, required, provided);
    return result == MPI_SUCCESS ? lifecycle_join() : result;
}

int lifecycle_is_initialized(int *flag)
{
    int result = REAL(Initialized, flag);
    *flag = *flag && !world.is_hidden;
    return result;
}

int lifecycle_is_finalized(int *flag)
{
    int result = REAL(Finalized, flag);
    *flag = (*flag && !world.is_hidden) || world.is_outlived;
    return result;
}

static void delete_last_attributes(void)
{
    attributes_delete_all(HANDLE(MPI_COMM_SELF));
    if (FAMILY_DELETES_WORLD_ATTRIBUTES) {
        attributes_delete_all(HANDLE(MPI_COMM_WORLD));
    }
}

void lifecycle_leave(void)
{
    delete_last_attributes();
    /* Rounds go on until the last rank gets here. */
    barrier_wait_for_end();
    agent_stop();

    if (session.epoch == 0) {
        windows_close();
        deferred_free_finish();
    }
    buffered_close();
    freed_requests_close(&freed_requests);
    close_traffic();
}

static int end_world(void)
{
    lifecycle_leave();
    int result = REAL(Finalize);
    imager_mpi_finalized();
    supervision_note_finalized();
    return result;
}

/* Not with the last session, since another may follow. A forked child has no agent's session. */
static void end_world_at_exit(void)
{
    if ((world.is_hidden || world.is_outlived) && job.is_open && session_is_open &&
        !sessions_exist()) {
        if (!gate_thread.enrolled) {
            gate_enrol();
        }
        const char *outer = gate_enter("MPI_Session_finalize");
        end_world();
        gate_leave(outer);
    }
}

void lifecycle_before_session(void)
{
    int has_begun = 0;
    int provided = 0;
    REAL(Initialized, &has_begun);
    /* Each session chooses its own thread level, and a later one may want the highest. */
    if (!has_begun &&
        lifecycle_init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS) {
        world.is_hidden = true;
        atexit(end_world_at_exit);
    }
}

int lifecycle_finalize(void)
{
    if (!job.is_open) {
        return REAL(Finalize);
    }
    if (!sessions_exist()) {
        return end_world();
    }
    delete_last_attributes();
    world.is_outlived = true;
    atexit(end_world_at_exit);
    return MPI_SUCCESS;
}

int layer_open(struct error *error)
{
    return job.is_open ? 0 : REFUSE(error, EINVAL, "ckpt_transport_open must come after MPI_Init");
}

void layer_close(void)
{
}
