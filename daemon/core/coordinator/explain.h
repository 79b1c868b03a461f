/* Says in words why a step did not end: which ranks, in which call, wait for whom. */
#pragma once

#include "daemon/core/coordinator/survey.h"

/* The caller frees the text. Its length does not grow with the job. */
char *explain_timeout(const struct survey *survey, Wire__Step step);
