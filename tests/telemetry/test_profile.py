"""What ranks count under `ckptctl exec --profile`."""

import os
import signal
import time

import pytest

from harness import wait_until

from .exporter import Exporter, kernel_counts, of_stream, sums

OFTEN = ["--profile", "--profile-interval=10ms"]


def entries(job):
    profile = job.status("--profile")["profile"]
    return {entry["name"]: entry for entry in profile["entries"]}


def wait_in_receive(job):
    def is_there():
        calls = job.status("--ranks")["rank_status"][1]["calls"]
        return [call["function"] for call in calls] == ["MPI_Recv"]

    wait_until(is_there, "rank 1 to wait in MPI_Recv")


def test_a_kokkos_program_yields_its_kernels_and_its_calls(cluster, launch):
    exporters = [Exporter(cluster, node=node) for node in ("n1", "n2")]
    launch(500, of="kernels", hosts={"n1": 1, "n2": 1}, options=OFTEN).finish()
    for rank, exporter in enumerate(exporters):
        wait_until(lambda: ("mpi", "MPI_Finalize") in sums(exporter.records, rank=rank), "the end")
        exporter.stop()
        records = of_stream(exporter.records, "profile")
        assert {(record["rank"], record["node"]) for record in records} == {(rank, exporter.node)}
        assert sums(records, rank=rank) == kernel_counts(500)
        last = {(record["kind"], record["name"]): record for record in records}
        assert {key: record["total_calls"] for key, record in last.items()} == kernel_counts(500)
        assert last["mpi", "MPI_Sendrecv_replace"]["total_bytes"] == 500 * 2 * 800
        assert last["mpi", "MPI_Allreduce"]["total_bytes"] == 500 * 8
        spent = sums(records, "spent_ns", rank)
        assert spent == {key: record["total_spent_ns"] for key, record in last.items()}
        assert 0 < spent["kokkos_for", "fill"] < spent["kokkos_region", "step"]
        assert 0 < spent["mpi", "MPI_Allreduce"] < spent["kokkos_region", "solve"]


def test_bytes_are_those_of_the_arguments_that_count(cluster, launch, mpi):
    exporter = Exporter(cluster)
    launch("payloads", mpi=mpi).finish()
    records = exporter.wait_for_event("finished")
    for rank in 0, 1:
        moved = {name: count for (_, name), count in sums(records, "bytes", rank).items() if count}
        assert moved == {
            "MPI_Irecv": 36, "MPI_Isend": 36, "MPI_Startall": 10, "MPI_Bcast": 7, "MPI_Reduce": 12,
            "MPI_Gatherv": 4 + 4 * rank, "MPI_Scatter": 20, "MPI_Allgather": 6, "MPI_Alltoall": 12,
            "MPI_Alltoallv": 12, "MPI_Alltoallw": 18, "MPI_Reduce_scatter": 12,
            "MPI_Neighbor_alltoall": 16,
        }


def test_threads_lose_no_count(cluster, launch):
    exporter = Exporter(cluster)
    launch("threads", ranks=1, options=OFTEN).finish()
    counts = sums(exporter.wait_for_event("finished"))
    assert counts["mpi", "MPI_Comm_size"] == 800_001
    assert counts["caliper", "work"] == 1_600_000


def test_the_profile_goes_on_after_a_restart(cluster, launch, mpi):
    exporter = Exporter(cluster)
    start_ns = time.monotonic_ns()
    options = ["--profile", "--profile-interval=1h", "--dir=snapshots", "--require"]
    job = launch("halves", mpi=mpi, options=options).wait_running()
    wait_in_receive(job)
    before = entries(job)
    job.trigger("--then-stop")
    job.wait()

    job = launch("halves", mpi=mpi, options=options).wait_running()
    after = entries(job)
    assert after["MPI_Allreduce"]["calls"] == after["step"]["calls"] == 200
    for name in "MPI_Recv", "whole":
        assert before[name]["time_ns"] < after[name]["time_ns"]
    (cluster.directory / "go").touch()
    job.finish()
    records = exporter.wait_for_event("finished", 2)
    elapsed_ns = time.monotonic_ns() - start_ns

    assert len({record["job_id"] for record in records}) == 2
    for rank in 0, 1:
        counts = sums(records, rank=rank)
        assert counts["mpi", "MPI_Allreduce"] == counts["caliper", "step"] == 200
        assert counts["mpi", "MPI_Init_thread"] == counts["caliper", "whole"] == 1
        assert max(sums(records, "spent_ns", rank).values()) < elapsed_ns
    assert [record["total_calls"] for record in of_stream(records, "profile")
            if record["name"] == "step" and record["rank"] == 1] == [100, 200]


