"""A save that goes wrong costs that round, and nothing else."""

import random
import shutil
import signal
import time
from pathlib import Path

import pytest

from .run import ONE_NODE, Run, quickly_on

IN_PLACE = "waits while its snapshots are written"


def pick_victim(run, kind, ranks):
    if kind == "rank":
        return [random.choice(ranks)]
    pids = run.cluster.pids_named({"writer": "ckptd-writer", "daemon": "ckptd"}[kind])
    return random.sample(pids, min(len(pids), 1))


@quickly_on("mpich")
def test_sigkill_during_a_save_leaves_a_snapshot_that_restores(cluster, mpi, scale, build):
    run = Run(cluster, mpi, ["restart-churn", 32]).start().check()
    kills = {"rank": 0, "writer": 0, "daemon": 0}
    spoiled = 0
    while sum(kills.values()) < scale(3, 200):
        report = run.job.trigger()
        ranks = run.job.rank_pids()
        kind = min(kills, key=kills.get)
        trigger = cluster.spawn([build.ckptctl, "trigger", run.job.name], node=run.job.nodes[0])
        while trigger.running and not any(run.directory.glob("*.partial")):
            time.sleep(0.0005)
        time.sleep(random.uniform(0, report["total_ns"] / 1e9))
        victims = pick_victim(run, kind, ranks) if trigger.running else []
        cluster.send_signal(victims, signal.SIGKILL)
        succeeded = trigger.wait().returncode == 0
        if not victims:
            continue
        kills[kind] += 1
        spoiled += not succeeded

        if kind != "rank":
            run.check()
        run.job.kill()
        newest = run.snapshot_ids()[-1]
        assert newest > report["snapshot"] if succeeded else newest >= report["snapshot"]
        cluster.ckptctl("verify", run.directory).check()
        run.resume(newest).check()
        assert "warning" not in run.job.stderr
    print(f"kills: {kills}, of which {spoiled} failed their round")
    run.save()
    assert not any(run.directory.glob("*.partial"))
    run.finish()


@pytest.mark.parametrize("options", [[], ["--sync"]])
@quickly_on("openmpi")
def test_a_full_or_unwritable_disk_fails_only_the_round(cluster, mpi, options):
    disk = Path("/run/tmp/disk")

    def remount(option):
        cluster.run(["mount", "-o", f"remount,{option}", disk]).check()

    cluster.run(["sh", "-ec", f"mkdir {disk}; mount -t tmpfs -o mode=700 disk {disk}"]).check()
    run = Run(cluster, mpi, ["restart-churn", 16], options=options, directory=disk / "snapshots",
              placements=ONE_NODE).start().check()
    good = run.job.trigger()
    run.check()  # so the logs have their entries in this journal, while there is room
    used = shutil.disk_usage(cluster.path(disk)).used
    remount(f"size={used + good['snapshot_bytes'] // 2}")
    assert "No space left on device" in run.job.trigger(outcome="failed")["error"]
    run.check()

    remount("size=1G")
    cluster.run(["mount", "--bind", "-o", "ro", run.directory, run.directory]).check()
    assert "Read-only file system" in run.job.trigger(outcome="failed")["error"]
    cluster.run(["umount", run.directory]).check()

    run.check().crash()
    assert run.snapshot_ids() == [good["snapshot"]]
    run.resume(good["snapshot"]).check().save()
    run.finish()


@pytest.mark.mpis("openmpi")
def test_a_tight_memory_cgroup_has_snapshots_written_in_place(cluster, mpi):
    # Plain files stand in for the controller's, of either version, on this fake node alone.
    cluster.run(["mount", "-t", "tmpfs", "cgroups", "/sys/fs/cgroup"]).check()

    def set_limit(limit):
        for name in ("memory.max", "memory.limit_in_bytes"):
            cluster.path(f"/sys/fs/cgroup/{name}").write_text(f"{limit}\n")

    used = 64 << 20
    cluster.path("/sys/fs/cgroup/memory.stat").write_text(f"anon {used}\ntotal_rss {used}\n")
    run = Run(cluster, mpi, ["restart-churn", 32], placements=ONE_NODE).start().check()
    set_limit(3 * used)
    run.save()
    assert IN_PLACE not in run.job.stderr
    set_limit(3 * used // 2)
    run.save()
    assert IN_PLACE in run.job.stderr
    run.cycle().finish()


@pytest.mark.mpis("openmpi")
def test_a_directory_that_cannot_be_made_warns_or_fails(cluster, mpi, tmp_path):
    (tmp_path / "file").touch()
    run = Run(cluster, mpi, ["restart-churn", 1], directory=tmp_path / "file" / "snapshots")
    run.assert_refused("cannot create", "checkpoints are required")
    run.options.remove("--require")
    run.start().job.wait_for_output("cannot be checkpointed")
    assert "cannot create" in run.job.trigger(outcome="refused")["error"]
    run.finish()


@pytest.mark.mpis("openmpi")
def test_a_removed_directory_fails_the_round(cluster, mpi):
    run = Run(cluster, mpi, ["restart-churn", 1]).start()
    shutil.rmtree(run.directory)
    assert str(run.directory) in run.job.trigger(outcome="failed")["error"]
    run.finish()
