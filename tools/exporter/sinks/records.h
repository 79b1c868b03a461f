/* Turns a daemon's news into records. Each stream's have the same keys, in the same order. */
#pragma once

#include "proto/telemetry.pb-c.h"
#include "tools/exporter/sinks/sink.h"

/* Offers each record to each of the sinks. */
void records_publish(const Wire__Telemetry *news, struct sink *const *sinks, size_t sink_count);
