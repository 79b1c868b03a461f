/* The doctor's report: a line for each check as it comes, or one JSON document at the end. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING,
    VERDICT_FAILED
};

struct findings {
    json_t *list; /* NULL if they are printed as they come */
    bool any_failed;
};

/* `remedy` may be empty. */
void findings_add(struct findings *findings, enum verdict verdict, const char *subject,
                  const char *text, const char *remedy);
