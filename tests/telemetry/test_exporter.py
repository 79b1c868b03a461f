"""The exporter itself: its options, odd names, the JSON Lines sink, and sinks that stall."""

import os
import signal
from collections import defaultdict

import pytest

from harness import wait_until

from .exporter import (DELIVERED, DROPPED, LONG_NAMES, ODD_JOB_NAME, ODD_NAMES, PENDING, Exporter,
                       of_stream, read_lines, read_records, sums)
from .ldms import Double

FLOOD = ["--profile", "--profile-interval=10ms"]


def test_wrong_usage_is_named(cluster, build):
    def refusal(*arguments, status=2):
        command = [build.ckptd.with_name("ckpt-exporter"), *arguments]
        return cluster.run(command).check(status).stderr

    assert "did you mean --listen?" in refusal("--lisen=1")
    assert "--json-lines needs a value" in refusal("--json-lines", "--listen", "none")
    assert "up to 65535" in refusal("--listen=localhost:65536")
    assert "not [ADDRESS]:PORT" in refusal("--ldms=[::1")
    assert "--ldms-auth needs --ldms" in refusal("--ldms-auth=munge")
    assert "give --json-lines or --ldms" in refusal("--listen=none")
    assert "cannot open no/file" in refusal("--json-lines=no/file", status=1)
    assert "--ldms-library" in refusal("--ldms=localhost", "--ldms-library=./none.so", status=1)
    assert "lacks ldmsd_stream_publish" in refusal("--ldms=localhost", "--ldms-library=libc.so.6",
                                                   status=1)
    exporter = Exporter(cluster)
    assert "port 9788: Address already in use" in refusal(status=1)
    assert exporter.get("/")[0] == 404
    exporter.stop()


def test_private_daemons_are_found_and_not_kept_alive(cluster, launch):
    exporter = Exporter(cluster, private=True)
    jobs = [launch("halves", ranks=1, name=name) for name in ("one", "two")]
    exporter.wait_for_value(2, "ckptd_exporter_daemons")
    (cluster.directory / "go").touch()
    records = exporter.wait_for_event("finished", 2)
    for job in jobs:
        job.finish()
        own = [record for record in records if record["job_name"] == job.name]
        assert sums(own)["mpi", "MPI_Allreduce"] == 200
        assert [record["kind"] for record in of_stream(own, "events")] == [
            "started", "running", "finished"
        ]
    wait_until(lambda: not cluster.pids_named("ckptd"), "the daemons' end")
    assert exporter.stop().count("\n") == 1


def test_odd_names_stay_text(cluster, launch):
    exporter = Exporter(cluster)
    names = [*ODD_NAMES, *LONG_NAMES, os.fsdecode(b"bad \xff\xc3")]
    launch("steps", *names, ranks=1, name=ODD_JOB_NAME).finish()
    records = exporter.wait_for_event("finished")

    regions = {name for kind, name in sums(records) if kind == "caliper"} - {"main", "step"}
    cut = regions - {*ODD_NAMES, "bad \\xff\\xc3"}
    assert len(regions) == len(names)
    assert len(cut) == 2 and all(name.startswith(LONG_NAMES[0][:300]) for name in cut)
    for record in records:
        assert record["job_name"].endswith('"...') and len(record["job_name"]) > 300
        assert ODD_JOB_NAME.startswith(record["job_name"].removesuffix("..."))
    for line in read_lines(exporter.file):
        assert len(line) < 8000 and b'\\"' not in line and b'"=' not in line and b'"@' not in line
    schemas = defaultdict(set)
    for record in records:
        schemas[record["stream"]].add(tuple((key, type(value)) for key, value in record.items()))
    assert [len(shapes) for shapes in schemas.values()] == [1, 1]

    exporter.check_with_promtool()
    samples = exporter.samples("ckptd_profile_calls_total")
    assert set(ODD_NAMES[:-1]) < {labels["name"] for labels, _ in samples}
    assert all(labels["job_name"].startswith(ODD_JOB_NAME[:50]) for labels, _ in samples)
    assert exporter.value("ckptd_profile_calls_total", kind="caliper") == 101 + len(names)


