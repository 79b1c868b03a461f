#include "tools/exporter/prometheus/exposition.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/clock.h"

/* The metric that is being written. */
struct family {
    struct evbuffer *page;
    const char *name;
};

static struct family begin(struct evbuffer *page, const char *type, const char *name,
                           const char *help)
{
    evbuffer_add_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    return (struct family){page, name};
}

/* Either list of labels may be empty. */
static void write_name(struct family family, const char *suffix, const char *labels,
                       const char *more_labels)
{
    bool has_labels = *labels || *more_labels;
    evbuffer_add_printf(family.page, "%s%s%s%s%s%s%s ", family.name, suffix, has_labels ? "{" : "",
                        labels, *labels && *more_labels ? "," : "", more_labels,
                        has_labels ? "}" : "");
}

static void write_count(struct family family, uint64_t count)
{
    evbuffer_add_printf(family.page, "%" PRIu64 "\n", count);
}

static void write_seconds(struct family family, uint64_t span_ns)
{
    evbuffer_add_printf(family.page, "%" PRIu64 ".%09" PRIu64 "\n", span_ns / NS_PER_S,
                        span_ns % NS_PER_S);
}

static void write_sample(struct family family, const char *labels, uint64_t count)
{
    write_name(family, "", labels, "");
    write_count(family, count);
}

/* For a label whose value is a word of our own. */
static void write_labelled(struct family family, const char *key, const char *word, uint64_t count)
{
    char label[64];
    snprintf(label, sizeof label, "%s=\"%s\"", key, word);
    write_sample(family, label, count);
}

static void write_counter(struct evbuffer *page, const char *name, const char *help, uint64_t count)
{
    write_sample(begin(page, "counter", name, help), "", count);
}

static void write_histogram(struct family family, const char *labels,
                            const struct histogram *histogram)
{
    for (size_t i = 0; i < BUCKET_COUNT; i++) {
        char bound[32];
        snprintf(bound, sizeof bound, "le=\"%g\"", (double)bucket_bounds_ns[i] / NS_PER_S);
        write_name(family, "_bucket", labels, bound);
        write_count(family, histogram->buckets[i]);
    }
    write_name(family, "_bucket", labels, "le=\"+Inf\"");
    write_count(family, histogram->count);
    write_name(family, "_sum", labels, "");
    write_seconds(family, histogram->sum_ns);
    write_name(family, "_count", labels, "");
    write_count(family, histogram->count);
}

static void write_rounds(struct evbuffer *page, const struct metrics *metrics)
{
    struct family family = begin(page, "counter", "ckptd_rounds_total",
                                 "Rounds of the jobs that this node coordinates.");
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        write_labelled(family, "outcome", outcome_name(outcome), metrics->rounds[outcome]);
    }
    family = begin(page, "histogram", "ckptd_round_phase_seconds",
                   "Time in each phase of a successful round.");
    for (size_t i = 0; i < PHASE_COUNT; i++) {
        char label[32];
        snprintf(label, sizeof label, "phase=\"%s\"", phase_names[i]);
        write_histogram(family, label, &metrics->phases[i]);
    }
    family = begin(page, "histogram", "ckptd_round_pause_seconds",
                   "The longest that a rank stood still in a successful round.");
    write_histogram(family, "", &metrics->pauses);
    family = begin(page, "histogram", "ckptd_round_duration_seconds",
                   "Time from the start of a successful round to its end.");
    write_histogram(family, "", &metrics->durations);

    write_counter(page, "ckptd_drained_messages_total", "Messages that rounds found in flight.",
                  metrics->drained_messages);
    write_counter(page, "ckptd_drained_bytes_total", "Bytes that rounds found in flight.",
                  metrics->drained_bytes);
    write_counter(page, "ckptd_snapshots_total", "Snapshots committed.", metrics->snapshots);
    write_counter(page, "ckptd_snapshot_bytes_total", "Bytes of the snapshots committed.",
                  metrics->snapshot_bytes);
    write_counter(page, "ckptd_faults_total", "Ranks that died.", metrics->faults);
}

static bool has_gauges(const struct job *job)
{
    return job->is_coordinated_here && job->forget_ns == NO_DEADLINE;
}

