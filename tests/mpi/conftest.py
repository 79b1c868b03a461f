import pytest

from harness.pauses import Pauses


@pytest.fixture
def start(cluster, tmp_path):
    """start(mpi, command, hosts) launches a program under the layer, and gives (job, pauses)."""

    def launch(mpi, command, hosts, env=None, **options):
        pauses = Pauses(tmp_path / "run", sum(hosts.values()))
        job = cluster.launch(mpi, command, hosts=hosts, options=["--require"],
                             env={**pauses.environment, **(env or {})}, **options)
        return job, pauses

    return launch
