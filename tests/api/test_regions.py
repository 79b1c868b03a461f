"""Programs that protect regions: the examples, and every way to get the calls wrong."""

import re
import signal

import pytest

from harness.process import wait_until
from restart.run import flip_last_ranks_entry

CELLS = 100_000
STOPPED = 75
HOSTS = [{"n1": 2, "n2": 1}, {"n3": 3}, {"n2": 1, "n3": 2}]


def save(job, *flags):
    """Rounds are refused until the program has come to ckpt_restore()."""
    job.wait_running()
    wait_until(lambda: "ckpt_restore" not in (job.status().get("obstacle") or ""), "ckpt_restore")
    reports = job.storm(*flags, rounds=1, tolerate="ckpt_restore")
    return reports[0]


def save_regions(cluster, job):
    """Before its first ckpt_protect(), a program is one like any other, and gets an image."""
    while True:
        report = save(job)
        newest = cluster.ckptctl("list", "--json", "s").check().json["snapshots"][-1]
        if newest["kind"] == "regions":
            return report


def energies(result):
    lines = sorted(line for line in result.stdout.splitlines() if line.startswith("rank "))
    assert len(lines) == 3, repr(result)
    return lines


@pytest.mark.mpis("openmpi", "mpich")
def test_stencil_survives_kills_a_rebuild_and_linking_the_layer(cluster, mpi, toolchain):
    program = toolchain.compile(mpi.mpicc, "stencil.c", "-O2")
    command = [program, CELLS, 6000]
    expected = energies(cluster.launch(mpi, command, ranks=3, bare=True).wait().check())

    # Unoptimised, it is slow enough to be caught at work.
    toolchain.compile(mpi.mpicc, "stencil.c", "-O0", "-g")
    for hosts in HOSTS[:2]:
        job = cluster.launch(mpi, command, hosts=hosts, options=["--dir=s"])
        report = save_regions(cluster, job)
        job.kill()
        assert report["drained_messages"] == 6
        region_bytes = 3 * (8 * CELLS + 8)
        assert region_bytes <= report["snapshot_bytes"] <= 1.02 * region_bytes
    cluster.ckptctl("verify", "s").check()

    toolchain.compile(mpi.mpicc, "stencil.c", "-O3", package=f"ckptclient-{mpi.name}")
    linked = {"hosts": HOSTS[2], "bare": True, "env": {"CKPTD_DIR": "s"}}
    result = cluster.launch(mpi, command, **linked).wait().check()
    assert f"continuing from snapshot {report['snapshot']}" in result.stderr
    assert energies(result) == expected
    assert "already finished" in cluster.launch(mpi, command, **linked).wait().check().stderr


@pytest.mark.mpis("openmpi", "mpich")
def test_fortran_stencil_survives_a_kill(cluster, mpi, toolchain):
    mpifort = str(mpi.mpicc).replace("mpicc", "mpifort")
    module = toolchain.run("pkg-config", "--variable=fortran_module", "ckptclient").strip()
    command = [toolchain.compile(mpifort, "stencil.f90", "-O2", module), CELLS, 4000]
    expected = energies(cluster.launch(mpi, command, ranks=3, bare=True).wait().check())

    toolchain.compile(mpifort, "stencil.f90", "-O0", module)
    job = cluster.launch(mpi, command, ranks=3, options=["--dir=s"])
    assert save_regions(cluster, job)["drained_messages"] == 6
    job.kill()
    toolchain.compile(mpifort, "stencil.f90", "-O2", module)
    result = cluster.launch(mpi, command, ranks=3, options=["--dir=s"]).wait().check()
    assert "continuing from snapshot" in result.stderr
    assert energies(result) == expected


@pytest.mark.mpis("openmpi")
def test_damage_falls_back_and_then_refuses(cluster, mpi, toolchain):
    command = [toolchain.compile(mpi.mpicc, "stencil.c"), CELLS, 10**9]
    options = ["--dir=s", "--incremental", "--compress"]
    job = cluster.launch(mpi, command, options=options)
    older, newer = (save_regions(cluster, job)["snapshot"] for _ in range(2))
    job.kill()

    def flip_byte(snapshot):
        path = cluster.directory / "s" / f"{snapshot:06}" / "rank-000001"
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)

    assert "of 2 ranks" in cluster.launch(mpi, command, ranks=3, options=options).wait().stderr
    flip_byte(newer)
    job = cluster.launch(mpi, command, options=options)
    wait_until(lambda: f"continuing from snapshot {older}" in job.so_far().stderr, "the fall-back")
    assert f"passing over snapshot {newer}" in job.kill().stderr

    flip_byte(older)
    result = cluster.launch(mpi, command, options=options).wait()
    assert result.returncode != 0 and "no good snapshot" in result.stderr, repr(result)

    flip_byte(older)
    flip_last_ranks_entry(cluster.directory / "s" / f"{older:06}" / "manifest")
    result = cluster.launch(mpi, command, options=options).wait()
    assert result.returncode != 0 and "manifest is damaged" in result.stderr, repr(result)


