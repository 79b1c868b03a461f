"""What MPI 4 added: sessions, with or without the world, and partitioned communication."""

import pytest

from harness.pauses import Pauses

from .run import Run
from .test_mpi_state import restart_at_pauses


@pytest.mark.parametrize("order", [
    "alone", "before", pytest.param("after", marks=pytest.mark.soak),
])
@pytest.mark.mpis("mpich", "openmpi5")
def test_sessions_are_saved_and_continued(cluster, mpi, tmp_path, order):
    pauses = Pauses(tmp_path / "pauses")
    run = Run(cluster, mpi, ["sessions", order], ranks=4, env=pauses.environment)
    assert len(restart_at_pauses(run, pauses)) == 2
    assert run.job.stdout == "finished\n" * 4
    (step,) = cluster.ckptctl("list", "--json", run.directory).check().json["steps"]
    assert step["finished"]


@pytest.mark.mpis("mpich", "openmpi5")
def test_partitioned_transfers_are_saved_and_continued(cluster, mpi, scale, tmp_path):
    pauses = Pauses(tmp_path / "pauses")
    cases = scale("ready_before_the_receive_has_started", "partitioned")
    run = Run(cluster, mpi, ["cases", cases], ranks=4, env=pauses.environment)
    assert len(restart_at_pauses(run, pauses)) == scale(2, 6)
