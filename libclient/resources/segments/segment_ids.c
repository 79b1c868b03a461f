#include "libclient/resources/segments/segment_ids.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "libclient/platform/interpose.h"
#include "libclient/platform/watch/mapping_watch.h"

#define MOST_IDS 4096 /* the kernel's usual limit for a node */

static struct {
    struct {
        int programs;
        int kernels;
    } items[MOST_IDS];
    size_t count;
} pairs;

static struct {
    _Atomic int items[MOST_IDS];
    atomic_uint count;
} made;

/* What the killed run made in between must look as if it had never been. */
static time_t lost_since;
static time_t resumed_at;
static time_t captured_at; /* of the latest image */

static int to_kernels(int programs)
{
    for (size_t i = 0; i < pairs.count && !caller_is_mpi(); i++) {
        if (pairs.items[i].programs == programs) {
            return pairs.items[i].kernels;
        }
    }
    return programs;
}

static const int *find_programs(int kernels)
{
    for (size_t i = 0; i < pairs.count; i++) {
        if (pairs.items[i].kernels == kernels) {
            return &pairs.items[i].programs;
        }
    }
    return NULL;
}

int segment_ids_to_programs(int kernels)
{
    const int *programs = find_programs(kernels);
    return programs ? *programs : kernels;
}

size_t segment_ids_count_made(void)
{
    return made.count < MOST_IDS ? made.count : MOST_IDS;
}

int segment_ids_made(size_t index)
{
    return made.items[index];
}

bool segment_ids_is_the_jobs(int kernels)
{
    for (size_t i = 0; i < segment_ids_count_made(); i++) {
        if (made.items[i] == kernels) {
            return true;
        }
    }
    return find_programs(kernels) != NULL;
}

void segment_ids_note_capture(void)
{
    captured_at = time(NULL);
}

void segment_ids_resume(void)
{
    lost_since = captured_at;
    resumed_at = time(NULL);
    made.count = 0;
    pairs.count = 0;
    char *rest = (char *)setting_text(SETTING_SEGMENTS);
    while (rest && *rest && pairs.count < MOST_IDS) {
        pairs.items[pairs.count].programs = (int)strtol(rest, &rest, 10);
        pairs.items[pairs.count++].kernels = (int)strtol(rest, &rest, 10);
    }
    mapping_segment_translator = to_kernels;
}

INTERPOSE(int, shmctl, (int id, int command, struct shmid_ds *status))
{
    /* The others take a place in the kernel's table. */
    bool takes_id = command != IPC_INFO && command != SHM_INFO && command != SHM_STAT &&
                    command != SHM_STAT_ANY;
    return NEXT(shmctl)(takes_id ? to_kernels(id) : id, command, status);
}

/* A new one whose id the program knows for another. The kernel will not give that again soon. */
static bool discard_if_ambiguous(int id)
{
    struct shmid_ds status;
    return id >= 0 && !find_programs(id) && to_kernels(id) != id &&
           NEXT(shmctl)(id, IPC_STAT, &status) == 0 && status.shm_cpid == getpid() &&
           status.shm_nattch == 0 && NEXT(shmctl)(id, IPC_RMID, NULL) == 0;
}

INTERPOSE(int, shmget, (key_t key, size_t size, int flags));

static void discard_if_left_over(key_t key)
{
    int saved_errno = errno;
    int id = NEXT(shmget)(key, 0, 0);
    struct shmid_ds status;
    if (id >= 0 && !find_programs(id) && NEXT(shmctl)(id, IPC_STAT, &status) == 0 &&
        status.shm_perm.cuid == geteuid() && status.shm_nattch == 0 &&
        status.shm_ctime >= lost_since && status.shm_ctime <= resumed_at &&
        syscall(SYS_kill, status.shm_cpid, 0) < 0) {
        NEXT(shmctl)(id, IPC_RMID, NULL);
    }
    errno = saved_errno;
}

INTERPOSE(int, shmget, (key_t key, size_t size, int flags))
{
    if (resumed_at > 0 && key != IPC_PRIVATE && (flags & IPC_CREAT)) {
        discard_if_left_over(key);
    }
    int id = -1;
    do {
        id = NEXT(shmget)(key, size, flags);
    } while (discard_if_ambiguous(id));
    if (id < 0 || caller_is_mpi()) {
        return id;
    }
    if ((key == IPC_PRIVATE || (flags & IPC_CREAT)) && !segment_ids_is_the_jobs(id)) {
        made.items[made.count++ % MOST_IDS] = id;
    }
    return segment_ids_to_programs(id);
}
