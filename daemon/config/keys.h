/* The keys of the configuration file, and how the value of each is read and written. */
#pragma once

#include "daemon/config/config.h"

enum {
    CONFIG_KEY_COUNT = 13
};

/* Returns the key's index, or fails with the nearest valid name. */
int config_key_find(const char *name, struct error *error);
const char *config_key_name(int key);

int config_key_set(int key, const char *value, struct config *config, struct error *error);
void config_key_print(int key, const struct config *config, FILE *output);
