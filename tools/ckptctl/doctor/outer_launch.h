/*
 * For `mpirun -n 4 ckptctl doctor`. A restart takes a second launch, so rank 0 reads how it was
 * launched, and launches its own jobs in the same way.
 */
#pragma once

/*
 * The launcher's command line up to ckptctl, or NULL if the launcher is on another host. This
 * process takes on the launcher's environment, directory and processors, or else a launcher that it
 * starts would take it for a rank.
 */
char **outer_launch_adopt(void);
