#include "tools/ckptctl/jobs/exec_words.h"

#include <stdbool.h>
#include <string.h>

#include "common/text.h"

/* A container's launcher has an "exec" of its own. */
size_t exec_words_find(char *const *launcher)
{
    size_t place = 1;
    while (launcher[place] && !(strcmp(launcher[place], "exec") == 0 &&
                                strcmp(basename(launcher[place - 1]), "ckptctl") == 0)) {
        place++;
    }
    return place;
}

const char *exec_words_option(char *const *launcher, const char *option)
{
    bool is_exec_option = false;
    for (char *const *word = launcher; *word; word++) {
        if (is_exec_option && strcmp(*word, option) == 0) {
            return word[1];
        }
        if (is_exec_option && text_starts_with(*word, option) && (*word)[strlen(option)] == '=') {
            return *word + strlen(option) + 1;
        }
        is_exec_option = strcmp(*word, "exec") == 0 || (is_exec_option && strcmp(*word, "--") != 0);
    }
    return NULL;
}
