/* Children behave as they do without the layer. */
#include "tests/programs/cases/case.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void check_childless(void)
{
    CHECK_EQUAL(waitpid(-1, NULL, WNOHANG), -1);
    CHECK_EQUAL(errno, ECHILD);
}

/* Not even a private daemon that this rank has started. */
static void no_child_to_wait_for(void)
{
    check_childless();
    pause_polling();
    check_childless();
}

static void forked_child_lives_through_a_round(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    post(MPI_COMM_WORLD, reversed(world_rank), TAG, 1, SMALL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        char byte = 0;
        close(ends[1]);
        _exit(read(ends[0], &byte, 1) == 0 ? 17 : 1);
    }
    close(ends[0]);
    expect_drained(1);
    pause_polling();
    close(ends[1]);
    int status = 0;
    CHECK_EQUAL(wait(&status), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 17);
    check_childless();
    receive(MPI_COMM_WORLD, reversed(world_rank), TAG, 1, SMALL);
}

/* It runs the exit handlers that it inherited, which must not take the rank out of the job. */
static void forked_child_calls_exit(void)
{
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        exit(5);
    }
    int status = 0;
    CHECK_EQUAL(wait(&status), child);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 5);
    pause_polling();
}

static void shell_commands(void)
{
    // NOLINTNEXTLINE(cert-env33-c): running a shell is the point
    int status = system("exit 3");
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 3);
    // NOLINTNEXTLINE(cert-env33-c)
    FILE *output = popen("echo hello 2>&1 | cat 2>&1", "r");
    CHECK(output != NULL);
    pause_polling();
    char text[256] = "";
    CHECK_EQUAL(fread(text, 1, sizeof(text) - 1, output), strlen("hello\n"));
    CHECK(strcmp(text, "hello\n") == 0);
    CHECK_EQUAL(pclose(output), 0);
    check_childless();
}

const struct test_case process_cases[] = {
    CASE(no_child_to_wait_for),
    CASE(forked_child_lives_through_a_round),
    CASE(forked_child_calls_exit),
    CASE(shell_commands),
    END_OF_CASES,
};
