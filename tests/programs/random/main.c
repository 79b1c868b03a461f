/*
 * A seeded random mix of nearly all of MPI, which checks every byte and status that it is given.
 * The checksum that it prints depends only on the seed, the steps, the ranks and the options.
 *
 *     random [--seed N] [--steps N] [--pause-every STEPS] [--threads N] [--io] [--onlooker]
 *            [--windows | --shared-windows] [--stragglers] [--simple-matching]
 *
 * Without --steps it runs until the driver says stop. An onlooker is a thread that makes only those
 * calls which programs make from any thread, at any thread level. With --shared-windows some of the
 * windows are shared ones, so all ranks must be on one node. With --stragglers, ranks often come
 * late to a collective. With --simple-matching there are no matched probes or synchronous sends.
 */
#include "tests/programs/random/engine.h"
#include "tests/programs/support/pause.h"

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Ranks meet after this many steps, which bounds the space that buffered sends need. */
enum {
    STEPS_PER_LAP = 200,
    BUFFER_BYTES_PER_ENGINE = 2 << 20,
    STEPS_PER_STRAGGLER = 40,
    MAX_THREADS = 8,
    ONLOOKER_INTERVAL_US = 100,
};

static struct {
    long seed;
    long steps;
    long pause_every;
    long threads;
    bool io;
    bool onlooker;
    bool windows;
    bool shared_windows;
    bool stragglers;
} options = {.seed = 1, .steps = LONG_MAX, .threads = 1};

static const struct {
    int weight;
    void (*run)(struct engine *engine);
} step_kinds[] = {
    {20, step_new_transfer},
    {42, step_advance_transfer},
    {10, step_complete_transfers},
    {4, step_collective},
    {7, step_open_collective},
    {3, step_churn_teams},
    {2, step_inspect_team},
    {3, step_halo},
    {2, step_shift},
    {1, step_farm},
    {1, step_sparse_exchange},
    {1, step_compute},
    {1, step_file},
};

static void run_step(struct engine *engine)
{
    int total = 0;
    for (size_t i = 0; i < sizeof(step_kinds) / sizeof(step_kinds[0]); i++) {
        total += step_kinds[i].weight;
    }
    size_t kind = 0;
    for (int ticket = draw(engine, total); ticket >= step_kinds[kind].weight; kind++) {
        ticket -= step_kinds[kind].weight;
    }
    step_kinds[kind].run(engine);
    if (engine->windows != NULL && one_in(engine, 2)) {
        step_window(engine);
    }
    if (options.stragglers && one_in(engine, STEPS_PER_STRAGGLER)) {
        step_late_collective(engine);
    }
    engine->step++;
}

static bool agree_to_stop(const struct engine *engine)
{
    int stop = driver_says_stop();
    MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, engine->control);
    return stop && options.steps == LONG_MAX;
}

/* Runs up to the next step at which all engines must be together. */
static void *run_lap(void *argument)
{
    struct engine *engine = argument;
    do {
        run_step(engine);
    } while (engine->step % STEPS_PER_LAP != 0 && engine->step < options.steps &&
             (options.pause_every == 0 || engine->step % options.pause_every != 0));
    return NULL;
}

/* Threads come and go with each lap, and take over one another's pending requests. */
static void run_engines(struct engine *engines)
{
    do {
        pthread_t threads[MAX_THREADS];
        for (int i = 1; i < options.threads; i++) {
            CHECK_EQUAL(pthread_create(&threads[i], NULL, run_lap, &engines[i]), 0);
        }
        run_lap(&engines[0]);
        for (int i = 1; i < options.threads; i++) {
            CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
        }
        if (options.pause_every > 0 && engines[0].step % options.pause_every == 0) {
            pause_polling();
        }
    } while (!agree_to_stop(&engines[0]) && engines[0].step < options.steps);
}

static _Atomic bool engines_have_stopped;

static void *look_on(void *unused)
{
    while (!engines_have_stopped) {
        int is_main = 1;
        double before = MPI_Wtime();
        MPI_Is_thread_main(&is_main);
        CHECK(!is_main && MPI_Wtime() >= before);
        usleep(ONLOOKER_INTERVAL_US);
    }
    return unused;
}

