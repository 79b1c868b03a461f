/*
 * survey [DIRECTORY]
 *
 * The MPI program with which `ckptctl doctor` checks several nodes. It passes messages round a
 * ring, and checks each. Given a directory, it describes the nodes, tries that directory, and has
 * itself quiesced. Otherwise it has itself saved and stopped, and once restarted goes on a while.
 */
#include <ckptclient.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tools/ckptctl/doctor/survey.h"

enum {
    LINE_BYTES = 512,
    /* Enough for a network to take the message straight from its buffer. */
    MESSAGE_WORDS = 1 << 16,
    STEPS_AFTER_RESTART = 8,
};

static int rank;
static int ranks;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        fputs("survey: out of memory\n", stderr);
        abort();
    }
    return memory;
}

/* Rank 0 prints each member's line, unless that is empty. Returns there whether any was not. */
static bool print_lines(MPI_Comm members, const char *prefix, const char line[LINE_BYTES])
{
    int count = 0;
    MPI_Comm_size(members, &count);
    char(*lines)[LINE_BYTES] = allocate(rank == 0 ? (size_t)count : 1, LINE_BYTES);
    MPI_Gather(line, LINE_BYTES, MPI_CHAR, lines, LINE_BYTES, MPI_CHAR, 0, members);
    bool has_printed = false;
    for (int i = 0; rank == 0 && i < count; i++) {
        if (*lines[i]) {
            printf("%s%s\n", prefix, lines[i]);
            has_printed = true;
        }
    }
    free(lines);
    return has_printed;
}

static void describe_nodes(MPI_Comm leaders, const struct utsname *system)
{
    char libc[64] = "no glibc";
    confstr(_CS_GNU_LIBC_VERSION, libc, sizeof libc);
    glob_t devices = {0};
    glob("/sys/class/infiniband/*", 0, NULL, &devices);
    char line[LINE_BYTES] = "";
    snprintf(line, sizeof line, "%s: Linux %s on %s, %s, pages of %ld KiB, RDMA: %s",
             system->nodename, system->release, system->machine, libc, sysconf(_SC_PAGESIZE) / 1024,
             devices.gl_pathc > 0 ? basename(devices.gl_pathv[0]) : "none");
    globfree(&devices);
    print_lines(leaders, SURVEY_NODE, line);
}

/* As a journal's entries are made. Returns what could not be done, or NULL. */
static const char *publish_file(int node)
{
    char draft[32];
    char name[32];
    snprintf(draft, sizeof draft, "draft-%d", node);
    snprintf(name, sizeof name, "node-%d", node);
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (fd < 0 || write(fd, &node, sizeof node) != sizeof node || fsync(fd) < 0 || close(fd) < 0) {
        return "write a file";
    }
    return link(draft, name) < 0 ? "make a hard link" : NULL;
}

static const char *read_file(int node)
{
    char name[32];
    snprintf(name, sizeof name, "node-%d", node);
    int content = -1;
    errno = EIO; /* for a file that is there and wrong */
    int fd = open(name, O_RDONLY);
    bool is_right = fd >= 0 && read(fd, &content, sizeof content) > 0 && close(fd) == 0;
    return is_right && content == node ? NULL : "read what the next node has written";
}

static void try_files(MPI_Comm leaders, const char *host, const char *directory)
{
    int node = 0;
    int nodes = 0;
    MPI_Comm_rank(leaders, &node);
    MPI_Comm_size(leaders, &nodes);
    const char *undone = chdir(directory) < 0 ? "enter the directory" : publish_file(node);
    int cause = errno;
    int all_wrote = !undone;
    MPI_Allreduce(MPI_IN_PLACE, &all_wrote, 1, MPI_INT, MPI_MIN, leaders);
    if (all_wrote) {
        undone = read_file((node + 1) % nodes);
        cause = errno;
    }
    char line[LINE_BYTES] = "";
    if (undone) {
        snprintf(line, sizeof line, "%s cannot %s: %s", host, undone, strerror(cause));
    }
    struct statfs volume = {0};
    bool are_shared = !print_lines(leaders, SURVEY_FILES_BAD, line) && statfs(".", &volume) == 0;
    if (are_shared && rank == 0) {
        printf(SURVEY_FILES_GOOD "%d nodes share it, with hard links; its type is %#lx\n", nodes,
               (unsigned long)volume.f_type);
    }
}

