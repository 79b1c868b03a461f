/* Before a supervisor gives its nodes up: has them flush a snapshot that only they hold. */
#pragma once

/* It runs `ckptctl flush` with the launcher's own words, in the place of `ckptctl exec`. */
void last_flush_run(char *const *launcher, const char *directory);
