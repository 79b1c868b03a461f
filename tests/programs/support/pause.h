/*
 * Pause points. A program sets up a situation, says so, and waits until the test driver lets it go
 * on. Meanwhile the driver runs a round, makes one fail, or checkpoints, kills and restarts the
 * job.
 *
 * The two talk through names in the directory TEST_DIRECTORY, so that the program holds no pipe,
 * socket or open file. Without that variable nothing waits, and a program can be run by hand.
 *
 * Every rank passes every pause point, by one of the three calls below, and at least one of them
 * must wait. Only one thread of a rank may use these calls.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Waits while polling MPI, for a message that never comes. */
void pause_polling(void);

/* Waits without calling MPI. */
void pause_outside(void);

/* Between these two, no round can drain this rank while it is outside MPI. */
void go_out_of_reach(void);
void come_within_reach(void);

/*
 * Does not wait: the caller goes on to block in this MPI function, until a rank that does wait
 * releases it. The driver acts once the rank is in there.
 */
void pause_inside(const char *function);

/* What this rank expects of a round at its next pause point. By default, only that it succeeds. */
void expect_drained(int messages);         /* at least so many; the ranks' figures are added up */
void expect_refusal(const char *function); /* refused, by this name */
void expect_timeout(const char *function); /* it cannot finish, and blames this call */

/* Makes the name appear in TEST_DIRECTORY. */
void tell_driver(const char *name);

/* For programs that run until they are told to stop. Always false without a driver. */
bool driver_says_stop(void);

/* The path of NAME in TEST_DIRECTORY, or in the working directory when there is no driver. */
void test_path(char *path, size_t size, const char *name);
