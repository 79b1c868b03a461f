/*
 * Judges what the daemons claim against what really happened in the simulated MPI. It trusts no
 * count that went through a daemon.
 */
#pragma once

#include "tests/sim/agent.h"

enum {
    PART_BYTES = 4096
};

void oracle_reset(void);
/* From here on, nothing excuses a round that fails. */
void oracle_demand_success(void);
/* What triggers are given. Short where there are faults, so that rounds do time out. */
uint64_t oracle_timeout_ns(void);
bool oracle_saw_exit(void);

void oracle_note_drained(const struct thread *thread, uint64_t round, uint64_t messages);
void oracle_note_quiescent(const struct thread *thread, uint64_t round);
void oracle_note_capture(unsigned rank, uint64_t round);
void oracle_note_durable(unsigned rank, uint64_t round);
void oracle_note_opening(unsigned rank, uint64_t round);
void oracle_note_unknown_job(void);

void oracle_check_result(const Wire__RoundResult *result);
void oracle_check_resume(const Wire__RoundResult *result, uint64_t round, uint64_t resumed_ns);
void oracle_check_commit(const Wire__Order *order);
void oracle_check_exit(uint64_t round);
void oracle_check_fault(const struct agent *agent, const Wire__Fault *fault);

/* Over all seeds. */
/* In any seed so far. */
bool oracle_saw_abandoning(void);
void oracle_report(void);
