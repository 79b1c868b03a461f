/*
 * The heir passes on the output that is left when the keeper has gone: that of processes in the
 * background, and the last words of a rank whose launcher kills its whole group at once.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Before the rank starts. Only such a launcher needs an heir that stands by from the beginning. */
void heir_prepare(void);
void heir_name_child(pid_t child);

/* As the keeper ends. */
void heir_hand_over(bool has_output_ended);

/*
 * For a rank that has stopped after a checkpoint. Hydra would at once kill the others, which are
 * about to do the same, and report their SIGKILL. So it is left to learn of this one a little
 * later.
 */
void heir_wait_for_other_ranks(void);
