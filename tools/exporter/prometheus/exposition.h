/* The metrics in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "tools/exporter/prometheus/metrics.h"
#include "tools/exporter/sinks/sink.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* What the exporter says of itself. */
struct health {
    size_t daemon_count;
    struct sink *const *sinks;
    size_t sink_count;
};

void exposition_write(struct evbuffer *page, const struct metrics *metrics, struct health health);
