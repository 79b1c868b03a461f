/* Sets all that the kernel keeps for a process, and checks that it stays set. */
#include <dlfcn.h>
#include <errno.h>
#include <fenv.h>
#include <mpi.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/restart/orders.h"
#include "tests/programs/support/check.h"

enum {
    PAGE = 4096,
    FILE_LIMIT = 777,
    TIMER_VALUE = 42,
    HOUR_S = 3600
};
#define MS UINT64_C(1000000)

static char alternate_stack[1 << 16];
static volatile sig_atomic_t ran_on_alternate_stack;
static volatile sig_atomic_t child_signals;
static volatile sig_atomic_t asked_to_stop;
static timer_t timer;
static char *hidden_page;
static char *advised_page;
static const char *program;

static void note_stack(int number)
{
    char here = (char)number;
    ran_on_alternate_stack = (uintptr_t)&here - (uintptr_t)alternate_stack < sizeof alternate_stack;
}

static void note_signal(int number)
{
    child_signals += number == SIGCHLD;
    asked_to_stop |= number == SIGTERM;
}

static void set_signals(void)
{
    CHECK(sigaltstack(&(stack_t){alternate_stack, 0, sizeof alternate_stack}, NULL) == 0);
    struct sigaction action = {.sa_handler = note_stack, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGWINCH, &action, NULL) == 0);
    signal(SIGCHLD, note_signal);
    signal(SIGTERM, note_signal);
    signal(SIGTTOU, SIG_IGN);

    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigaddset(&blocked, SIGURG);
    sigaddset(&blocked, SIGRTMIN);
    CHECK(sigprocmask(SIG_BLOCK, &blocked, NULL) == 0);
    CHECK(raise(SIGURG) == 0);

    /* The second that is made, so that its id is not the first one free. */
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = TIMER_VALUE};
    timer_t first;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &first) == 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_delete(first) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {HOUR_S, 0}}, NULL) == 0);
    alarm(HOUR_S);
}

static void check_signals(void)
{
    test_set_subject("signals");
    ran_on_alternate_stack = 0;
    CHECK(raise(SIGWINCH) == 0 && ran_on_alternate_stack);
    struct sigaction action;
    CHECK(sigaction(SIGWINCH, NULL, &action) == 0 && action.sa_handler == note_stack);
    CHECK(!(action.sa_flags & SA_SIGINFO));
    CHECK(signal(SIGTTOU, SIG_IGN) == SIG_IGN);
    sigset_t set;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0 && sigismember(&set, SIGUSR2));
    CHECK(sigpending(&set) == 0 && sigismember(&set, SIGURG));

    test_set_subject("timers");
    struct itimerval interval;
    CHECK(getitimer(ITIMER_REAL, &interval) == 0 && interval.it_value.tv_sec > HOUR_S / 2);
    struct itimerspec left;
    CHECK(timer_gettime(timer, &left) == 0 && left.it_value.tv_sec > HOUR_S / 2);
    uint64_t due_ns = monotonic_ns() + 5 * MS;
    struct itimerspec soon = {.it_value = {due_ns / (1000 * MS), due_ns % (1000 * MS)}};
    CHECK(timer_settime(timer, TIMER_ABSTIME, &soon, NULL) == 0);
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    siginfo_t info;
    CHECK_EQUAL(sigwaitinfo(&set, &info), SIGRTMIN);
    CHECK(monotonic_ns() >= due_ns && info.si_value.sival_int == TIMER_VALUE);
    CHECK(timer_settime(timer, 0, &left, NULL) == 0);
}

static char *map_page(char content)
{
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return memset(page, content, PAGE);
}

static void set_process(void)
{
    umask(027);
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = FILE_LIMIT;
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(fesetround(FE_UPWARD) == 0);
    hidden_page = map_page('h');
    CHECK(mprotect(hidden_page, PAGE, PROT_NONE) == 0);
    advised_page = map_page('a');
    CHECK(madvise(advised_page, PAGE, MADV_RANDOM) == 0);
}

static __attribute__((noinline)) void use_stack(size_t size)
{
    volatile char block[size];
    for (size_t end = size; end >= PAGE; end -= PAGE) {
        block[end - 1] = 1;
    }
    CHECK(block[size - 1] == 1);
}

