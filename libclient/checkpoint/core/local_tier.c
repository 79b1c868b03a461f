#include "libclient/checkpoint/core/local_tier.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/map.h"
#include "common/memory.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/checkpoint/core/directory.h"
#include "libclient/rank/agent/session.h"
#include "libclient/rank/split/half.h"
#include "libclient/store/hash.h"
#include "libclient/tier/errand.h"
#include "libclient/tier/folders.h"

/* A rank's place is a hash of its host's name, above so many bits of one of its --local-dir. */
#define ROOT_BITS 16
#define PLACE_BITS 62

/* What rank 0 decides for everyone. */
struct policy {
    uint64_t launch_token;
    uint64_t flush_period;
    uint64_t redundancy;
};

static struct tier {
    bool is_on;
    struct policy policy;
    struct path root;
    uint32_t node; /* they are numbered in the order of their first ranks */
    uint32_t nodes;
    uint32_t *node_ranks;
    size_t node_rank_count;
    int mover_fd;
    bool has_warned;
} tier = {.mover_fd = -1};

static uint64_t hash_place(const char *root)
{
    struct utsname system = {0};
    uname(&system);
    uint64_t host = hash_bytes(system.nodename, strlen(system.nodename));
    uint64_t place = host << ROOT_BITS | hash_bytes(root, strlen(root)) >> (64 - ROOT_BITS);
    return place & ((UINT64_C(1) << PLACE_BITS) - 1);
}

/* Gives the reason why the tier cannot be used, or NULL. */
static const char *find_nodes(uint64_t *places)
{
    uint64_t own_host = places[session.setup.rank] >> ROOT_BITS;
    struct map first_places = {0};
    const char *obstacle = NULL;
    for (uint32_t rank = 0; rank < (uint32_t)session.setup.ranks && !obstacle; rank++) {
        uint64_t host = places[rank] >> ROOT_BITS;
        const uint64_t *first = map_get(&first_places, host);
        if (first && *first != places[rank]) {
            obstacle = "the ranks of one node were given different ones";
        } else if ((!first && !map_put(&first_places, host, &places[rank])) ||
                   (host == own_host && !TRY_GROW(tier.node_ranks, tier.node_rank_count + 1))) {
            obstacle = "there is no memory";
        } else if (host == own_host) {
            tier.node = first ? tier.node : tier.nodes;
            tier.node_ranks[tier.node_rank_count++] = rank;
        }
        tier.nodes += !first;
    }
    map_clear(&first_places);
    return obstacle;
}

static const char *find_own_obstacle(const char *root, const uint64_t *places)
{
    if (!root) {
        return "not every rank was given one";
    }
    if (!errand_is_possible()) {
        return "this ckptd was built without ISA-L";
    }
    if (!session.setup.transport->gather && session.setup.ranks > 1) {
        return "it needs MPI";
    }
    if (setting_number(SETTING_REDUNDANCY) > MOST_REDUNDANCY) {
        return "--redundancy is past its limit of 8";
    }
    return places ? NULL : "there is no memory";
}

/* The lowest rank that has an obstacle names it. */
static bool agree(const char *obstacle)
{
    uint64_t own = obstacle ? (uint64_t)(session.setup.ranks - session.setup.rank) : 0;
    uint64_t lowest = session_maximum(own);
    if (obstacle && own == lowest) {
        tell_user("warning: snapshots go straight to --dir, and not to --local-dir: %s", obstacle);
    }
    return lowest == 0;
}

