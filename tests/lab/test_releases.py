"""One layer serves every release of MPICH that it has the functions for."""

import pytest

from harness import Build
from restart.run import Run

from .boot import CACHE

pytestmark = pytest.mark.lab


def test_a_job_saved_under_4_2_continues_under_4_3(cluster, build):
    def use(release):
        own = Build(build.directory)
        own.stand_in_for_mpich("mpich43", CACHE.parent / release)
        return own.mpis["mpich"]

    def loaded_libraries():
        return (cluster.proc / str(run.job.rank_pids()[0]) / "maps").read_text()

    run = Run(cluster, use("mpich42"), ["restart-threads", 3]).start().check()
    assert "/mpich42/lib/libmpi.so" in loaded_libraries()
    assert "/mpich43/lib/libmpi.so" not in loaded_libraries()
    snapshot = run.save()
    run.check().crash()
    run.mpi = use("mpich43")
    run.resume(snapshot).check()
    assert "/mpich43/lib/libmpi.so" in loaded_libraries()
    run.cycle().finish()
