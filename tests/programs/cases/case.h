/*
 * What the cases share. A case is a function that all four ranks run. It sets up one situation,
 * passes a pause point, and checks that MPI then behaves as if nothing had happened.
 */
#pragma once

#include "tests/programs/support/check.h"
#include "tests/programs/support/features.h"
#include "tests/programs/support/pause.h"
#include "tests/programs/support/payload.h"
#include "tests/programs/support/transcript.h"

#include <mpi.h>
#include <stdlib.h>

enum {
    SENDER,
    RECEIVER,
    OTHER_SENDER,
    BYSTANDER,
    CASE_RANKS
};

/* In integers. No MPI sends a large message before its receive is posted. */
enum {
    SMALL = 8,
    LARGE = 100000
};

enum {
    TAG = 7,
    OTHER_TAG = 8
};

struct test_case {
    const char *name;
    void (*run)(void);
};

// clang-format off
#define CASE(function) {#function, function}
#define END_OF_CASES {NULL, NULL}
// clang-format on

extern const struct test_case stash_cases[];
extern const struct test_case delivery_cases[];
extern const struct test_case synchronous_cases[];
extern const struct test_case send_cases[];
extern const struct test_case request_cases[];
extern const struct test_case blocked_cases[];
extern const struct test_case partitioned_cases[];
extern const struct test_case collective_cases[];
extern const struct test_case straggler_cases[];
extern const struct test_case computing_cases[];
extern const struct test_case abandoned_cases[];
extern const struct test_case abandoned_thread_cases[];
extern const struct test_case communicator_cases[];
extern const struct test_case object_cases[];
extern const struct test_case callback_cases[];
extern const struct test_case error_cases[];
extern const struct test_case large_count_cases[];
extern const struct test_case file_cases[];
extern const struct test_case window_cases[];
extern const struct test_case epoch_cases[];
extern const struct test_case window_wait_cases[];
extern const struct test_case atomic_cases[];
extern const struct test_case polling_cases[];
extern const struct test_case refusal_cases[];
extern const struct test_case process_cases[];
extern const struct test_case cut_off_cases[];
extern const struct test_case crowd_cases[];
extern const struct test_case thread_cases[];

/* Buffers that last until the case ends. */
int *case_payload(int seed, int count);
int *case_buffer(int count);

/* Starts a standard send, which is completed when the case ends. */
void post(MPI_Comm comm, int destination, int tag, int seed, int count);

/* Completes what post() has started and frees the buffers. */
void case_end(void);

/* Receives into a buffer with room to spare, checks all of it, and records the status. */
MPI_Status receive(MPI_Comm comm, int source, int tag, int seed, int count);

void check_status_at(const char *file, int line, const MPI_Status *status, int source, int tag,
                     int count);

/* The count is of MPI_INT. */
#define CHECK_STATUS(status, source, tag, count) \
    check_status_at(__FILE__, __LINE__, status, source, tag, count)

/* Whether the request completes, or a message turns up, within the few milliseconds it would take.
 */
bool completes_soon(MPI_Request *request);
bool arrives_soon(MPI_Comm comm, int source, int tag);

/* Returns once all ranks have got here and small messages sent before have arrived. */
void meet(void);

/* The world in reverse order, so that a rank in it is never the rank in the world. */
MPI_Comm reversed_world(void);
int reversed(int rank);

/* An intercommunicator between the even ranks and the odd ones. */
MPI_Comm evens_and_odds(void);
