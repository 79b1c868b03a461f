/*
 * ckpt-restorer DIR: what `ckptctl exec` becomes when there are snapshots to continue from.
 *
 * It reserves the images' addresses, starts a new MPI, agrees with the other ranks on the newest
 * snapshot that all can load, rolls the program's files back, and jumps into the image. It then
 * stays in the process as the lower half. No file changes until every rank is certain to go ahead.
 *
 * ckpt-restorer --try DIR ID only checks: see trial.h.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings/settings.h"
#include "common/text.h"
#include "libclient/launch/occupancy.h"
#include "libclient/launch/scratch_history.h"
#include "libclient/resources/descriptors/numbers.h"
#include "libclient/resources/resources.h"
#include "libclient/restorer/addresses.h"
#include "libclient/restorer/allocator.h"
#include "libclient/restorer/image_check.h"
#include "libclient/restorer/lower_half.h"
#include "libclient/restorer/placement.h"
#include "libclient/restorer/surroundings.h"
#include "libclient/restorer/trial.h"
#include "libclient/restorer/world.h"
#include "libclient/steps/keeper_link.h"
#include "libclient/steps/progress.h"
#include "libclient/steps/start.h"
#include "libclient/store/lock.h"

/* Longer than a launcher takes to end a job once its first rank has failed. */
#define DEFERENCE_S 4

static struct candidates candidates;
static struct world world;
static struct launch launch;
static struct surroundings surroundings; /* of the latest candidate to be loaded */

/* Without an MPI. The cause is most likely the same on all ranks, so rank 0 gets to speak first. */
static _Noreturn void fail_alone(uint64_t id, const struct error *error)
{
    if (candidates.rank > 0) {
        sleep(DEFERENCE_S);
    }
    candidates_tell_refusal(&candidates, id, error);
    exit(EXIT_FAILURE);
}

static _Noreturn void fail_together(void)
{
    world_end();
    exit(EXIT_FAILURE);
}

static void require_of_all(int result, uint64_t id, const struct error *error)
{
    struct consensus_ops consensus = {.ranks = world.ranks, .maximum = world_maximum};
    if (!candidates_all_succeeded(&candidates, &consensus, result, id, error)) {
        fail_together();
    }
}

/* The newest snapshot that says which MPI to start. */
static const Store__Manifest *find_guide(void)
{
    const struct candidate *newest = candidates_first_undamaged(&candidates);
    if (newest && !newest->is_good) {
        fail_alone(newest->id, &newest->problem);
    }
    if (newest) {
        return newest->manifest;
    }
    struct error error = {.text = "it has no snapshot"};
    if (candidates.count > 0) {
        error_format(&error, "it has no good snapshot (%s); " NO_GOOD_SNAPSHOT_REMEDY,
                     candidates.items[0].problem.text);
    }
    fail_alone(0, &error);
}

static int reserve(char **argv, struct error *error)
{
    candidates.needs_only_index = true;
    for (size_t i = 0; i < candidates.count; i++) {
        struct candidate *candidate = &candidates.items[i];
        const Store__Image *image = NULL;
        bool was_good = candidate->is_good;
        for (unsigned try = 0; was_good && candidate_deserves_try(candidate, try); try++) {
            image = candidate_open(&candidates, candidate);
        }
        if (image) {
            addresses_want(image);
            candidate_judge(candidate, numbers_want(image, &candidate->problem));
        }
        part_reader_close(&candidate->reader);
    }
    candidates.needs_only_index = false;
    int result = addresses_reserve(argv, error);
    return result < 0 ? result : numbers_reserve(error);
}

/* Which of them is continued is not known until the MPI runs. */
static bool all_report_releases(void)
{
    for (size_t i = 0; i < candidates.count; i++) {
        const Store__Manifest *manifest = candidates.items[i].manifest;
        if (manifest && !manifest->reports_releases) {
            return false;
        }
    }
    return true;
}

static void start_world(char **argv)
{
    struct error error;
    const Store__Manifest *guide = find_guide();
    int thread_level = candidates_guiding_part(&candidates, guide)->thread_level;
    struct relocation *relocation = &surroundings.relocation;
    if (reserve(argv, &error) < 0 || lower_half_prepare(&error) < 0) {
        fail_alone(guide->id, &error);
    }
    if (*guide->mpi_library) {
        lower_half_expect_releases(all_report_releases());
    }
    if (relocation_find(relocation, candidates.directory, guide, &launch, &error) < 0 ||
        world_load(guide, &relocation->all, &error) < 0 ||
        world_start(thread_level, &world, &error) < 0) {
        fail_alone(guide->id, &error);
    }
    int result = 0;
    if (world.rank != candidates.rank) {
        result = FAIL(&error, EINVAL,
                      "the launcher calls this process rank %" PRIu32 ", and %s rank %" PRIu32
                      "; is it that MPI's launcher?",
                      candidates.rank, guide->mpi_library, world.rank);
    }
    require_of_all(result, guide->id, &error);
}

