"""/metrics, and the real Prometheus reading it."""

import json
import signal

import pytest

from harness import wait_until

from .exporter import PORT, Exporter, of_stream

PROMETHEUS = "127.0.0.1:9090"
CONFIGURATION = f"""
scrape_configs:
  - job_name: ckptd
    scrape_interval: 500ms
    static_configs:
      - targets: ["127.0.0.1:{PORT}"]
"""


def query(cluster, expression):
    command = ["promtool", "query", "instant", "-o", "json", f"http://{PROMETHEUS}", expression]
    result = cluster.run(command)
    return json.loads(result.stdout) if result.returncode == 0 else []


def test_prometheus_answers_a_query_about_a_real_round(cluster, launch):
    (cluster.directory / "prometheus.yml").write_text(CONFIGURATION)
    cluster.spawn(["prometheus", "--config.file=prometheus.yml",
                   "--storage.tsdb.path=/run/tmp/tsdb", f"--web.listen-address={PROMETHEUS}"])
    exporter, other = [Exporter(cluster, node=node) for node in ("n1", "n2")]
    job = launch("halves", hosts={"n1": 1, "n2": 1}, options=["--profile", "--dir=snapshots"])
    report = job.wait_running().trigger()
    job.trigger("--hold", "--timeout=100ms", outcome="timeout")

    def answer(expression):
        (sample,) = wait_until(lambda: query(cluster, expression), expression, interval=0.5)
        return float(sample["value"][1])

    assert answer('ckptd_rounds_total{outcome="timeout"} > 0') == 1
    assert answer('ckptd_rounds_total{outcome="ok"}') == 1
    assert answer('ckptd_job_last_snapshot_bytes{job_name="job"}') == report["snapshot_bytes"]
    assert answer('ckptd_job_last_snapshot_age_seconds{job_name="job"}') > 0.1
    drain_s = answer('ckptd_round_phase_seconds_sum{phase="drain"}')
    assert drain_s == pytest.approx(report["phases_ns"]["drain"] / 1e9)
    exporter.check_with_promtool()
    assert exporter.value("ckptd_snapshot_bytes_total") == report["snapshot_bytes"]
    for labels, count in exporter.samples("ckptd_round_pause_seconds_bucket"):
        assert count == (report["paused_ns"] / 1e9 <= float(labels["le"]))

    ok, late = of_stream(exporter.records, "rounds")
    keys = ["round", "outcome", "ranks", "nodes", "snapshot", "snapshot_bytes", "total_ns"]
    assert {key: ok[key] for key in keys} == {key: report[key] for key in keys}
    assert late["outcome"] == "timeout" and "timed out" in late["error"]
    # A sum over the nodes counts each round once.
    assert other.value("ckptd_profile_calls_total", name="MPI_Comm_rank") == 1
    assert other.value("ckptd_rounds_total") == 0 and of_stream(other.records, "rounds") == []

    # A new exporter knows of the snapshot, and does not count its round again.
    exporter.stop()
    exporter = Exporter(cluster)
    exporter.wait_for_value(report["snapshot_bytes"], "ckptd_job_last_snapshot_bytes")
    assert exporter.value("ckptd_rounds_total") == 0
    cluster.send_signal(job.rank_pids()[:1], signal.SIGKILL)
    exporter.wait_for_event("fault")
    assert exporter.value("ckptd_faults_total") >= 1
    exporter.wait_for_value(0, "ckptd_job_ranks")
    assert len(of_stream(exporter.records, "rounds")) == 2


def test_drained_messages_are_summed_through_a_restart_of_the_daemon(cluster, openmpi):
    daemon = cluster.start_daemon()
    exporter = Exporter(cluster)
    job = cluster.launch(openmpi, ["random", "--seed", 1],
                         env={"TEST_DIRECTORY": cluster.directory})
    reports = [job.wait_running().trigger()]
    exporter.wait_for_value(1, "ckptd_rounds_total")
    cluster.kill(daemon)
    cluster.start_daemon()
    job.wait_running()
    while len(reports) < 2 or not any(report["drained_messages"] for report in reports):
        assert len(reports) < 200
        reports.append(job.trigger())
    exporter.wait_for_value(len(reports), "ckptd_rounds_total", outcome="ok")
    for key in "drained_messages", "drained_bytes":
        assert exporter.value(f"ckptd_{key}_total") == sum(report[key] for report in reports)
    assert exporter.value("ckptd_job_ranks") == 2
    assert exporter.stop().count("will keep trying") == 1