void local_tier_join(void)
{
    free(tier.node_ranks);
    tier = (struct tier){.mover_fd = -1};
    const char *root = setting_text(SETTING_LOCAL_DIR);
    if (session_maximum(root != NULL) != 1) {
        return;
    }
    AUTO_FREE uint64_t *places = try_alloc((size_t)session.setup.ranks, sizeof *places);
    if (!agree(find_own_obstacle(root, places)) || !root || !places) {
        return;
    }
    tier.root = path_absolute(root);
    places[session.setup.rank] = hash_place(tier.root.text);
    session_gather(places);
    tier.policy = (struct policy){
        .launch_token = hash_bytes(session.key, sizeof session.key),
        .flush_period = setting_number(SETTING_FLUSH),
        .redundancy = setting_number(SETTING_REDUNDANCY),
    };
    session_broadcast(&tier.policy, sizeof tier.policy, 0);
    tier.is_on = agree(find_nodes(places));
    if (tier.is_on && directory.is_incremental && session.setup.rank == 0) {
        tell_user("warning: --incremental has no effect with --local-dir");
    }
    directory.is_incremental &= !tier.is_on;
}

/* The next allocation will find the nodes wiped. */
bool local_tier_is_used(void)
{
    return tier.is_on && !directory.stays_still;
}

static struct folder_name name_folder(uint64_t snapshot)
{
    return folders_name(directory.path, tier.policy.launch_token, snapshot);
}

static struct path find_folder(uint64_t snapshot)
{
    return path_format("%s/%s", tier.root.text, name_folder(snapshot).text);
}

bool local_tier_place_part(uint64_t snapshot, struct path *path)
{
    struct path folder = find_folder(snapshot);
    *path = folders_part_path(folder.text, directory.rank);
    return local_tier_is_used() && folders_make(folder.text);
}

uint32_t local_tier_node(void)
{
    return tier.node;
}

static bool is_flush_due(uint64_t snapshot)
{
    return snapshot % tier.policy.flush_period == 0;
}

Store__LocalTier *local_tier_describe(uint64_t snapshot)
{
    static Store__LocalTier described;
    static struct folder_name name;
    if (!local_tier_is_used()) {
        return NULL;
    }
    name = name_folder(snapshot);
    store__local_tier__init(&described);
    described.root = tier.root.text;
    described.folder = name.text;
    described.nodes = tier.nodes;
    described.redundancy = (uint32_t)tier.policy.redundancy;
    described.is_flush_due = is_flush_due(snapshot);
    return &described;
}

static bool leads_node(void)
{
    return tier.is_on && tier.node_ranks[0] == directory.rank;
}

static int start_mover(uint64_t snapshot, struct error *error)
{
    struct path folder = find_folder(snapshot);
    Mover__Task task = MOVER__TASK__INIT;
    task.duty = MOVER__DUTY__DUTY_PROTECT;
    task.directory = directory.path;
    task.snapshot = snapshot;
    task.folder = folder.text;
    task.ranks = tier.node_ranks;
    task.n_ranks = tier.node_rank_count;
    task.node = tier.node;
    task.nodes = tier.nodes;
    task.redundancy = (uint32_t)tier.policy.redundancy;
    task.is_flush_due = is_flush_due(snapshot);
    task.key = (ProtobufCBinaryData){sizeof session.key, session.key};
    int fd = errand_start(&task, error);
    if (fd < 0) {
        return fd;
    }
    tier.mover_fd = fd;
    half_own_fd(fd);
    return 0;
}

int local_tier_protect(uint64_t snapshot, struct error *error)
{
    if (!local_tier_is_used() || !leads_node()) {
        return 1;
    }
    if (tier.mover_fd < 0) {
        return start_mover(snapshot, error);
    }
    struct error warning = {0};
    int result = errand_poll(tier.mover_fd, &warning, error);
    if (*warning.text && !tier.has_warned) {
        tier.has_warned = true;
        tell_user("rank %d: warning: %s", session.setup.rank, warning.text);
    }
    if (result != 0) {
        local_tier_abandon();
    }
    return result;
}

int local_tier_fd(void)
{
    return tier.mover_fd;
}

void local_tier_abandon(void)
{
    if (tier.mover_fd >= 0) {
        half_disown_fd(tier.mover_fd);
        close(tier.mover_fd);
    }
    tier.mover_fd = -1;
}

void local_tier_leave(void)
{
    if (leads_node()) {
        folders_remove_all(tier.root.text, directory.path);
    }
}
