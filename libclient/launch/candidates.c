#include "libclient/launch/candidates.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/journal/core/journals.h"
#include "libclient/launch/recovery.h"
#include "libclient/launch/relocation.h"
#include "libclient/platform/io.h"
#include "libclient/store/attachments.h"
#include "libclient/store/catalog.h"
#include "libclient/store/commit.h"
#include "libclient/store/lock.h"
#include "libclient/store/manifest.h"
#include "libclient/tier/parts.h"

#define OTHER_JOB_REMEDY "give another --dir, or --fresh to start over"

enum {
    MOST_TRIES = 3,
    PAUSE_BETWEEN_TRIES_US = 200000,
};

/* What the ranks compare. The worst counts. */
enum verdict {
    VERDICT_GOOD,
    VERDICT_PASS_OVER,
    VERDICT_STOP,
};

/* Another count of ranks is for later, when this job's is known. */
const Store__Part *candidates_guiding_part(const struct candidates *candidates,
                                           const Store__Manifest *manifest)
{
    uint32_t rank = candidates->rank;
    return manifest->parts[rank < manifest->n_parts && manifest->parts[rank] ? rank : 0];
}

static int judge_launch(const struct candidates *candidates, struct candidate *candidate,
                        const struct launch *launch)
{
    const Store__Manifest *manifest = candidate->manifest;
    const Store__Part *part = candidates_guiding_part(candidates, manifest);
    static struct relocation relocation;
    int result =
        relocation_find(&relocation, candidates->directory, manifest, launch, &candidate->problem);
    if (result < 0) {
        return result;
    }
    if (!relocation_fits_command(&relocation, manifest, part, launch)) {
        return REFUSE(&candidate->problem, EINVAL,
                      "it was taken of another command, \"%s\", not of \"%s\"; run that to "
                      "continue it, or " OTHER_JOB_REMEDY,
                      manifest->command, launch->command);
    }
    if (!relocation_fits_directory(&relocation, part, launch)) {
        return REFUSE(&candidate->problem, EINVAL,
                      "its job was started in another directory, %s, not in %s; start it there, "
                      "say where that has moved with --map OLD=NEW, or " OTHER_JOB_REMEDY,
                      relocation.launch_directory.text, launch->directory);
    }
    if (manifest->kind != candidates->kind) {
        return REFUSE(&candidate->problem, EINVAL,
                      "it is of another kind (%s) than the newest; choose it with --from",
                      manifest_kind_name(manifest));
    }
    return 0;
}

/*
 * Only this rank would know of damage here, and it must start as the others do. So if it runs rank
 * 0's command, it goes by that one's part until it can tell them.
 */
static int read_own_part(const struct candidates *candidates, struct candidate *candidate,
                         const struct launch *launch)
{
    const Store__Manifest *manifest = candidate->manifest;
    if (candidates->rank >= manifest->n_parts) {
        return 0;
    }
    int result =
        store_read_part(candidates->directory, manifest, candidates->rank, &candidate->problem);
    bool can_wait = result < 0 && candidate->problem.class == ERROR_DAMAGED &&
                    manifest->parts[0]->command_hash == launch->command_hash;
    return can_wait ? 0 : result;
}

static int judge_manifest(const struct candidates *candidates, struct candidate *candidate,
                          const struct launch *launch)
{
    const char *directory = candidates->directory;
    struct error *problem = &candidate->problem;
    int result = store_check_private(directory, candidate->id, candidates->rank, problem);
    if (result == 0) {
        result = store_read_head(directory, candidate->id, &candidate->manifest, problem);
    }
    if (result == 0) {
        result = read_own_part(candidates, candidate, launch);
    }
    return result < 0 ? result : judge_launch(candidates, candidate, launch);
}

bool candidate_deserves_try(struct candidate *candidate, unsigned try)
{
    if (try == 0) {
        return true;
    }
    if (candidate->is_good || candidate->problem.class != ERROR_UNAVAILABLE || try == MOST_TRIES) {
        return false;
    }
    usleep(try * PAUSE_BETWEEN_TRIES_US);
    candidate->is_good = true;
    return true;
}

