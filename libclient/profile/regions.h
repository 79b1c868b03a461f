/* Named regions: the program's annotations, and the time that a round keeps a thread still. */
#pragma once

/* Before the first round. Looks for Caliper, which a thread that is about to park must not do. */
void regions_prepare(void);

/* Around the calling thread's wait for a round. These nest. */
void regions_begin_pause(void);
void regions_end_pause(void);
