/* Faults, each set off by a chosen step of a round as that reaches some rank. */
#pragma once

#include "proto/round.pb-c.h"
#include "tests/sim/world.h"

void faults_plan(void);
void faults_see_step(Wire__Step step);
/* No more are set off. Returns the time by which the job must have got over them. */
uint64_t faults_stop(void);

bool faults_fail_write(unsigned rank);
uint32_t faults_killed_ranks(void);
/* Whether every daemon has been within reach throughout, so that none can have missed a death. */
bool faults_spared_daemons(void);

/* Over all seeds. Prints the table, and returns how many of its cells are empty. */
unsigned faults_report_coverage(void);
const char *step_name(Wire__Step step);