int candidates_find(struct candidates *candidates, const struct launch *launch, struct error *error)
{
    uint64_t wanted = setting_number(SETTING_FROM);
    uint64_t bound = setting_number(SETTING_RESTORE_BELOW);
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    io_refresh_name(path_format("%s/" LOCK_NAME, candidates->directory).text);
    int result = store_list(candidates->directory, &ids, &count, error);
    /* With nothing older to go back to, the newest is still better than nothing. */
    if (count > 0 && bound <= ids[0]) {
        bound = UINT64_MAX;
    }
    while (count-- > 0 && candidates->count < MAX_CANDIDATES) {
        if (wanted ? ids[count] == wanted : ids[count] < bound) {
            struct candidate *candidate = &candidates->items[candidates->count++];
            *candidate = (struct candidate){.id = ids[count]};
            for (unsigned try = 0; candidate_deserves_try(candidate, try); try++) {
                manifest_free(candidate->manifest);
                candidate->manifest = NULL;
                candidate->is_good = judge_manifest(candidates, candidate, launch) == 0;
            }
        }
    }
    return result;
}

static enum verdict verdict_on(const struct candidate *candidate)
{
    if (candidate->is_good) {
        return VERDICT_GOOD;
    }
    return candidate->problem.class == ERROR_DAMAGED ? VERDICT_PASS_OVER : VERDICT_STOP;
}

const struct candidate *candidates_first_undamaged(const struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        if (verdict_on(&candidates->items[i]) != VERDICT_PASS_OVER) {
            return &candidates->items[i];
        }
    }
    return NULL;
}

/* The candidate still has the problem that read_own_part() met. */
static void require_own_part(const struct candidates *candidates, struct candidate *candidate)
{
    if (candidate->is_good && candidates->rank < candidate->manifest->n_parts) {
        candidate->is_good = candidate->manifest->parts[candidates->rank] != NULL;
    }
}

bool candidate_judge(struct candidate *candidate, int result)
{
    if (result < 0) {
        candidate->is_good = false;
        part_reader_close(&candidate->reader);
    }
    return candidate->is_good;
}

bool candidate_open_part(const struct candidates *candidates, struct candidate *candidate)
{
    uint32_t rank = candidates->rank;
    require_own_part(candidates, candidate);
    if (!candidate->is_good || rank >= candidate->manifest->n_parts) {
        return false;
    }
    struct part_reader *reader = &candidate->reader;
    int result = (candidates->needs_only_index ? parts_open_index : parts_open)(
        reader, candidates->directory, candidate->manifest, rank, &candidate->problem);
    if (result == 0 && (reader->index->rank != rank || reader->index->snapshot != candidate->id)) {
        result =
            DAMAGED(&candidate->problem, "%s is damaged: it is not this rank's file", reader->path);
    }
    return candidate_judge(candidate, result);
}

void candidates_clear(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        part_reader_close(&candidates->items[i].reader);
        manifest_free(candidates->items[i].manifest);
    }
    candidates->count = 0;
}

void candidates_tell_refusal(const struct candidates *candidates, uint64_t id,
                             const struct error *error)
{
    if (id == 0) {
        tell_user("cannot continue from %s: %s", candidates->directory, error->text);
    } else {
        bool may_pass = error->class == ERROR_UNAVAILABLE;
        tell_user("cannot continue from snapshot %" PRIu64 " in %s: %s%s", id,
                  candidates->directory, error->text,
                  may_pass ? "; mend that and try again, or choose an older one with --from" : "");
    }
}

/* Gives the worst of all ranks' verdicts. The lowest rank that has it is to explain it. */
static enum verdict agree(const struct candidates *candidates,
                          const struct consensus_ops *consensus, enum verdict own, bool *is_speaker)
{
    uint64_t vote = (uint64_t)own << 32 | (consensus->ranks - candidates->rank);
    uint64_t winner = consensus->maximum(vote);
    *is_speaker = winner == vote;
    return winner >> 32 < VERDICT_STOP ? (enum verdict)(winner >> 32) : VERDICT_STOP;
}

bool candidates_all_succeeded(const struct candidates *candidates,
                              const struct consensus_ops *consensus, int result, uint64_t id,
                              const struct error *error)
{
    bool is_speaker = false;
    enum verdict own = result < 0 ? VERDICT_STOP : VERDICT_GOOD;
    bool succeeded = agree(candidates, consensus, own, &is_speaker) == VERDICT_GOOD;
    if (!succeeded && is_speaker) {
        candidates_tell_refusal(candidates, id, error);
    }
    return succeeded;
}