static void write_jobs(struct evbuffer *page, const struct metrics *metrics)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t now_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;

    struct family family = begin(page, "gauge", "ckptd_job_ranks",
                                 "Ranks of each live job that this node coordinates.");
    LIST_FOR_EACH (entry, &metrics->jobs) {
        if (has_gauges(JOB_OF(entry))) {
            write_sample(family, JOB_OF(entry)->labels, JOB_OF(entry)->ranks);
        }
    }
    family = begin(page, "gauge", "ckptd_job_last_snapshot_age_seconds",
                   "Time since the job last committed a snapshot.");
    LIST_FOR_EACH (entry, &metrics->jobs) {
        const struct job *job = JOB_OF(entry);
        if (has_gauges(job) && job->snapshot_time_ns > 0) {
            write_name(family, "", job->labels, "");
            write_seconds(family,
                          now_ns > job->snapshot_time_ns ? now_ns - job->snapshot_time_ns : 0);
        }
    }
    family = begin(page, "gauge", "ckptd_job_last_snapshot_bytes", "Size of that snapshot.");
    LIST_FOR_EACH (entry, &metrics->jobs) {
        const struct job *job = JOB_OF(entry);
        if (has_gauges(job) && job->snapshot_time_ns > 0) {
            write_sample(family, job->labels, job->snapshot_bytes);
        }
    }
}

enum measure {
    MEASURE_CALLS,
    MEASURE_BYTES,
    MEASURE_TIME,
};

static void write_measure(struct family family, const struct metrics *metrics, enum measure measure)
{
    LIST_FOR_EACH (entry, &metrics->jobs) {
        MAP_FOR_EACH (slot, &JOB_OF(entry)->series) {
            const struct series *series = slot->value;
            if (measure == MEASURE_BYTES && series->bytes == 0) {
                continue;
            }
            write_name(family, "", JOB_OF(entry)->labels, series->labels);
            if (measure == MEASURE_TIME) {
                write_seconds(family, series->time_ns);
            } else {
                write_count(family, measure == MEASURE_CALLS ? series->calls : series->bytes);
            }
        }
    }
}

static void write_profiles(struct evbuffer *page, const struct metrics *metrics)
{
    write_measure(begin(page, "counter", "ckptd_profile_calls_total",
                        "Calls of an MPI function or a region, by the job's ranks on this node."),
                  metrics, MEASURE_CALLS);
    write_measure(begin(page, "counter", "ckptd_profile_bytes_total", "Bytes in those calls."),
                  metrics, MEASURE_BYTES);
    write_measure(begin(page, "counter", "ckptd_profile_seconds_total", "Time in those calls."),
                  metrics, MEASURE_TIME);
}

static void write_health(struct evbuffer *page, const struct metrics *metrics, struct health health)
{
    write_sample(begin(page, "gauge", "ckptd_exporter_daemons", "Daemons that are being heard."),
                 "", health.daemon_count);
    struct family family = begin(page, "counter", "ckptd_exporter_dropped_records_total",
                                 "Records that were dropped, by where that happened.");
    write_labelled(family, "at", "daemon", metrics->dropped_by_daemons);
    write_labelled(family, "at", "prometheus", metrics->dropped_for_room);
    for (size_t i = 0; i < health.sink_count; i++) {
        write_labelled(family, "at", health.sinks[i]->name, health.sinks[i]->dropped);
    }
    family = begin(page, "counter", "ckptd_exporter_delivered_records_total",
                   "Records that a sink has written, or had acknowledged.");
    for (size_t i = 0; i < health.sink_count; i++) {
        write_labelled(family, "sink", health.sinks[i]->name, health.sinks[i]->delivered);
    }
    family =
        begin(page, "gauge", "ckptd_exporter_pending_records", "Records that wait for a sink.");
    for (size_t i = 0; i < health.sink_count; i++) {
        write_labelled(family, "sink", health.sinks[i]->name, health.sinks[i]->pending);
    }
    family = begin(page, "gauge", "ckptd_exporter_sink_up", "Whether a sink is known to work.");
    for (size_t i = 0; i < health.sink_count; i++) {
        write_labelled(family, "sink", health.sinks[i]->name, health.sinks[i]->is_up);
    }
}

void exposition_write(struct evbuffer *page, const struct metrics *metrics, struct health health)
{
    write_rounds(page, metrics);
    write_jobs(page, metrics);
    write_profiles(page, metrics);
    write_health(page, metrics, health);
}
