/* The doctor's checks of the host that it runs on. */
#pragma once

#include "tools/ckptctl/doctor/findings.h"

/* The versions, the environment, the daemon and its configuration. */
void host_check_installation(struct findings *findings);

/* A trial of the MPI of that name, or of each if it is NULL. */
void host_check_mpis(struct findings *findings, const char *wanted);

void host_check_slurm(struct findings *findings);
