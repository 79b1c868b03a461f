"""A Python program, whose MPI is loaded late and called from threads."""

import sys

import pytest

from harness.build import SOURCE_DIR
from rounds import TWO_NODES, visit_pauses

FINISHED = [f"rank {rank} finished" for rank in range(4)]


# Debian builds mpi4py for this one.
@pytest.mark.mpis("openmpi")
def test_mpi4py(mpi, start):
    script = SOURCE_DIR / "tests" / "programs" / "python_ranks.py"
    job, pauses = start(mpi, [sys.executable, "-m", "mpi4py", script], TWO_NODES, name="python",
                        env={"CKPTD_MPI": mpi.name})
    assert sorted(visit_pauses(job, pauses).splitlines()) == FINISHED
