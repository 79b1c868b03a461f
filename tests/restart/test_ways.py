"""The writer gets the program's memory by a fork, by a copy or in place, whichever costs least."""

import re

import pytest

from harness import wait_until

from .run import ONE_NODE, Run, quickly_on

MIB = 48
IN_PLACE = "the job waits while its snapshots are written"


def kept_mib(run):
    """What a copy leaves behind: memory that the kernel may take back."""
    rollup = run.cluster.proc / str(run.job.rank_pids()[0]) / "smaps_rollup"
    return int(re.search(r"LazyFree: +(\d+)", rollup.read_text())[1]) >> 10


@quickly_on("openmpi")
def test_a_program_that_rewrites_its_memory_is_copied(cluster, mpi):
    run = Run(cluster, mpi, ["restart-churn", MIB, "sweep"]).start()
    for _ in range(2):
        for _ in range(2):
            report = run.check().job.trigger()
            assert kept_mib(run) >= MIB - 4
            assert report["snapshot_bytes"] < 2 * (MIB + 32) << 20
        run.check().crash()
        run.resume(report["snapshot"])
    run.finish()


@pytest.mark.mpis("openmpi")
def test_a_program_that_changes_little_is_forked_from_its_second_snapshot_on(cluster, mpi):
    run = Run(cluster, mpi, ["restart-churn", MIB, "still"], placements=ONE_NODE).start().check()
    run.save()
    assert kept_mib(run) >= MIB - 4
    run.save()
    assert kept_mib(run) == 0
    run.cycle().finish()


@quickly_on("openmpi")
@pytest.mark.parametrize("mib", [8, MIB])
def test_memory_that_a_fork_would_lack_is_copied(cluster, mpi, mib):
    run = Run(cluster, mpi, ["restart-churn", mib, "dontfork"]).start().check()
    run.save()
    run.save()
    assert IN_PLACE not in run.job.stderr
    run.cycle().finish()


@pytest.mark.mpis("openmpi")
def test_shared_memory_that_a_fork_would_lack_is_let_through(cluster, mpi):
    run = Run(cluster, mpi, ["restart-churn", 8, "dontfork", "shared"]).start().check()
    run.save()
    assert IN_PLACE not in run.job.stderr
    assert " dc" in (cluster.proc / str(run.job.rank_pids()[0]) / "smaps").read_text()
    run.cycle().finish()


@pytest.mark.mpis("openmpi")
def test_large_snapshots_are_removed_behind_the_round(cluster, mpi):
    run = Run(cluster, mpi, ["restart-churn", 72, "still"], options=["--keep=1"]).start().check()
    run.save()
    run.save()
    assert run.snapshot_ids() == [2]
    wait_until(lambda: [path.name for path in run.directory.glob("0*")] == ["000002"], "a sweep")
    run.finish()
