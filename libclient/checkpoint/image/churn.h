/* How much of its memory the program rewrites between snapshots, judged by a sample of its pages.
 */
#pragma once

#include <stdbool.h>

/*
 * Once for each snapshot, while the program runs. True if a copy would cost it less than the page
 * faults that follow a fork, and while that is not yet known.
 */
bool churn_favours_copy(void);
