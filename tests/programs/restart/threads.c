/*
 * threads LEVEL: threads that hold locks, sleep, allocate, start others and call MPI, under a timer
 * of 1 kHz. A check has each of them make progress, and does to them what needs their ids.
 */
#include <errno.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/memory.h"
#include "tests/programs/restart/orders.h"
#include "tests/programs/support/check.h"

#define NS_PER_S UINT64_C(1000000000)

/* An emulated processor needs a longer one, or it does nothing but take signals. */
static long tick_us = 1000;

struct worker {
    const char *name;
    void (*step)(uint64_t count);
    int needed_level;
    bool takes_ticks;
    pthread_t thread;
    _Atomic uint64_t count;
    atomic_int pokes;
};

static struct worker main_worker = {.takes_ticks = true};
static __thread struct worker *self;
static __thread uint64_t own_count;
static atomic_bool stopping;
static _Atomic uint64_t ticks;
static int level;

static pthread_mutex_t checked_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t recursive_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static uint64_t guarded[2];

static void hold_locks(uint64_t count)
{
    CHECK_EQUAL(pthread_mutex_lock(&checked_lock), 0);
    CHECK_EQUAL(pthread_mutex_lock(&recursive_lock), 0);
    CHECK_EQUAL(pthread_rwlock_wrlock(&table_lock), 0);
    CHECK_EQUAL(guarded[0], guarded[1]);
    guarded[0] += count;
    CHECK_EQUAL(usleep(500), 0);
    guarded[1] += count;
    CHECK_EQUAL(pthread_mutex_lock(&checked_lock), EDEADLK);
    CHECK_EQUAL(pthread_mutex_trylock(&recursive_lock), 0);
    CHECK_EQUAL(pthread_rwlock_unlock(&table_lock), 0);
    CHECK(pthread_mutex_unlock(&recursive_lock) == 0 && pthread_mutex_unlock(&recursive_lock) == 0);
    CHECK_EQUAL(pthread_mutex_unlock(&checked_lock), 0);
    CHECK_EQUAL(usleep(100), 0);
}

static void sleep_in_every_way(uint64_t count)
{
    (void)count;
    CHECK_EQUAL(nanosleep(&(struct timespec){0, 2000000}, NULL), 0);
    CHECK_EQUAL(poll(NULL, 0, 2), 0);
    CHECK_EQUAL(select(0, NULL, NULL, NULL, &(struct timeval){0, 2000}), 0);

#if __GLIBC_PREREQ(2, 30)
    uint64_t due_ns = monotonic_ns() + 2000000;
    struct timespec due = {(time_t)(due_ns / NS_PER_S), (long)(due_ns % NS_PER_S)};
    sem_t never;
    sem_init(&never, 0, 0);
    CHECK(sem_clockwait(&never, CLOCK_MONOTONIC, &due) < 0);
    CHECK_EQUAL(errno, ETIMEDOUT);
    CHECK(monotonic_ns() >= due_ns);
#endif
}

static void allocate(uint64_t count)
{
    static __thread struct {
        unsigned char *bytes;
        size_t size;
    } blocks[64];
    for (uint64_t i = count * 50; i < (count + 1) * 50; i++) {
        __auto_type block = &blocks[scramble(i) % COUNT_OF(blocks)];
        CHECK(!block->bytes || block->bytes[block->size - 1] == (unsigned char)block->size);
        free(block->bytes);
        block->size = 1 + scramble(i + 1) % (i % 16 ? 2000 : 300000);
        block->bytes = memset(test_allocate(block->size, 1), (int)block->size, block->size);
    }
    usleep(500);
}

/* After a restart each of these visits the lower half, where no capture may find the thread. */
static void drop_pages(uint64_t count)
{
    (void)count;
    char *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 1000; i++) {
        CHECK_EQUAL(madvise(page, 1, MADV_DONTNEED), 0);
    }
    CHECK_EQUAL(munmap(page, 1), 0);
    usleep(100);
}

static void read_clock(uint64_t count)
{
    (void)count;
    for (uint64_t start_ns = monotonic_ns(), last_ns = start_ns; last_ns < start_ns + 200000;) {
        uint64_t now_ns = monotonic_ns();
        CHECK(now_ns >= last_ns);
        last_ns = now_ns;
    }
    usleep(1000);
}

static void *be_child(void *value)
{
    CHECK(own_count == 0);
    hold_locks(1);
    if (level == MPI_THREAD_MULTIPLE) {
        int flag = 0;
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    }
    return value;
}

static void spawn(uint64_t count)
{
    pthread_t child;
    void *result = NULL;
    CHECK_EQUAL(pthread_create(&child, NULL, be_child, (void *)count), 0);
    CHECK(pthread_join(child, &result) == 0 && result == (void *)count);
}