/* The launcher's idea of a node may not be ckptd's, which goes by the host's name. */
static MPI_Comm choose_leaders(const struct utsname *system)
{
    char(*names)[sizeof system->nodename] = allocate((size_t)ranks, sizeof *names);
    MPI_Allgather(system->nodename, sizeof *names, MPI_CHAR, names, sizeof *names, MPI_CHAR,
                  MPI_COMM_WORLD);
    int first = 0;
    while (strcmp(names[first], system->nodename) != 0) {
        first++;
    }
    free(names);
    MPI_Comm leaders;
    MPI_Comm_split(MPI_COMM_WORLD, first == rank ? 0 : MPI_UNDEFINED, rank, &leaders);
    return leaders;
}

static void inspect_nodes(const char *directory)
{
    struct utsname system;
    uname(&system);
    MPI_Comm leaders = choose_leaders(&system);
    if (leaders != MPI_COMM_NULL) {
        describe_nodes(leaders, &system);
        try_files(leaders, system.nodename, directory);
        MPI_Comm_free(&leaders);
    }
}

static uint64_t word_for(uint64_t step, int sender, size_t index)
{
    return (step * (uint64_t)ranks + (uint64_t)sender) * MESSAGE_WORDS + index;
}

/* The buffers are new each time, which a cache of registered memory must notice. */
static void pass_messages(uint64_t step)
{
    uint64_t *sent = allocate(MESSAGE_WORDS, sizeof *sent);
    uint64_t *received = allocate(MESSAGE_WORDS, sizeof *received);
    for (size_t i = 0; i < MESSAGE_WORDS; i++) {
        sent[i] = word_for(step, rank, i);
    }
    int sender = (rank + ranks - 1) % ranks;
    MPI_Sendrecv(sent, MESSAGE_WORDS, MPI_UINT64_T, (rank + 1) % ranks, 0, received, MESSAGE_WORDS,
                 MPI_UINT64_T, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < MESSAGE_WORDS; i++) {
        if (received[i] != word_for(step, sender, i)) {
            fprintf(stderr, "rank %d has received a wrong message from rank %d\n", rank, sender);
            MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        }
    }
    free(sent);
    free(received);
}

/* Keeps the ring busy until the round has ended. Every rank gets its outcome. */
static struct ckpt_outcome run_round(unsigned flags, uint64_t *step)
{
    struct ckpt_outcome outcome = {.result = CKPT_RESULT_FAILED};
    int state = rank == 0 ? ckpt_request(flags) : 0;
    do {
        pass_messages((*step)++);
        if (rank == 0 && state == 0) {
            state = ckpt_test(&outcome);
        }
        MPI_Bcast(&state, 1, MPI_INT, 0, MPI_COMM_WORLD);
    } while (state == 0);
    if (state < 0) {
        snprintf(outcome.error, sizeof outcome.error, "%s", ckpt_last_error());
    }
    MPI_Bcast(&outcome, sizeof outcome, MPI_BYTE, 0, MPI_COMM_WORLD);
    return outcome;
}

static void try_round(void)
{
    uint64_t step = 0;
    struct ckpt_outcome outcome = run_round(CKPT_QUIESCE_ONLY, &step);
    if (rank == 0 && outcome.result == CKPT_RESULT_OK) {
        printf(SURVEY_ROUND_GOOD "%d ranks were quiesced, and paused for %.1f ms\n", ranks,
               (double)outcome.paused_ns / 1e6);
    } else if (rank == 0) {
        printf(SURVEY_ROUND_BAD "%s\n", outcome.error);
    }
}

static void try_restart(void)
{
    uint64_t step = 0;
    struct ckpt_outcome outcome = run_round(CKPT_THEN_STOP, &step);
    for (int i = 0; i < STEPS_AFTER_RESTART; i++) {
        pass_messages(step++);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && outcome.result == CKPT_RESULT_RESTARTED) {
        puts(SURVEY_WENT_ON "the job was saved, stopped and restarted, and its messages are right");
    } else if (rank == 0) {
        printf(SURVEY_NOT_SAVED "%s\n", outcome.error);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (rank == 0) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        int length = 0;
        MPI_Get_library_version(version, &length);
        printf(SURVEY_MPI "%.*s\n", (int)strcspn(version, ",\n"), version);
    }
    if (argc == 2) {
        inspect_nodes(argv[1]);
        try_round();
    } else {
        try_restart();
    }
    return MPI_Finalize();
}
