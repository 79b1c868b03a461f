"""Jobs over Soft-RoCE, where the kernel pins what the MPI registers, as it does for real cards."""

import re

import pytest

from harness.pauses import Pauses
from restart.run import Run

pytestmark = pytest.mark.lab
BOTH_NODES = (("n1", "n2"), ("n2", "n1"))
IN_PLACE = "the job waits while its snapshots are written"
SENT_PACKETS = "/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"

# Left to itself, UCX passes over this device, and asks more of it than it has.
UCX = {
    "OMPI_MCA_pml": "ucx", "OMPI_MCA_btl": "self", "OMPI_MCA_pml_ucx_tls": "any",
    "OMPI_MCA_pml_ucx_devices": "any", "UCX_NET_DEVICES": "rxe0:1",
    "UCX_TLS": "rc_verbs,ud_verbs,self", "UCX_IB_GID_INDEX": 1, "UCX_IB_RX_QUEUE_LEN": 512,
    "UCX_UD_VERBS_ETH_DGID_CHECK": "n", "UCX_RNDV_THRESH": "64k", "UCX_RNDV_SCHEME": "get_zcopy",
}
LIBFABRIC = {
    "OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "ofi", "OMPI_MCA_btl": "self", "FI_UNIVERSE_SIZE": 4,
    "OMPI_MCA_opal_common_ofi_provider_include": "verbs;ofi_rxm",
}
# A shared receive queue needs no credits, and a late one crashes even a bare MPI_Finalize.
MPICH_LIBFABRIC = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "verbs;ofi_rxm",
                   "FI_UNIVERSE_SIZE": 4, "FI_OFI_RXM_USE_SRX": 1}
# Debian's Open MPI has UCX 1.13, and the other a recent one.
OVER_UCX = [pytest.param("openmpi", UCX, id="old_ucx"), pytest.param("openmpi5", UCX, id="new_ucx")]
OPEN_MPI_OVER_LIBFABRIC = pytest.param("openmpi5", LIBFABRIC, id="libfabric")
# Debian's MPICH lacks it, so this takes --as-mpich.
MPICH_OVER_LIBFABRIC = pytest.param("mpich", MPICH_LIBFABRIC, id="mpich_libfabric")


def over(*fabrics):
    return pytest.mark.parametrize("mpi, fabric", fabrics, indirect=["mpi"])


@pytest.fixture
def run_over(machines, mpi, fabric, request):
    """Makes the test's run. The machines outlive it, so it has a name and a folder of its own."""
    name = re.sub(r"\W", "", request.node.name)[-40:]
    folder = machines.directory / name
    folder.mkdir()
    exported = [word for item in fabric.items() for word in ("-x", "{}={}".format(*item))]
    exported *= mpi.family == "openmpi"  # Hydra passes on all variables
    runs = []

    def make(command, variables=()):
        runs.append(Run(machines, mpi, command, directory=folder / "snapshots", job_name=name,
                        orders=folder / "orders", placements=BOTH_NODES, cwd=folder,
                        env={**fabric, **dict(variables)}, launcher_options=exported))
        return runs[-1]

    yield make
    for run in runs:
        if run.job and run.job.running:
            run.job.kill()


def sent_packets(machines):
    return int(machines.run(["cat", SENT_PACKETS]).check().stdout)


def pinned_kib(run):
    rank = run.job.status("--ranks")["rank_status"][0]
    status = run.cluster.run(["cat", f"/proc/{rank['pid']}/status"], node=rank["host"]).check()
    return int(re.search(r"VmPin:\s+(\d+)", status.stdout)[1])


@over(*OVER_UCX, OPEN_MPI_OVER_LIBFABRIC, MPICH_OVER_LIBFABRIC)
def test_buffers_that_are_freed_and_allocated_again(machines, mpi, run_over):
    run = run_over(["restart-buffers"]).start().check()
    pinned_at_first = pinned_kib(run)
    for _ in range(2):
        job, packets = run.job, sent_packets(machines)
        run.cycle().check()
        assert IN_PLACE not in job.stderr
        assert sent_packets(machines) > packets + 1000
        # The buffers take more than 3 MiB, and a cache keeps them pinned.
        assert pinned_kib(run) > pinned_at_first - 1024
    run.finish()


@over(*OVER_UCX, MPICH_OVER_LIBFABRIC)
def test_the_random_program(machines, cluster, mpi, fabric, run_over, request):
    pauses = Pauses(machines.directory / f"pauses-{request.node.callspec.id}")
    command = ["random", "--seed", 11]
    variables = dict(pauses.environment)
    if fabric is MPICH_LIBFABRIC:  # or it hangs or gets wrong data there, without ckptd too
        command.append("--simple-matching")
        variables["UCX_MEM_EVENTS"] = "no"
    run = run_over(command, variables).start()
    for _ in range(2):
        job = run.job
        run.cycle(within_s=3)
        assert IN_PLACE not in job.stderr
    pauses.stop()
    output = run.job.finish()
    steps = re.fullmatch(r"steps (\d+) checksum \w+\n", output)[1]
    # Over TCP, since parts of the program fail on the bare MPI with UCX.
    assert output == cluster.launch(mpi, [*command, "--steps", steps], bare=True).finish()