/* With the rank itself, since threads of different ranks stop at different counts. */
static void communicate(uint64_t count)
{
    uint64_t received = 0;
    int tag = (unsigned char)self->name[0];
    MPI_Sendrecv(&count, 1, MPI_UINT64_T, world_rank, tag, &received, 1, MPI_UINT64_T, world_rank,
                 tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(received, count);
    usleep(300);
}

static void poke_main_thread(uint64_t count)
{
    (void)count;
    int pokes = main_worker.pokes;
    CHECK_EQUAL(pthread_kill(main_worker.thread, SIGUSR1), 0);
    while (main_worker.pokes == pokes) {
        usleep(100);
    }
}

static struct worker workers[] = {
    {.name = "poker", .step = poke_main_thread},
    {.name = "holder", .step = hold_locks},
    {.name = "contender", .step = hold_locks},
    {.name = "sleeper", .step = sleep_in_every_way},
    {.name = "dropper", .step = drop_pages},
    {.name = "spawner", .step = spawn},
    {.name = "allocator", .step = allocate, .takes_ticks = true},
    {.name = "reallocator", .step = allocate, .takes_ticks = true},
    {.name = "timekeeper", .step = read_clock, .takes_ticks = true},
    {.name = "first",
     .step = communicate,
     .takes_ticks = true,
     .needed_level = MPI_THREAD_MULTIPLE},
    {.name = "second",
     .step = communicate,
     .takes_ticks = true,
     .needed_level = MPI_THREAD_MULTIPLE},
};

#define FOR_EACH_WORKER(worker)                                                           \
    for (struct worker *worker = workers; worker < workers + COUNT_OF(workers); worker++) \
        if (level >= worker->needed_level)

/* On the wrong thread-local storage, it would find no worker. */
static void on_signal(int number)
{
    CHECK(self && pthread_equal(self->thread, pthread_self()));
    ticks += number == SIGALRM;
    self->pokes += number == SIGUSR1;
}

static void on_timer(int number, siginfo_t *info, void *context)
{
    (void)context;
    CHECK(number == SIGRTMIN && info->si_code == SI_TIMER && info->si_value.sival_ptr == workers);
}

static timer_t start_posix_timer(void)
{
    struct sigaction action = {.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_ptr = workers};
    timer_t timer;
    CHECK(sigaction(SIGRTMIN, &action, NULL) == 0 &&
          timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, tick_us * 1000}, {0, tick_us * 1000}},
                        NULL) == 0);
    return timer;
}

static void take_ticks(struct worker *worker)
{
    self = worker;
    worker->thread = pthread_self();
    sigset_t set;
    sigfillset(&set);
    if (worker->takes_ticks) {
        sigemptyset(&set);
    }
    pthread_sigmask(SIG_SETMASK, &set, NULL);
}

static void *work(void *worker)
{
    take_ticks(worker);
    pthread_setname_np(pthread_self(), self->name);
    while (!stopping) {
        self->step(own_count);
        CHECK_EQUAL(++own_count, ++self->count);
    }
    return NULL;
}

static void note_cancellation(void *flag)
{
    *(bool *)flag = true;
}

static void *wait_for_cancellation(void *flag)
{
    pthread_cleanup_push(note_cancellation, flag);
    sleep(1000000);
    CHECK_FAIL("a long sleep has ended early");
    pthread_cleanup_pop(0);
}

/* Cancels the thread that the last check started, and starts another. */
static void check_cancellation(void)
{
    static pthread_t victim;
    static bool exists;
    static bool was_cancelled;
    if (exists) {
        void *result = NULL;
        CHECK(pthread_cancel(victim) == 0 && pthread_join(victim, &result) == 0);
        CHECK(result == PTHREAD_CANCELED && was_cancelled);
    }
    exists = true;
    was_cancelled = false;
    sigset_t all;
    sigset_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    CHECK_EQUAL(pthread_create(&victim, NULL, wait_for_cancellation, &was_cancelled), 0);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
}

static void check(void)
{
    uint64_t old_ticks = ticks;
    FOR_EACH_WORKER (worker) {
        uint64_t count = worker->count;
        while (worker->count < count + 2) {
            usleep(200);
        }
        int pokes = worker->pokes;
        CHECK_EQUAL(pthread_kill(worker->thread, worker->takes_ticks ? SIGUSR1 : 0), 0);
        while (worker->takes_ticks && worker->pokes == pokes) {
            usleep(200);
        }
        char name[16];
        cpu_set_t cpus;
        CHECK_EQUAL(pthread_getname_np(worker->thread, name, sizeof name), 0);
        CHECK(strcmp(name, worker->name) == 0);
        CHECK_EQUAL(pthread_getaffinity_np(worker->thread, sizeof cpus, &cpus), 0);
    }
    while (ticks < old_ticks + 5) {
        usleep(200);
    }
    check_cancellation();
}

int main(int argc, char **argv)
{
    const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                          MPI_THREAD_MULTIPLE};
    level = levels[test_number(argv[1])];
    tick_us = argc > 2 ? (long)test_number(argv[2]) : tick_us;
    /* First, so that the MPI's threads take none. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    test_init(&argc, &argv, level);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    main_worker.thread = pthread_self();
    FOR_EACH_WORKER (worker) {
        pthread_t thread;
        CHECK_EQUAL(pthread_create(&thread, NULL, work, worker), 0);
    }
    take_ticks(&main_worker);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, tick_us}, {0, tick_us}}, NULL) == 0);
    timer_t timer = start_posix_timer();

    while (orders_follow(check)) {
        usleep(200);
    }
    stopping = true;
    FOR_EACH_WORKER (worker) {
        CHECK_EQUAL(pthread_join(worker->thread, NULL), 0);
    }
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);
    CHECK(timer_delete(timer) == 0);
    MPI_Finalize();
    return 0;
}
