"""Images need no privilege, and little memory beyond the program's own."""

import re
import time

import pytest

from .run import ONE_NODE, Run, quickly_on

MIB = 1 << 20
ALLOWANCE = 64 * MIB
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# For a checkout that only its owner can read: another user id, and no capability.
POWERLESS = ["unshare", "--map-user=1000", "--map-group=1000"]


@quickly_on("openmpi")
def test_an_ordinary_user_can_do_it_all(cluster, mpi, monkeypatch):
    program = mpi.program("restart-threads")
    prefix = NOBODY if cluster.run([*NOBODY, "test", "-x", program]).returncode == 0 else POWERLESS
    home = "/run/tmp/home"
    cluster.run([*prefix, "mkdir", home]).check()
    spawn = cluster.spawn
    monkeypatch.setattr(cluster, "spawn", lambda command, **options: spawn(
        [*prefix, *command], **{**options, "cwd": home}))
    monkeypatch.setattr(cluster, "directory", cluster.path(home))
    run = Run(cluster, mpi, [program, 3], directory=f"{home}/snapshots", placements=ONE_NODE,
              env={"TEST_ORDERS": f"{home}/orders", "HOME": home})
    run.start().check().cycle().check().cycle()
    status = (cluster.proc / str(run.job.rank_pids()[0]) / "status").read_text()
    assert re.search(r"CapEff:\s+0+$", status, re.M)
    run.finish()


def peak_bytes(cluster, pid):
    """Zero for a process that has ended."""
    try:
        found = re.search(r"VmHWM:\s+(\d+)", (cluster.proc / str(pid) / "status").read_text())
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return int(found[1]) << 10 if found else 0


@pytest.mark.parametrize("options", [[], ["--sync"]])
@pytest.mark.parametrize("mebibytes", [
    128, *(pytest.param(size, marks=pytest.mark.soak) for size in (512, 2048))
])
@quickly_on("mpich")
def test_saving_and_restoring_take_little_memory(cluster, mpi, build, options, mebibytes):
    run = Run(cluster, mpi, ["restart-churn", mebibytes], options=options, placements=ONE_NODE)
    ranks = run.start().check().job.rank_pids()
    own = max(peak_bytes(cluster, pid) for pid in ranks)

    # A forked writer starts out with the rank's pages, so its peak includes them.
    trigger = cluster.spawn([build.ckptctl, "trigger", "--json", run.job.name])
    saving = 0
    while not trigger.ends_within(0.005):
        pids = [*ranks, *cluster.pids_named("ckptd-writer")]
        saving = max(saving, *(peak_bytes(cluster, pid) for pid in pids))
    report = trigger.wait().check().json
    run.crash()

    start = time.monotonic()
    run.resume(report["snapshot"])
    restore_s = time.monotonic() - start
    restoring = max(peak_bytes(cluster, pid) for pid in run.job.rank_pids())
    run.finish()
    print(f"{mebibytes} MiB a rank: saved in {report['total_ns'] / 1e9:.2f} s with "
          f"{(saving - own) / MIB:.1f} MiB more, restored in {restore_s:.2f} s with "
          f"{(restoring - own) / MIB:.1f} MiB more")
    copy = 0 if "--sync" in options else mebibytes * MIB
    assert mebibytes * MIB < saving <= own + copy + ALLOWANCE
    assert mebibytes * MIB < restoring <= own + ALLOWANCE
