/* The sink that appends each record to a file or a pipe, as one line. There is at most one. */
#pragma once

#include "tools/exporter/sinks/sink.h"

/* Keeps `path`, which is "-" for standard output. Returns NULL on failure. */
struct sink *json_lines_start(const char *path, struct error *error);

/* The next record goes to whatever file then has the name, as after a rotation. */
void json_lines_reopen(void);
