"""Where a snapshot goes when the nodes will not do, and what is left on them."""

import signal
import stat

import pytest

from harness import wait_until
from harness.job import Job

from .nodes import LOCAL, NEVER_FLUSH, TieredRun, one_rank_each

STRAIGHT = "has gone straight to --dir"
pytestmark = pytest.mark.mpis("mpich")


def assert_continues_elsewhere(run, snapshot):
    run.run_on_and_crash()
    run.hosts = {"n5": sum(run.hosts.values())}
    run.resume(snapshot).finish()


@pytest.mark.parametrize("room", ["size=5m", "ro"])
def test_a_full_or_unusable_local_disk_falls_back(cluster, mpi, room):
    cluster.run(["mkdir", LOCAL], node="n2").check()
    cluster.run(["mount", "-t", "tmpfs", "-o", room, "small", LOCAL], node="n2").check()
    run = TieredRun(cluster, mpi, {"n1": 1, "n2": 2}, NEVER_FLUSH).start()
    snapshot = run.save()
    assert run.tiers() == {snapshot: "dir"}
    run.job.wait_for_output(f"{LOCAL} is full, or cannot be written")
    assert_continues_elsewhere(run, snapshot)


def test_nodes_that_cannot_reach_each_other_flush(cluster, mpi):
    run = TieredRun(cluster, mpi, one_rank_each(1, 2), NEVER_FLUSH).start()
    run.check().save()
    rule = "table inet f { chain in { type filter hook input priority 0; " \
           "tcp flags & (syn | ack) == syn reject with tcp reset; }; }"
    for node in run.hosts:
        cluster.run(["/usr/sbin/nft", rule], node=node).check()
    snapshot = run.save()
    assert run.tiers()[snapshot] == "dir"
    run.job.wait_for_output(f"{STRAIGHT}: cannot reach the node at 10.77.0.")
    assert_continues_elsewhere(run, snapshot)


def test_one_node_cannot_protect_itself(cluster, mpi):
    run = TieredRun(cluster, mpi, {"n1": 2}, NEVER_FLUSH).start()
    snapshot = run.save()
    assert run.tiers() == {snapshot: "dir"} and STRAIGHT not in run.job.stderr
    run.crash()
    run.resume(snapshot, "--redundancy=0")
    later = run.save()
    assert run.tiers() == {snapshot: "dir", later: "local"}
    run.finish()


def test_a_stop_goes_to_the_directory_and_leaves_the_nodes_clean(cluster, mpi):
    run = TieredRun(cluster, mpi, one_rank_each(1, 2), NEVER_FLUSH).start()
    run.save()
    files = run.local_files("n2")
    assert [file.name for file in files] == ["parity-000001", "rank-000001"]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert stat.S_IMODE(files[0].parent.stat().st_mode) == 0o700
    assert "local" in cluster.ckptctl("list", run.directory).check().stdout
    unchecked = cluster.ckptctl("verify", run.directory).check(1)
    assert "has not been checked" in unchecked.stdout

    snapshot = run.save("--then-stop")
    run.job.wait()
    assert run.local_files("n1") == run.local_files("n2") == []
    cluster.ckptctl("verify", run.directory).check()
    run.hosts = one_rank_each(3, 4)
    run.resume(snapshot).finish()


def test_the_nodes_keep_only_what_is_needed(cluster, mpi):
    run = TieredRun(cluster, mpi, one_rank_each(1, 2)).start()
    for _ in range(4):
        run.await_flush(run.save())
    wait_until(lambda: len({file.parent for file in run.local_files("n2")}) == 1, "a clean-up")
    assert run.tiers() == {3: "dir", 4: "dir"}
    run.finish()


def test_a_mover_that_dies_fails_the_round_and_no_more(cluster, mpi):
    run = TieredRun(cluster, mpi, one_rank_each(1, 2), NEVER_FLUSH,
                    command=["restart-churn", 48]).start()
    trigger = cluster.spawn([cluster.build.ckptctl, "trigger", run.job.name])
    while not (movers := cluster.pids_named("ckpt-mover")):
        assert trigger.running
    cluster.send_signal(movers[:1], signal.SIGKILL)
    assert "ckpt-mover has ended" in trigger.wait().check(1).stderr
    snapshot = run.check().save()
    run.run_on_and_crash()
    run.resume(snapshot).finish()


def test_a_supervisor_that_gives_up_flushes_first(cluster, mpi):
    run = TieredRun(cluster, mpi, one_rank_each(1, 2, 3), NEVER_FLUSH)
    cluster.add_nodes(*run.hosts)
    supervisor = cluster.spawn(
        [cluster.build.ckptctl, "supervise", "--max-restarts=0", "--",
         *mpi.launch_command(run.hosts), *cluster.build.exec_command, *run.options, "--",
         mpi.program("restart-churn"), 4],
        env={**mpi.environment(), **run.env}, kind=Job,
    )
    supervisor.place(cluster, "restart-churn", run.hosts)
    run.job = supervisor.wait_running()
    snapshot = run.save()
    run.check().lose("n2")
    cluster.send_signal(run.job.rank_pids()[1:2], signal.SIGKILL)
    assert f"flushing snapshot {snapshot}" in supervisor.wait().stderr
    run.lose("n1", "n3")
    run.hosts = {"n4": 3}
    run.resume(snapshot).finish()


def test_too_much_redundancy_is_refused(cluster, mpi):
    result = cluster.ckptctl("exec", "--dir=d", "--local-dir=l", "--redundancy=9", "true")
    assert "limit of 8" in result.check(2).stderr