static void run_engines_with_onlooker(struct engine *engines)
{
    pthread_t onlooker;
    CHECK_EQUAL(pthread_create(&onlooker, NULL, look_on, NULL), 0);
    run_engines(engines);
    engines_have_stopped = true;
    CHECK_EQUAL(pthread_join(onlooker, NULL), 0);
}

static void engine_open(struct engine *engine, int number)
{
    engine->number = number;
    engine->random_state = scramble((uint64_t)options.seed * MAX_THREADS + (uint64_t)number);
    MPI_Comm_dup(MPI_COMM_WORLD, &engine->control);
    MPI_Comm_dup(MPI_COMM_WORLD, &engine->anyone);
    MPI_Comm world = MPI_COMM_WORLD;
    if (number > 0) {
        MPI_Comm_dup(MPI_COMM_WORLD, &world);
    }
    teams_open(engine, world);
    transfers_open(engine);
    teams_populate(engine);
    patterns_open(engine);
    if (options.windows || options.shared_windows) {
        windows_open(engine, options.shared_windows);
    }
    if (options.io && number == 0) {
        file_open(engine);
    }
}

static void engine_close(struct engine *engine)
{
    if (engine->file != NULL) {
        file_close(engine);
    }
    if (engine->windows != NULL) {
        windows_close(engine);
    }
    patterns_close(engine);
    teams_close(engine);
    transfers_close(engine);
    MPI_Comm_free(&engine->anyone);
    MPI_Comm_free(&engine->control);
}

static void parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"seed", required_argument, NULL, 'r'},
        {"steps", required_argument, NULL, 's'},
        {"pause-every", required_argument, NULL, 'p'},
        {"threads", required_argument, NULL, 't'},
        {"io", no_argument, NULL, 'i'},
        {"onlooker", no_argument, NULL, 'o'},
        {"windows", no_argument, NULL, 'w'},
        {"shared-windows", no_argument, NULL, 'W'},
        {"simple-matching", no_argument, NULL, 'm'},
        {"stragglers", no_argument, NULL, 'l'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (letter) {
        case 'r':
            options.seed = test_number(optarg);
            break;
        case 's':
            options.steps = test_number(optarg);
            break;
        case 'p':
            options.pause_every = test_number(optarg);
            break;
        case 't':
            options.threads = test_number(optarg);
            break;
        case 'i':
            options.io = true;
            break;
        case 'o':
            options.onlooker = true;
            break;
        case 'w':
            options.windows = true;
            break;
        case 'W':
            options.shared_windows = true;
            break;
        case 'm':
            has_simple_matching = true;
            break;
        case 'l':
            options.stragglers = true;
            break;
        default:
            CHECK_FAIL("wrong usage");
        }
    }
    CHECK(optind == argc && options.threads >= 1 && options.threads <= MAX_THREADS);
}

int main(int argc, char **argv)
{
    parse_options(argc, argv);
    int level = options.onlooker ? MPI_THREAD_FUNNELED : MPI_THREAD_SINGLE;
    test_init(&argc, &argv, options.threads > 1 ? MPI_THREAD_MULTIPLE : level);
    CHECK(world_size >= 2 && world_size <= MAX_RANKS);
    static char subject[32];
    snprintf(subject, sizeof(subject), "seed %ld", options.seed);
    test_set_subject(subject);

    int buffer_bytes = (int)options.threads * BUFFER_BYTES_PER_ENGINE;
    void *buffer = test_allocate(buffer_bytes, 1);
    MPI_Buffer_attach(buffer, buffer_bytes);
    static struct engine engines[MAX_THREADS];
    for (int i = 0; i < options.threads; i++) {
        engine_open(&engines[i], i);
    }
    (options.onlooker ? run_engines_with_onlooker : run_engines)(engines);
    uint64_t checksum = 0;
    for (int i = 0; i < options.threads; i++) {
        engine_close(&engines[i]);
        checksum += scramble(engines[i].checksum + (uint64_t)world_rank);
    }
    MPI_Buffer_detach((void *)&buffer, &buffer_bytes);
    free(buffer);

    MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (world_rank == 0) {
        printf("steps %ld checksum %016" PRIx64 "\n", engines[0].step, checksum);
    }
    MPI_Finalize();
    return 0;
}
