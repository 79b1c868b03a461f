"""However a job ends, the launcher sees what it sees without the layer."""

import pytest

from rounds import run_expected_round, visit_pauses

PAIR = {"n1": 2}


@pytest.mark.parametrize("how", ["finalize_at_exit", "freed_send"])
def test_good_endings(mpi, start, how):
    job, pauses = start(mpi, ["endings", how], PAIR)
    assert visit_pauses(job, pauses).count("finished") == 2


def test_abort_gives_its_status(mpi, start):
    job, pauses = start(mpi, ["endings", "abort"], PAIR)
    run_expected_round(job, pauses.next(job))
    pauses.release()
    assert "finished" not in job.wait().check(7).stdout


def test_a_fatal_error_ends_the_job_and_names_the_call(mpi, start):
    job, pauses = start(mpi, ["endings", "fatal_error"], PAIR)
    run_expected_round(job, pauses.next(job))
    pauses.release()
    result = job.wait()
    assert result.returncode != 0 and "finished" not in result.stdout
    assert "MPI_Send" in result.stderr and "invalid rank" in result.stderr.lower()


# Debian's MPICH, over UCX, has no dynamic processes.
@pytest.mark.mpis("openmpi", "openmpi5")
def test_a_spawned_child_refuses_rounds_until_it_is_disconnected(mpi, start):
    job, pauses = start(mpi, ["endings", "spawn"], PAIR, name="parents",
                        launcher_options=["--oversubscribe"])
    assert visit_pauses(job, pauses).count("finished") == 2
