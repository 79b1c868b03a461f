"""Open MPI over libfabric, whose matched receives are faulty. A drain is made of them."""

from contextlib import contextmanager

import pytest

from harness.pauses import Pauses

HOSTS = {"n1": 1, "n2": 1}
LIBFABRIC = {"OMPI_MCA_pml": "cm", "OMPI_MCA_mtl": "ofi", "OMPI_MCA_btl": "self",
             "OMPI_MCA_opal_common_ofi_provider_include": "tcp"}


@contextmanager
def random_program(cluster, mpi, *options):
    """Afterwards it must end as it does on the bare MPI, over another network."""
    pauses = Pauses(cluster.directory / "pauses")
    command = ["random", "--seed", 11, *options]
    job = cluster.launch(mpi, command, hosts=HOSTS, env={**LIBFABRIC, **pauses.environment})
    yield job.wait_running()
    pauses.stop()
    output = job.finish()
    bare = cluster.launch(mpi, [*command, "--steps", output.split()[1]], hosts=HOSTS, bare=True)
    assert output == bare.finish()


@pytest.mark.mpis("openmpi5")
def test_derived_datatypes_get_their_data(cluster, mpi, scale):
    with random_program(cluster, mpi) as job:
        assert any(report["drained_messages"] for report in job.storm(rounds=scale(20, 500)))


@pytest.mark.mpis("openmpi")
def test_a_round_does_not_strand_a_synchronous_send(cluster, mpi, scale):
    with random_program(cluster, mpi, "--no-matched-probes") as job:
        errors = [job.ckptctl("trigger").stderr for _ in range(scale(30, 500))]
    assert any(errors)
    assert all("cannot drain over libfabric" in error for error in errors if error)
