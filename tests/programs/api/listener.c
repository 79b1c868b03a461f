/*
 * Appends a line to events.RANK for each event, and obeys files that the test makes:
 *
 *   veto.RANK    the quiescent callback fails the round
 *   chat.RANK    it sends a message, which it must not
 *   abort.RANK   the rank aborts the rank whose number the file holds, once
 *   warn.RANK    it sends a warning, once
 *   end          the rank finalizes; after a fault it just exits
 *
 * With the argument "regions" it is saved through regions, and otherwise as an image. It sends no
 * messages of its own, so that it outlives a dead rank.
 */
#include <ckptclient.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/programs/support/check.h"

static const char *const kind_names[] = {
    "quiescent", "continue", "restart", "terminate", "fault", "warning", "lost", "found",
};

static _Thread_local bool is_main_thread;
static atomic_bool has_seen_fault;

static FILE *open_for_rank(const char *prefix, const char *mode)
{
    char path[4096];
    snprintf(path, sizeof path, "%s.%d", prefix, world_rank);
    return fopen(path, mode);
}

static bool is_ordered(const char *order, bool once, char *content, int size)
{
    char path[64];
    snprintf(path, sizeof path, "%s.%d", order, world_rank);
    FILE *file = fopen(path, "r");
    if (!file) {
        return false;
    }
    if (content && !fgets(content, size, file)) {
        *content = '\0';
    }
    fclose(file);
    return !once || unlink(path) == 0;
}

static FILE *open_own_file(const struct ckpt_event *event, const char *mode)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/note", event->directory);
    FILE *file = fopen(path, mode);
    CHECK(file);
    return file;
}

static int on_quiescent(const struct ckpt_event *event)
{
    CHECK((event->directory != NULL) == (event->snapshot > 0));
    CHECK_EQUAL(ckpt_safepoint(), CKPT_E_ORDER);
    if (event->directory) {
        FILE *file = open_own_file(event, "w");
        fprintf(file, "rank-%d-in-%" PRIu64, world_rank, event->snapshot);
        fclose(file);
    }
    if (is_ordered("chat", true, NULL, 0)) {
        MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
    }
    return is_ordered("veto", true, NULL, 0) ? 42 : 0;
}

static int record(const struct ckpt_event *event, void *context)
{
    CHECK(context == &has_seen_fault);
    CHECK_EQUAL(is_main_thread, event->kind <= CKPT_EVENT_RESTART);
    FILE *log = open_for_rank("events", "a");
    fputs(kind_names[event->kind], log);
    if (event->kind <= CKPT_EVENT_RESTART) {
        fprintf(log, " %" PRIu64, event->snapshot);
    }
    if (event->kind == CKPT_EVENT_RESTART) {
        char note[64] = "";
        FILE *file = open_own_file(event, "r");
        fprintf(log, " %s", fgets(note, sizeof note, file));
        fclose(file);
    }
    if (event->kind == CKPT_EVENT_FAULT) {
        has_seen_fault = true;
        fprintf(log, " epoch %" PRIu64 " dead", event->epoch);
        for (int i = 0; i < event->dead_count; i++) {
            fprintf(log, " %d", event->dead[i]);
        }
    }
    if (event->kind == CKPT_EVENT_WARNING) {
        fprintf(log, " %s within %" PRIu64, event->text, event->within_ns);
    }
    fputc('\n', log);
    fclose(log);
    return event->kind == CKPT_EVENT_QUIESCENT ? on_quiescent(event) : 0;
}

static void obey(void)
{
    char text[64];
    if (is_ordered("abort", true, text, sizeof text)) {
        int victim = (int)test_number(text);
        CHECK_EQUAL(ckpt_abort(&victim, 1, 9), 0);
    }
    if (is_ordered("warn", true, text, sizeof text)) {
        CHECK_EQUAL(ckpt_warn(text, 5), 0);
    }
}

int main(int argc, char **argv)
{
    is_main_thread = true;
    for (int kind = 0; kind <= CKPT_EVENT_DAEMON_FOUND; kind++) {
        CHECK_EQUAL(ckpt_set_callback(kind, record, &has_seen_fault), 0);
    }
    test_init(&argc, &argv, MPI_THREAD_SINGLE);
    if (argc > 1 && strcmp(argv[1], "regions") == 0) {
        ckpt_protect("size", &world_size, sizeof world_size);
        CHECK(ckpt_restore() >= 0);
    }
    fclose(open_for_rank("ready", "w"));
    while (access("end", F_OK) != 0) {
        int found;
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
        CHECK(ckpt_safepoint() >= 0);
        obey();
        usleep(1000);
    }
    if (has_seen_fault) {
        _exit(0);
    }
    MPI_Finalize();
    return 0;
}
