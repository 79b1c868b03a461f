#include "tools/ckptctl/keeper/heir.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/settings/option.h"
#include "tools/ckptctl/keeper/output_file.h"
#include "tools/ckptctl/keeper/relay.h"

#define OTHER_RANKS_TIMEOUT_MS 5000

static pid_t heir;
static int keepers_end = -1; /* of the lifeline */

/* `lifeline_fd` ends with the keeper. */
static _Noreturn void inherit(int lifeline_fd)
{
    prctl(PR_SET_NAME, "ckpt-heir");
    setpgid(0, 0);
    /* Hydra learns of a rank's death when this is closed. */
    if (getenv("PMI_FD")) {
        close((int)count_or_zero(getenv("PMI_FD")));
    }
    close(STDIN_FILENO);
    relay_close_ranks_ends();
    relay_stop_keeping();
    pid_t child = 0;
    while (read(lifeline_fd, &child, sizeof child) > 0) {
    }
    /* A group of the child's own has missed the SIGKILL that ended the keeper's. */
    if (child > 0) {
        kill(-child, SIGKILL);
    }
    output_file_begin();
    relay_run_to_end(NO_DEADLINE);
    output_file_end();
    _exit(EXIT_SUCCESS);
}

static void start(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        return;
    }
    heir = fork();
    if (heir == 0) {
        close(ends[1]);
        inherit(ends[0]);
    }
    close(ends[0]);
    keepers_end = ends[1];
}

void heir_prepare(void)
{
    /* Hydra. Open MPI sends SIGTERM first, and Slurm would kill the heir too. */
    if (getenv("MPI_LOCALRANKID")) {
        start();
    }
}

void heir_name_child(pid_t child)
{
    (void)!write(keepers_end, &child, sizeof child);
}

void heir_hand_over(bool has_output_ended)
{
    if (heir > 0) {
        kill(heir, SIGKILL);
        waitpid(heir, NULL, 0);
    }
    if (!has_output_ended) {
        start();
    }
}

void heir_wait_for_other_ranks(void)
{
    if (!getenv("MPI_LOCALRANKID") || !getenv("PMI_FD") || fork() != 0) {
        return;
    }
    prctl(PR_SET_NAME, "ckpt-heir");
    setpgid(0, 0);
    dup2((int)count_or_zero(getenv("PMI_FD")), STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, OTHER_RANKS_TIMEOUT_MS);
    _exit(EXIT_SUCCESS);
}