def test_a_call_is_timed_as_it_waits_but_not_through_a_pause(cluster, launch):
    job = launch("halves").wait_running()
    wait_in_receive(job)
    readings = []
    for _ in range(2):
        before_ns = time.monotonic_ns()
        spent_ns = entries(job)["MPI_Recv"]["time_ns"]
        readings.append((before_ns, spent_ns, time.monotonic_ns()))
        time.sleep(0.1)
    (first_before, first, first_after), (second_before, second, second_after) = readings
    assert 0.99 * (second_before - first_after) < second - first
    assert second - first < 1.01 * (second_after - first_before)

    table = job.ckptctl("status", "--profile").check().stdout
    assert [line.split()[:2] for line in table.splitlines() if line.endswith(" step")] == [
        ["caliper", "200"]
    ]

    # A hold needs every rank inside MPI, so it waits for rank 0 with rank 1 parked.
    cluster.spawn([cluster.build.ckptctl, "trigger", "--hold"])
    first = wait_until(lambda: "ckptd.pause" in (now := entries(job)) and now, "the pause")
    second = entries(job)
    assert second["ckptd.pause"]["time_ns"] > first["ckptd.pause"]["time_ns"]
    assert second["MPI_Recv"]["time_ns"] == pytest.approx(first["MPI_Recv"]["time_ns"], rel=1e-4)


@pytest.mark.parametrize("options", [["--profile"], []], ids=["profiled", "plain"])
def test_caliper_gets_its_regions_and_our_pauses(cluster, launch, options):
    job = launch("halves", options=options).wait_running()
    wait_in_receive(job)
    job.trigger()
    assert (job.status("--profile")["profile"] is None) == (options == [])
    (cluster.directory / "go").touch()
    lines = job.finish().splitlines()
    assert [line.split()[2] for line in lines] == ["202", "202"]
    assert "Caliper saw 202 regions and 1 pauses" in lines


def test_a_stopped_daemon_does_not_hold_a_profiled_job(cluster, launch):
    cluster.start_daemon()
    (daemon,) = cluster.pids_named("ckptd")
    job = launch("flood", ranks=1, options=OFTEN).wait_running()
    wait_until(lambda: "(other)" in entries(job), "too many names")
    cluster.send_signal([daemon], signal.SIGSTOP)
    time.sleep(0.3)  # many times what the socket holds
    (agent,) = [task for pid in cluster.pids_named("annotated.openmpi")
                for task in (cluster.proc / str(pid) / "task").iterdir()
                if (task / "comm").read_text() == "ckptd-agent\n"]

    def wakings():
        return int((agent / "schedstat").read_text().split()[2])

    before = wakings()
    wait_until(lambda: wakings() > before + 20, "the agent to go on with its work", timeout=9)
    (cluster.directory / "stop").touch()
    assert "Caliper saw" in job.finish()


def test_another_kokkos_tool_is_left_in_place(cluster, build):
    show = ["--mpi=openmpi", "--", "printenv", "KOKKOS_PROFILE_LIBRARY"]
    result = cluster.run([*build.exec_command, "--profile", *show],
                         env={"KOKKOS_PROFILE_LIBRARY": "theirs.so"}).check()
    assert result.stdout == "theirs.so\n"
    assert "no Kokkos kernels" in result.stderr
    ours = cluster.run([*build.exec_command, "--profile", *show]).check().stdout.strip()
    assert os.path.exists(ours)
    assert cluster.run([*build.exec_command, *show]).check(1).stdout == ""