static int lock_directory(void)
{
    struct error error;
    struct occupancy occupancy = {0};
    require_of_all(world.rank == 0 ? occupancy_take(candidates.directory, &occupancy, &error) : 0,
                   0, &error);
    int fd = world.rank == 0 ? occupancy.lock_fd : lock_join(candidates.directory, &error);
    require_of_all(fd, 0, &error);
    return fd;
}

static int check_wrapper(const struct candidate *candidate, struct error *error)
{
    const char *first = candidate->manifest->parts[candidates.rank]->program_directory;
    return start_check_wrapper(moves_follow(&surroundings.relocation.all, first).text, error);
}

static void load(struct candidates *all, struct candidate *candidate)
{
    struct error *problem = &candidate->problem;
    if (candidate_open(all, candidate) &&
        candidate_judge(candidate,
                        surroundings_find(&surroundings, all, candidate, &launch, problem)) &&
        candidate_judge(candidate, check_wrapper(candidate, problem))) {
        candidate_judge(candidate, resources_check(&surroundings.restore, problem));
    }
}

static struct candidate *load_newest_good(void)
{
    struct consensus_ops consensus = {world.ranks, world_maximum, load, addresses_clear};
    struct candidate *chosen = candidates_choose(&candidates, &consensus);
    if (!chosen) {
        fail_together();
    }
    return chosen;
}

/* Newer snapshots go first: once the files are rolled back, they no longer match those. */
static int take_over(uint64_t id, struct error *error)
{
    const struct relocation *relocation = &surroundings.relocation;
    scratch_history_make_places(surroundings.restore.manifest, &relocation->all);
    int result = setting_export(SETTING_MOVES, relocation->all.text, error);
    if (result < 0 || world.rank > 0) {
        return result;
    }
    result = candidates_set_aside_newer(candidates.directory, id, error);
    if (result == 0) {
        result = progress_resume_step(candidates.directory, id, error);
    }
    return result < 0 ? result : relocation_record(relocation, candidates.directory, error);
}

static void tell_of_changes(void)
{
    for (struct move_view view = {0};
         world.rank == 0 && moves_next(&surroundings.relocation.all, &view);) {
        tell_user("what was in %.*s is now in %.*s", view.old_length, view.old, view.new_length,
                  view.new);
    }
    /* The lowest rank that has any. */
    uint64_t vote = surroundings.restore.copy_count > 0 ? world.ranks - world.rank : 0;
    if (world_maximum(vote) == vote && vote > 0) {
        tell_user("going on with %s", surroundings_describe_copies(&surroundings.restore).text);
    }
}

static _Noreturn void go_ahead(const struct candidate *chosen, int lock_fd)
{
    struct error error;
    uint64_t id = chosen->id;
    struct restore *restore = &surroundings.restore;
    require_of_all(placement_check(restore, &error), id, &error);
    require_of_all(take_over(id, &error), id, &error);
    keeper_tell(KEEPER_RESUMED, id);
    require_of_all(resources_undo(restore, &error), id, &error);
    require_of_all(resources_roll_back(restore, &error), id, &error);
    require_of_all(resources_restore(restore, &error), id, &error);
    require_of_all(resources_conclude(restore, &error), id, &error);
    tell_of_changes();
    if (world.rank == 0) {
        tell_user("continuing from snapshot %" PRIu64 " in %s", id, candidates.directory);
    }

    uintptr_t entry = restore->image->entry;
    addresses_release(restore->image);
    numbers_hand_over(restore->image);
    candidates_clear(&candidates);
    lower_half_hand_over(entry, id, lock_fd);
}

int main(int argc, char **argv)
{
    addresses_restore_stack_limit();
    allocator_shed_preloaded(argv);
    if (argc == 4 && strcmp(argv[1], "--try") == 0) {
        return trial_run(argv[2], count_or_zero(argv[3]));
    }
    if (argc != 2 || !launch_import(&launch)) {
        tell_user("ckpt-restorer is for 'ckptctl exec --dir' to run");
        return 2;
    }
    struct error error;
    candidates.directory = argv[1];
    candidates.kind = STORE__KIND__KIND_IMAGE;
    candidates.rank = launch_rank();
    if (candidates_find(&candidates, &launch, &error) < 0) {
        fail_alone(0, &error);
    }
    start_world(argv);
    int lock_fd = lock_directory();
    require_of_all(lower_half_settle(&error), 0, &error);
    go_ahead(load_newest_good(), lock_fd);
}
