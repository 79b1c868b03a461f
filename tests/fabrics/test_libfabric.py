"""Open MPI over libfabric, whose matched receives are faulty. A drain must make none."""

import pytest

from harness.pauses import Pauses
from restart.run import Run

HOSTS = {"n1": 1, "n2": 1}
LIBFABRIC = {"OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "ofi", "OMPI_MCA_btl": "self",
             "OMPI_MCA_opal_common_ofi_provider_include": "tcp"}
SYNCHRONOUS = """
import os
from mpi4py import MPI
world = MPI.COMM_WORLD
if world.rank == 0:
    request = world.Issend(b"x", 1)
    print("sent", flush=True)
    while not request.Test():
        pass
    print("complete" if os.path.exists("go") else "too early")
else:
    while not os.path.exists("go"):
        world.Iprobe()
    world.Recv(bytearray(1), 0)
"""
LARGE = SYNCHRONOUS.replace('Issend(b"x"', "Isend(bytes(1 << 24)").replace("(1),", "(1 << 24),")


@pytest.mark.mpis("openmpi", "openmpi5")
def test_rounds_and_a_restart(cluster, mpi, scale):
    pauses = Pauses(cluster.directory / "pauses")
    command = ["random", "--seed", 11, "--simple-matching"]
    run = Run(cluster, mpi, command, env={**LIBFABRIC, **pauses.environment}).start()
    for _ in range(2):
        reports = run.job.storm("--quiesce-only", rounds=scale(20, 500))
        assert any(report["drained_messages"] for report in reports)
        run.cycle()
    pauses.stop()
    output = run.job.finish()
    bare = cluster.launch(mpi, [*command, "--steps", output.split()[1]], bare=True)
    assert output == bare.finish()


@pytest.mark.mpis("openmpi")
def test_a_round_leaves_a_synchronous_send_alone(cluster, mpi):
    job = cluster.launch(mpi, ["/usr/bin/python3", "-c", SYNCHRONOUS], hosts=HOSTS, name="sender",
                         env=LIBFABRIC)
    job.wait_for_output("sent")
    assert "cannot be drained with Open MPI over" in job.trigger(outcome="failed")["error"]
    (cluster.directory / "go").touch()
    assert "complete" in job.finish()


@pytest.mark.mpis("openmpi")
def test_a_message_past_the_limit_stays_with_the_mpi(cluster, mpi):
    job = cluster.launch(mpi, ["/usr/bin/python3", "-c", LARGE], hosts=HOSTS, name="sender",
                         env={**LIBFABRIC, "CKPTD_STASH_LIMIT": "1M"})
    job.wait_for_output("sent")
    assert "CKPTD_STASH_LIMIT" in job.trigger(outcome="failed")["error"]
    assert [rank["held_messages"] for rank in job.status("--ranks")["rank_status"]] == [0, 0]
    (cluster.directory / "go").touch()
    assert "complete" in job.finish()
