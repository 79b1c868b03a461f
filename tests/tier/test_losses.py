"""Snapshots on the nodes outlive as many of them as --redundancy says."""

import glob
import itertools
import random
import signal
import time

import pytest

from harness import wait_until
from restart.run import flip_byte, quickly_on

from .nodes import NEVER_FLUSH, TieredRun, one_rank_each

REBUILT = "has been rebuilt"
PAIRS = list(itertools.combinations(range(8), 2))


def survive(cluster, mpi, pairs):
    run = TieredRun(cluster, mpi, one_rank_each(*range(1, 9)), "--redundancy=2", NEVER_FLUSH,
                    command=["restart-churn", 1]).start()
    nodes, spares = list(run.hosts), ["n9", "n10"]
    for pair in pairs:
        snapshot = run.save()
        assert run.tiers()[snapshot] == "local"
        assert not list(run.file(snapshot).parent.glob("rank-??????"))
        run.run_on_and_crash()
        lost = [nodes[place] for place in pair]
        run.lose(*lost)
        nodes, spares = [node for node in nodes if node not in lost] + spares, lost
        run.hosts = dict.fromkeys(nodes, 1)
        run.resume(snapshot).check()
        assert REBUILT in run.job.stderr
    run.finish()


@quickly_on("mpich")
def test_two_of_eight_nodes_are_lost(cluster, mpi):
    survive(cluster, mpi, [random.choice(PAIRS)])


@pytest.mark.soak
@pytest.mark.mpis("mpich")
def test_every_pair_of_eight_nodes_is_lost(cluster, mpi):
    survive(cluster, mpi, PAIRS)


@pytest.mark.mpis("mpich")
def test_three_lost_nodes_cost_what_was_not_flushed(cluster, mpi):
    run = TieredRun(cluster, mpi, one_rank_each(*range(1, 9)), "--redundancy=2", "--flush=2",
                    "--keep=1", command=["restart-churn", 1]).start()
    assert [run.save(), run.save()] == [1, 2]
    run.await_flush(2)
    run.check().save()
    assert run.tiers() == {2: "dir", 3: "local"}
    run.run_on_and_crash()
    run.lose("n1", "n4", "n8")
    run.hosts = one_rank_each(2, 3, 5, 6, 7, 9, 10, 11)
    run.resume(2)
    assert "passing over snapshot 3: it was not flushed" in run.job.stderr
    assert "3 of a group's 8 nodes are lost" in run.job.stderr
    run.finish()


@quickly_on("openmpi")
def test_ranks_find_their_files_wherever_they_are(cluster, mpi):
    run = TieredRun(cluster, mpi, {"n1": 2, "n2": 1}, NEVER_FLUSH).start()
    first = run.save()
    run.run_on_and_crash()
    run.resume(first).check()
    assert run.tiers() == {first: "local"}

    second = run.save()
    run.run_on_and_crash()
    run.hosts = {"n2": 2, "n1": 1}
    run.resume(second).check()
    assert run.tiers()[second] == "dir" and REBUILT not in run.job.stderr

    third = run.save()
    run.run_on_and_crash()
    (file,) = [file for file in run.local_files("n2")
               if file.name == "rank-000001" and f"-{third:06}-" in file.parent.name]
    flip_byte(file)
    run.resume(third)
    assert REBUILT in run.job.stderr
    run.finish()
    assert run.local_files("n1") == run.local_files("n2") == []


def has_file(run, pattern):
    """Unlike a Path's, this glob does not mind a folder that is renamed under it."""
    return bool(glob.glob(pattern, root_dir=run.directory))


# What shows that a snapshot has come so far.
MOMENTS = {
    "writing": lambda run, known: any(file.suffix == ".draft" and file not in known
                                      for node in run.hosts for file in run.local_files(node)),
    "coding": lambda run, known: has_file(run, "*.partial/post-*"),
    "flushing": lambda run, known: has_file(run, "0*/rank-*.draft"),
}


def kill_while_saving(cluster, mpi, kills):
    run = TieredRun(cluster, mpi, one_rank_each(1, 2, 3), "--flush=2",
                    command=["restart-churn", 24]).start()
    for moment in itertools.islice(itertools.cycle(MOMENTS), kills):
        # The newest is then only on the nodes, and the next is to be flushed.
        while (newest := run.save()) % 2 == 0:
            run.await_flush(newest)
        run.check()
        for leftover in [*run.directory.glob("*.partial/post-*"), *run.directory.glob("*/*.draft")]:
            leftover.unlink(missing_ok=True)
        known = {file for node in run.hosts for file in run.local_files(node)}
        trigger = cluster.spawn([cluster.build.ckptctl, "trigger", run.job.name],
                                node=run.job.nodes[0])
        deadline = time.monotonic() + 20
        while not MOMENTS[moment](run, known):
            assert time.monotonic() < deadline, f"the snapshot was never seen {moment}"
        time.sleep(random.uniform(0, 0.01))
        run.job.kill()
        wait_until(lambda: not kill_movers(cluster), "the movers' end")
        cluster.kill(trigger)

        assert run.snapshot_ids()[-1] >= newest
        newest = run.snapshot_ids()[-1]
        nodes = list(run.hosts)
        if random.random() < 0.7:
            run.lose(random.choice(nodes))
        random.shuffle(nodes)
        run.hosts = dict.fromkeys(nodes, 1)
        run.resume(newest)
    run.finish()


def kill_movers(cluster):
    movers = cluster.pids_named("ckpt-mover")
    cluster.send_signal(movers, signal.SIGKILL)
    return movers


@pytest.mark.mpis("mpich")
def test_kills_while_writing_coding_and_flushing(cluster, mpi):
    kill_while_saving(cluster, mpi, 3)


@pytest.mark.soak
@pytest.mark.mpis("openmpi", "mpich")
def test_a_hundred_such_kills(cluster, mpi):
    kill_while_saving(cluster, mpi, 100)