/* Nodes' views of the directory can differ, so each rank proposes its newest below `bound`. */
static struct candidate *next_candidate(struct candidates *candidates,
                                        const struct consensus_ops *consensus, uint64_t bound)
{
    static struct candidate unseen;
    struct candidate *own = candidates->items;
    struct candidate *end = candidates->items + candidates->count;
    while (own < end && own->id >= bound) {
        own++;
    }
    unseen.id = consensus->maximum(own < end ? own->id : 0);
    error_set(&unseen.problem, ERROR_UNAVAILABLE, "rank %" PRIu32 " does not see it",
              candidates->rank);
    return own < end && own->id == unseen.id ? own : &unseen;
}

static int check(const struct candidates *candidates, uint32_t ranks, struct candidate *candidate)
{
    if (candidate->manifest->n_parts != ranks) {
        return REFUSE(&candidate->problem, EINVAL,
                      "it was taken of %zu ranks, and this job has %" PRIu32
                      "; start as many, or give --fresh to start over",
                      candidate->manifest->n_parts, ranks);
    }
    return attachments_verify(candidates->directory, candidate->id, candidates->rank,
                              candidate->manifest->parts[candidates->rank], &candidate->problem);
}

static enum verdict load(struct candidates *candidates, const struct consensus_ops *consensus,
                         struct candidate *candidate)
{
    require_own_part(candidates, candidate);
    bool was_good = recovery_run(candidates, consensus, candidate) && candidate->is_good;
    for (unsigned try = 0; was_good && candidate_deserves_try(candidate, try); try++) {
        if (try > 0 && consensus->unload) {
            consensus->unload();
        }
        if (candidate_judge(candidate, check(candidates, consensus->ranks, candidate))) {
            consensus->load(candidates, candidate);
        }
    }
    return verdict_on(candidate);
}

struct candidate *candidates_choose(struct candidates *candidates,
                                    const struct consensus_ops *consensus)
{
    for (struct candidate *candidate = next_candidate(candidates, consensus, UINT64_MAX);
         candidate->id > 0; candidate = next_candidate(candidates, consensus, candidate->id)) {
        bool is_speaker = false;
        enum verdict own = load(candidates, consensus, candidate);
        enum verdict verdict = agree(candidates, consensus, own, &is_speaker);
        if (verdict == VERDICT_GOOD) {
            return candidate;
        }
        if (verdict == VERDICT_STOP) {
            if (is_speaker) {
                candidates_tell_refusal(candidates, candidate->id, &candidate->problem);
            }
            return NULL;
        }
        if (is_speaker) {
            tell_user("warning: passing over snapshot %" PRIu64 ": %s", candidate->id,
                      candidate->problem.text);
        }
        part_reader_close(&candidate->reader);
        if (consensus->unload) {
            consensus->unload();
        }
    }
    if (candidates->rank == 0) {
        struct error error = {.text = "it has no good snapshot; " NO_GOOD_SNAPSHOT_REMEDY};
        candidates_tell_refusal(candidates, 0, &error);
    }
    return NULL;
}

int candidates_set_aside_newer(const char *directory, uint64_t chosen, struct error *error)
{
    AUTO_FREE uint64_t *ids = NULL;
    size_t count = 0;
    /* The user who names a snapshot gives the newer ones up. */
    int result = setting_number(SETTING_FROM) ? 0 : store_list(directory, &ids, &count, error);
    for (size_t i = count; i-- > 0 && ids[i] > chosen && result == 0;) {
        struct path folder = store_snapshot_path(directory, ids[i], SNAPSHOT_SET_ASIDE);
        result = store_set_aside(directory, ids[i], error);
        if (result == 0) {
            journals_move_out(directory, ids[i], path_format("%s/journal", folder.text).text);
            tell_user("snapshot %" PRIu64 " is kept as %s, which is yours to remove", ids[i],
                      folder.text);
        }
        /* The library of an old image does not know such folders, and may have used the id again.
         */
        result = result == -ENOTEMPTY || result == -EEXIST ? 0 : result;
    }
    return result;
}
