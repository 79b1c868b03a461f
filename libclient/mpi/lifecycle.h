/* MPI_Init and MPI_Finalize, where the rank joins its job and leaves it. */
#pragma once

int lifecycle_init(int *argc, char ***argv);
int lifecycle_init_thread(int *argc, char ***argv, int required, int *provided);
int lifecycle_finalize(void);

/*
 * Rounds and restarts need the world. So it is started, unseen, beneath a program's first session,
 * and lasts until the process exits if a session outlives it.
 */
void lifecycle_before_session(void);
int lifecycle_is_initialized(int *flag);
int lifecycle_is_finalized(int *flag);

/* The parts of those, for a library that starts and ends the MPI by other means. */
void lifecycle_before_init(void);
int lifecycle_join(void);
void lifecycle_leave(void);

/* Starts the layer's own messaging, once the communicators exist. In a restored process too. */
int lifecycle_open_traffic(void);