def test_each_misuse_gets_its_own_error_and_changes_no_memory(cluster, mpi):
    cluster.launch(mpi, ["api-misuse"], options=["--dir=s"]).wait().check(STOPPED)
    result = cluster.launch(mpi, ["api-misuse"], options=["--dir=s"]).wait().check()
    assert "restored" in result.stdout


@pytest.mark.mpis("mpich")
def test_hydra_reports_a_stop_though_one_rank_is_slow_to_exit(cluster, mpi):
    linger = '"$@"; status=$?; [ "$PMI_RANK" = 0 ] || sleep 0.5; exit $status'
    command = ["sh", "-c", linger, "sh", mpi.program("api-misuse")]
    cluster.launch(mpi, command, options=["--dir=s", "--mpi=mpich"]).wait().check(STOPPED)


@pytest.mark.mpis("openmpi", "openmpi5")
def test_a_program_of_plain_sockets_is_drained_saved_and_continued(cluster, mpi, toolchain):
    program = toolchain.compile("gcc", "socket_ring.c", "-O2", package="ckptclient-pmix")
    (cluster.directory / "sockets").mkdir()
    command = [program, "sockets", 100_000]
    expected = energies(cluster.launch(mpi, command, ranks=3, bare=True).wait().check())

    linked = {"bare": True, "env": {"CKPTD_DIR": "s"}}
    job = cluster.launch(mpi, command, hosts=HOSTS[0], **linked)
    save(job)
    job.trigger("--hold")
    ranks = job.status("--channels")["channels"]
    assert len(ranks) == 3 and all(0 < each["sent"] == each["received"] for each in ranks)
    job.resume()
    assert job.trigger("--then-stop")["exchange"] == "link"
    job.wait().check(STOPPED)

    result = cluster.launch(mpi, command, hosts=HOSTS[2], **linked).wait().check()
    assert "continuing from snapshot" in result.stderr
    assert energies(result) == expected


@pytest.mark.mpis("mpich")
def test_regions_are_rebuilt_for_a_node_that_is_lost(cluster, mpi, toolchain):
    # Large and odd, so that some of it is written straight from the copy, and some is not.
    command = [toolchain.compile(mpi.mpicc, "stencil.c", "-O2"), 400_001, 1500]
    expected = energies(cluster.launch(mpi, command, ranks=3, bare=True).wait().check())
    toolchain.compile(mpi.mpicc, "stencil.c", "-O0")
    options = ["--dir=s", "--local-dir=/run/ckptd/local", "--flush=1000"]
    job = cluster.launch(mpi, command, hosts={"n1": 2, "n2": 1}, options=options)
    save_regions(cluster, job)
    job.kill()
    toolchain.compile(mpi.mpicc, "stencil.c", "-O2")
    result = cluster.launch(mpi, command, hosts={"n2": 1, "n3": 2}, options=options).wait().check()
    assert "has been rebuilt" in result.stderr and energies(result) == expected


@pytest.mark.mpis("openmpi")
def test_the_memory_for_the_copy_is_given_back_however_a_round_ends(cluster, mpi, toolchain):
    region_bytes = 32 << 20
    program = toolchain.compile(mpi.mpicc, "stencil.c", "-O2")
    job = cluster.launch(mpi, [program, region_bytes // 8, 1_000_000], options=["--dir=s"])
    save_regions(cluster, job)
    first, second = job.rank_pids()

    def holds_a_copy():
        """What is kept for the next snapshot is the kernel's to take."""
        rollup = (cluster.proc / str(first) / "smaps_rollup").read_text()
        kept_bytes = int(re.search(r"LazyFree: +(\d+)", rollup)[1]) << 10
        return cluster.resident_bytes(first) - kept_bytes > 2 * region_bytes

    assert not holds_a_copy()
    cluster.freeze(second)
    trigger = cluster.spawn([cluster.build.ckptctl, "trigger", "--timeout=3s"])
    wait_until(holds_a_copy, "the memory to be got ready")
    trigger.wait().check(1)
    wait_until(lambda: not holds_a_copy(), "the memory to be given back")
    cluster.send_signal([second], signal.SIGCONT)
    job.trigger()
    assert not holds_a_copy()
