/* The `ckptctl exec` among a launcher's words, unless a script hides it. */
#pragma once

#include <stddef.h>

/* Gives the place of the word "exec", or that of the NULL at the end. */
size_t exec_words_find(char *const *launcher);

/* The value of one of its options, such as "--dir", or NULL. */
const char *exec_words_option(char *const *launcher, const char *option);