static void check_memory(void)
{
    test_set_subject("memory");
    CHECK(write(STDOUT_FILENO, hidden_page, 1) < 0 && errno == EFAULT);
    CHECK(mprotect(hidden_page, PAGE, PROT_READ) == 0 && hidden_page[PAGE - 1] == 'h');
    CHECK(mprotect(hidden_page, PAGE, PROT_NONE) == 0 && advised_page[0] == 'a');

    static size_t depth;
    depth += (size_t)512 << 10;
    use_stack(depth);

    enum {
        BLOCKS = 400
    };
    void *volatile blocks[BLOCKS];
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = test_allocate(1, 100000);
    }
    char *grown = sbrk(0);
    for (size_t i = 0; i < BLOCKS; i++) {
        free(blocks[i]);
    }
    CHECK(grown - (char *)sbrk(0) > (20 << 20));
}

static void check_process(void)
{
    test_set_subject("process");
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == FILE_LIMIT);
    CHECK_EQUAL(umask(027), 027);
    CHECK_EQUAL(fegetround(), FE_UPWARD);

    char line[256] = "";
    FILE *file = fopen("/proc/self/cmdline", "r");
    CHECK(file && fgets(line, sizeof line, file) && strcmp(line, program) == 0);
    fclose(file);

    /* The writers of the snapshots so far have left no trace. */
    CHECK(child_signals == 0 && wait(NULL) < 0 && errno == ECHILD);
    CHECK_EQUAL(WEXITSTATUS(system("exit 7")), 7);
    while (child_signals == 0) { /* one of the MPI's threads may have taken it */
        sched_yield();
    }
    CHECK_EQUAL(child_signals--, 1);

    cpu_set_t cpus;
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_ISSET(sched_getcpu(), &cpus));
    printf("rank %d runs on %d processors\n", world_rank, CPU_COUNT(&cpus));
    fflush(stdout);
}

static void check_all(void)
{
    check_signals();
    check_memory();
    check_process();
}

static void check_clocks(void)
{
    test_set_subject("clocks");
    static uint64_t last_ns;
    static clock_t last_cpu;
    static double last_wtime;
    uint64_t now_ns = monotonic_ns();
    CHECK(now_ns >= last_ns && (last_ns == 0 || now_ns - last_ns < 1000 * MS * HOUR_S));
    CHECK(clock() >= last_cpu && MPI_Wtime() >= last_wtime);
    last_cpu = clock();
    last_wtime = MPI_Wtime();

    last_ns = now_ns + MS;
    struct timespec until = {last_ns / (1000 * MS), last_ns % (1000 * MS)};
    CHECK_EQUAL(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL), 0);
    CHECK(asked_to_stop || (usleep(1000) == 0 && poll(NULL, 0, 1) == 0));
}

static void post(union sigval semaphore)
{
    sem_post(semaphore.sival_ptr);
}

/* Comes last, since no snapshot can hold such a timer. */
static void check_timer_with_a_thread(void)
{
    static sem_t rung;
    sem_init(&rung, 0, 0);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = post,
                             .sigev_value.sival_ptr = &rung};
    timer_t threaded;
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &threaded) == 0);
    uint64_t due_ns = monotonic_ns() + 5 * MS;
    struct itimerspec soon = {.it_value = {due_ns / (1000 * MS), due_ns % (1000 * MS)}};
    CHECK(timer_settime(threaded, TIMER_ABSTIME, &soon, NULL) == 0);
    CHECK(sem_wait(&rung) == 0 && monotonic_ns() >= due_ns && timer_delete(threaded) == 0);
}

static void say_exit_handler_ran(void)
{
    printf("rank %d ran its exit handler\n", world_rank);
}

static __attribute__((destructor)) void say_destructor_ran(void)
{
    printf("rank %d ran its destructor\n", world_rank);
}

/* With an argument it waits in MPI alone, where a signal interrupts nothing that it checks. */
int main(int argc, char **argv)
{
    program = argv[0];
    atexit(say_exit_handler_ran);
    set_signals();
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    set_process();
    for (int stops = 0; !stops && orders_follow(check_all);) {
        if (argc == 1) {
            check_clocks();
        }
        MPI_Allreduce(&(int){asked_to_stop}, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (getenv("TEST_THREADED_TIMER")) { /* not in the images of earlier versions */
        check_timer_with_a_thread();
    }
    /* Newer UCXs take over the program's plain calls of it, and with them $ORIGIN. */
    __typeof__(dlopen) *open_library = (__typeof__(dlopen) *)dlsym(RTLD_DEFAULT, "dlopen");
    if (!open_library("$ORIGIN/../libyield.so", RTLD_NOW | RTLD_LOCAL)) {
        CHECK_FAIL("%s", dlerror());
    }
    MPI_Finalize();
    return 0;
}
