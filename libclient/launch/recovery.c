#include "libclient/launch/recovery.h"

#include <inttypes.h>

#include "common/text.h"
#include "libclient/tier/errand.h"
#include "libclient/tier/folders.h"
#include "libclient/tier/parts.h"

int recovery_flush(const char *directory, const Store__Manifest *manifest, bool is_parity,
                   struct error *error)
{
    struct path folder;
    if (!folders_find(manifest, &folder)) {
        return 0;
    }
    Mover__Task task = MOVER__TASK__INIT;
    task.duty = is_parity ? MOVER__DUTY__DUTY_FLUSH_PARITY : MOVER__DUTY__DUTY_FLUSH_PARTS;
    task.directory = (char *)directory;
    task.snapshot = manifest->id;
    task.folder = folder.text;
    return errand_run(&task, error);
}

/* Returns, once all have, whether all could. A rank that has failed keeps the others from judging.
 */
static bool flush_together(const struct candidates *candidates,
                           const struct consensus_ops *consensus, struct candidate *candidate,
                           bool is_parity)
{
    int result =
        recovery_flush(candidates->directory, candidate->manifest, is_parity, &candidate->problem);
    return consensus->maximum(!candidate_judge(candidate, result)) == 0;
}

static void rebuild(const struct candidates *candidates, struct candidate *candidate)
{
    Mover__Task task = MOVER__TASK__INIT;
    task.duty = MOVER__DUTY__DUTY_REBUILD;
    task.directory = (char *)candidates->directory;
    task.snapshot = candidate->id;
    task.rank = candidates->rank;
    candidate_judge(candidate, errand_run(&task, &candidate->problem));
}

enum need {
    NEED_NOTHING,
    NEED_FILE,
    NEED_TO_GIVE_UP, /* the snapshot will not do anyway */
};

static enum need find_need(const struct candidates *candidates, uint32_t ranks,
                           const struct candidate *candidate)
{
    const Store__Manifest *manifest = candidate->manifest;
    if (!candidate->is_good || manifest->n_parts != ranks) {
        return NEED_TO_GIVE_UP;
    }
    bool has_file = parts_has_shared(candidates->directory, manifest, candidates->rank) ||
                    parts_has_local(manifest, candidates->rank);
    return has_file ? NEED_NOTHING : NEED_FILE;
}

bool recovery_run(const struct candidates *candidates, const struct consensus_ops *consensus,
                  struct candidate *candidate)
{
    enum need own = find_need(candidates, consensus->ranks, candidate);
    uint64_t greatest = consensus->maximum(own);
    if (greatest != NEED_FILE || !flush_together(candidates, consensus, candidate, false)) {
        return own != NEED_FILE;
    }
    bool is_lost = !parts_has_shared(candidates->directory, candidate->manifest, candidates->rank);
    if (consensus->maximum(is_lost) == 0) {
        return true;
    }
    if (!flush_together(candidates, consensus, candidate, true)) {
        return !is_lost;
    }
    if (is_lost) {
        rebuild(candidates, candidate);
    }
    if (consensus->maximum(!candidate->is_good) == 0 && candidates->rank == 0) {
        tell_user("what lost nodes held of snapshot %" PRIu64 " has been rebuilt from the others",
                  candidate->id);
    }
    return true;
}
