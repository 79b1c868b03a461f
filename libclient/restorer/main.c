/*
 * ckpt-restorer DIR: what `ckptctl exec` becomes when there are snapshots to continue from.
 *
 * It reserves the images' addresses, starts a new MPI, agrees with the other ranks on the newest
 * snapshot that all can load, rolls the program's files back, and jumps into the image. It then
 * stays in the process as the lower half. No file changes until every rank is certain to go ahead.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/text.h"
#include "libclient/restorer/addresses.h"
#include "libclient/restorer/descriptors.h"
#include "libclient/restorer/lower_half.h"
#include "libclient/restorer/memory.h"
#include "libclient/restorer/world.h"
#include "libclient/store/exits.h"
#include "libclient/store/lock.h"
#include "libclient/store/store.h"

/* Longer than a launcher takes to end a job once its first rank has failed. */
#define DEFERENCE_S 4

static struct candidates candidates;
static struct world world;

static __attribute__((format(printf, 1, 2))) void tell(const char *format, ...)
{
    char line[3 * sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    AUTO_FREE char *escaped = text_escape(line);
    fprintf(stderr, "ckptd: %s\n", escaped);
}

static void tell_refusal(uint64_t id, const struct error *error)
{
    if (id == 0) {
        tell("cannot continue from %s: %s", candidates.directory, error->text);
    } else {
        tell("cannot continue from snapshot %" PRIu64 " in %s: %s", id, candidates.directory,
             error->text);
    }
}

/* Without an MPI. The cause is most likely the same on all ranks, so rank 0 gets to speak first. */
static _Noreturn void fail_alone(uint64_t id, const struct error *error)
{
    if (candidates.rank > 0) {
        sleep(DEFERENCE_S);
    }
    tell_refusal(id, error);
    exit(EXIT_FAILURE);
}

static _Noreturn void fail_together(void)
{
    world_end();
    exit(EXIT_FAILURE);
}

/* Gives the worst of all ranks' verdicts. The lowest rank that has it is to explain it. */
static enum verdict agree(enum verdict own, bool *is_speaker)
{
    uint64_t vote = (uint64_t)own << 32 | (world.ranks - world.rank);
    uint64_t winner = world_maximum(vote);
    *is_speaker = winner == vote;
    return (enum verdict)(winner >> 32);
}

static void require_of_all(int result, uint64_t id, const struct error *error)
{
    bool is_speaker = false;
    if (agree(result < 0 ? VERDICT_REFUSED : VERDICT_GOOD, &is_speaker) != VERDICT_GOOD) {
        if (is_speaker) {
            tell_refusal(id, error);
        }
        fail_together();
    }
}

/* The newest snapshot that says which MPI to start. */
static const Store__Manifest *find_guide(void)
{
    for (const struct candidate *candidate = candidates.items;
         candidate < candidates.items + candidates.count; candidate++) {
        if (candidate->verdict == VERDICT_REFUSED) {
            fail_alone(candidate->id, &candidate->problem);
        }
        if (candidate->verdict == VERDICT_GOOD) {
            return candidate->manifest;
        }
    }
    struct error error = {"it has no snapshot"};
    if (candidates.count > 0) {
        error_format(&error, "it has no good snapshot (%s); --fresh starts over",
                     candidates.items[0].problem.text);
    }
    fail_alone(0, &error);
}

static int reserve(char **argv, struct error *error)
{
    for (size_t i = 0; i < candidates.count; i++) {
        const Store__Image *image = candidate_open(&candidates, &candidates.items[i]);
        if (image) {
            addresses_want(image);
            descriptors_want(image);
        }
        part_reader_close(&candidates.items[i].reader);
    }
    int result = addresses_reserve(argv, error);
    return result < 0 ? result : descriptors_reserve(error);
}

static void start_world(char **argv)
{
    struct error error;
    const Store__Manifest *guide = find_guide();
    uint32_t rank = candidates.rank < guide->n_parts ? candidates.rank : 0;
    if (reserve(argv, &error) < 0 || lower_half_prepare(&error) < 0 ||
        world_start(guide->mpi_library, guide->parts[rank]->thread_level, &world, &error) < 0) {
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
    int fd = world.rank == 0 ? lock_take(candidates.directory, &error) : 0;
    require_of_all(fd, 0, &error);
    fd = world.rank == 0 ? fd : lock_join(candidates.directory, &error);
    require_of_all(fd, 0, &error);
    return fd;
}

static struct files files_of(const struct candidate *candidate)
{
    return (struct files){
        .directory = candidates.directory,
        .manifest = candidate->manifest,
        .reader = &candidate->reader,
        .image = candidate->reader.index->image,
        .rank = world.rank,
    };
}

static enum verdict load(struct candidate *candidate)
{
    if (candidate->verdict == VERDICT_GOOD && candidate->manifest->n_parts != world.ranks) {
        error_format(&candidate->problem,
                     "it was taken of %zu ranks, and this job has %" PRIu32
                     "; start as many, or give --fresh to start over",
                     candidate->manifest->n_parts, world.ranks);
        return VERDICT_REFUSED;
    }
    if (!candidate_open(&candidates, candidate)) {
        return candidate->verdict;
    }
    struct files files = files_of(candidate);
    enum verdict verdict = files_check(&files, &candidate->problem);
    return verdict == VERDICT_GOOD ? memory_load(&candidate->reader, &candidate->problem) : verdict;
}

/* Nodes' views of the directory can differ, so each rank proposes its newest below `bound`. */
static struct candidate *next_candidate(uint64_t bound)
{
    static struct candidate unseen = {.verdict = VERDICT_DAMAGED};
    struct candidate *own = candidates.items;
    struct candidate *end = candidates.items + candidates.count;
    while (own < end && own->id >= bound) {
        own++;
    }
    unseen.id = world_maximum(own < end ? own->id : 0);
    error_format(&unseen.problem, "rank %" PRIu32 " does not see it", world.rank);
    return own < end && own->id == unseen.id ? own : &unseen;
}

static struct candidate *load_newest_good(void)
{
    for (struct candidate *candidate = next_candidate(UINT64_MAX); candidate->id > 0;
         candidate = next_candidate(candidate->id)) {
        bool is_speaker = false;
        enum verdict verdict = agree(load(candidate), &is_speaker);
        if (verdict == VERDICT_GOOD) {
            return candidate;
        }
        if (verdict == VERDICT_REFUSED) {
            if (is_speaker) {
                tell_refusal(candidate->id, &candidate->problem);
            }
            fail_together();
        }
        if (is_speaker) {
            tell("warning: passing over snapshot %" PRIu64 ": %s", candidate->id,
                 candidate->problem.text);
        }
        part_reader_close(&candidate->reader);
        addresses_clear();
    }
    if (world.rank == 0) {
        tell_refusal(0, &(struct error){"it has no good snapshot; --fresh starts over"});
    }
    fail_together();
}

/* Newer snapshots go first: once the files are rolled back, they no longer match those. */
static int take_over_directory(uint64_t id, struct error *error)
{
    int result = exits_reset(candidates.directory, error);
    return result < 0 ? result : store_retire_after(candidates.directory, id, error);
}

static int reopen(struct files *files, struct error *error)
{
    int result = memory_map_shared_files(files, error);
    if (result == 0) {
        result = descriptors_open(files, error);
    }
    files_clear(files);
    if (result == 0 && chdir(files->image->working_directory) < 0) {
        result = error_from_errno(error, "cannot enter %s", files->image->working_directory);
    }
    return result < 0 ? result : descriptors_lock(files->image, error);
}

static _Noreturn void go_ahead(const struct candidate *chosen, int lock_fd)
{
    struct error error;
    uint64_t id = chosen->id;
    struct files files = files_of(chosen);
    require_of_all(world.rank == 0 ? take_over_directory(id, &error) : 0, id, &error);
    require_of_all(files_roll_back(&files, &error), id, &error);
    require_of_all(reopen(&files, &error), id, &error);
    if (world.rank == 0) {
        tell("continuing from snapshot %" PRIu64 " in %s", id, candidates.directory);
    }
    uintptr_t entry = files.image->entry;
    addresses_release(files.image);
    descriptors_hand_over(files.image);
    candidates_clear(&candidates);
    lower_half_hand_over(entry, id, lock_fd);
}

int main(int argc, char **argv)
{
    struct launch launch;
    if (argc != 2 || !launch_decode(getenv(LAUNCH_VARIABLE), &launch)) {
        tell("ckpt-restorer is for 'ckptctl exec --dir' to run");
        return 2;
    }
    struct error error;
    candidates.directory = argv[1];
    candidates.rank = launch_rank();
    int result = candidates_find(&candidates, &launch, &error);
    launch_clear(&launch);
    if (result < 0) {
        fail_alone(0, &error);
    }
    start_world(argv);
    int lock_fd = lock_directory();
    lower_half_mark_all();
    go_ahead(load_newest_good(), lock_fd);
}