def test_a_file_is_mended_rotated_and_waited_for(cluster, launch):
    path = cluster.directory / "n1.jsonl"
    path.write_text('{"cut sh')
    exporter = Exporter(cluster)
    job = launch("halves", ranks=1, options=[], env={"SLURM_JOB_ID": 4711}).wait_running()
    wait_until(lambda: len(read_lines(path)) == 3, "the job's start")
    old = path.rename(cluster.directory / "old.jsonl")
    assert read_lines(old)[0] == b'{"cut sh'

    path.symlink_to("/dev/full")
    exporter.send_signal(signal.SIGHUP)
    exporter.get()
    job.trigger()
    exporter.process.wait_for_output("No space left on device")
    job.trigger()
    path.unlink()
    exporter.send_signal(signal.SIGHUP)
    records = exporter.wait_for_event("round_ok", 2)
    assert [record["sequence"] for record in records][:5] == [3, 4, 5, 6, 7]
    assert {record["batch_id"] for record in records} == {"4711"}
    assert exporter.stop().count("No space left") == 1


def test_stalled_sinks_cost_only_their_oldest_records(cluster, launch, scale):
    pipe = cluster.directory / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    server = Double(cluster, "4.5", "working")
    exporter = Exporter(cluster, "--json-lines", pipe, *server.options)
    exporter.process.wait_for_output("publishing to ldmsd")
    server.become("stalled")
    job = launch("flood", options=FLOOD).wait_running()
    job.trigger()
    wanted = scale(60_000, 2_000_000)  # 40 MB, and over a gigabyte
    wait_until(lambda: exporter.value(DROPPED, at="ldms") > wanted, "drops", 600, interval=0.2)
    job.trigger()
    (cluster.directory / "stop").touch()
    job.finish()
    exporter.wait_for_value(0, "ckptd_job_ranks")
    assert exporter.peak_memory_bytes() < 32e6
    assert exporter.value(DROPPED, at="json_lines") > 0
    assert exporter.value(DROPPED, at="prometheus") > 0

    server.become("working")
    exporter.wait_for_value(0, PENDING, sink="ldms")
    records = server.records
    assert [record["round"] for record in of_stream(records, "rounds")] == [1, 2]
    assert exporter.value(DELIVERED, sink="ldms") == len(records)
    assert exporter.value(DROPPED, at="ldms") == records[-1]["sequence"] - len(records)
    messages = exporter.stop()
    assert messages.count("the json_lines sink is not keeping up") == 1
    assert "the json_lines sink delivered" in messages
    os.close(reader)


def test_a_stopped_exporter_holds_up_nothing_and_is_told_what_it_missed(cluster, launch):
    exporter = Exporter(cluster)
    (daemon,) = cluster.pids_named("ckptd")
    exporter.send_signal(signal.SIGSTOP)
    witness = cluster.directory / "witness"
    witness.touch()
    cluster.spawn([cluster.build.ckptd.with_name("ckpt-exporter"), "--listen=none",
                   "--json-lines", witness])
    job = launch("flood", options=FLOOD).wait_running()
    wait_until(lambda: witness.stat().st_size > 30e6, "a flood to reach another exporter")
    job.trigger()
    assert cluster.build.sanitized or cluster.resident_bytes(daemon) < 20e6
    (cluster.directory / "stop").touch()
    job.finish()
    exporter.send_signal(signal.SIGCONT)
    assert len(of_stream(exporter.wait_for_event("finished"), "rounds")) == 1
    assert exporter.value(DROPPED, at="daemon") > 10_000


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as other users takes root")
@pytest.mark.parametrize("user, sees_job", [(61001, True), (61002, False)])
def test_only_the_daemons_own_user_hears_of_others_jobs(cluster, build, launch, user, sees_job):
    def run_as(uid, name, *arguments):
        """From a copy, since the build may be where only root can go."""
        cluster.run(["cp", build.ckptd.with_name(name), "/run/shared"]).check()
        return cluster.spawn(["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups",
                              f"/run/shared/{name}", *arguments], cwd="/")

    cluster.run(["install", "-d", "-o", 61001, "/run/shared"]).check()
    socket = "/run/shared/socket"
    run_as(61001, "ckptd", "--socket", socket)
    wait_until(cluster.path(socket).exists, "the daemon")
    exporter = run_as(user, "ckpt-exporter", "--socket", socket, "--json-lines=-", "--listen=none")
    exporter.wait_for_output("subscribed to the daemon")
    launch("steps", ranks=1, options=["--profile", "--require"],
           env={"CKPTD_SOCKET": socket}).finish()
    cluster.send_signal(cluster.pids_named("ckptd"), signal.SIGTERM)
    exporter.wait_for_output("closed the connection")
    cluster.send_signal(cluster.pids_named("ckpt-exporter"), signal.SIGTERM)
    output = cluster.directory / "output"
    output.write_text(exporter.finish())
    records = read_records(output)
    assert sums(records)["caliper", "step"] == 100 if sees_job else records == []
